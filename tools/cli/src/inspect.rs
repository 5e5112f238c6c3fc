//! `hipkiln inspect`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use hipkiln_object::{ArgumentKind, CodeObject, Kernel, bundle};
use serde_json::{Value, json};

use crate::input;
use crate::output::{print, print_json, table};

#[derive(clap::Args)]
pub struct Args {
    /// A code object, a bundle, or an object, library or program made by hipcc
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let objects = read(&args).with_context(|| format!("cannot read {}", args.file.display()))?;
    if args.json {
        let objects: Vec<_> = objects.iter().map(|(code, bytes)| to_json(code, *bytes)).collect();
        return print_json(&json!({ "objects": objects }));
    }
    let texts: Vec<_> = objects.iter().map(|(code, bytes)| to_text(code, *bytes)).collect();
    Ok(print(if texts.is_empty() { "no AMDGPU code".into() } else { texts.join("\n\n") })?)
}

/// Each code object in the file, with its length.
fn read(args: &Args) -> anyhow::Result<Vec<(CodeObject, usize)>> {
    let file = input::read(&args.file, check_head)?;
    let bundles = bundle::read(&file)?;
    if bundles.is_empty() {
        return Ok(vec![(CodeObject::parse(&file)?, file.len())]);
    }
    let parse = |entry: bundle::Entry| {
        let code = CodeObject::parse(&entry.code);
        Ok((code.with_context(|| format!("its entry for {}", entry.target))?, entry.code.len()))
    };
    bundles.into_iter().flatten().map(parse).collect()
}

/// Refuses what cannot be ELF, a bundle or PTX, whose `.version` comes before all but comments.
fn check_head(head: &[u8]) -> anyhow::Result<()> {
    let signatures = [&b"\x7fELF"[..], b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"];
    let is_binary = signatures.iter().any(|signature| head.starts_with(signature));
    ensure!(
        is_binary || String::from_utf8_lossy(head).contains(".version"),
        "it is not a code object or a bundle: name a .co or .hipfb file, or a file made by hipcc"
    );
    Ok(())
}

fn kind(kind: ArgumentKind) -> &'static str {
    match kind {
        ArgumentKind::Pointer => "pointer",
        ArgumentKind::Value => "value",
        ArgumentKind::PointerOrValue => "pointer-or-value",
        _ => "other",
    }
}

fn to_json(code: &CodeObject, bytes: usize) -> Value {
    let kernel = |kernel: &Kernel| {
        let arguments = kernel.arguments.iter();
        let arguments: Vec<_> = arguments
            .map(|it| json!({ "offset": it.offset, "size": it.size, "kind": kind(it.kind) }))
            .collect();
        json!({
            "name": kernel.name,
            "arguments": arguments,
            "max_block": kernel.max_block,
            "wave_size": kernel.wave_size,
            "lds_bytes": kernel.shared_bytes,
            "scratch_bytes": kernel.scratch_bytes,
            "code_bytes": kernel.code_bytes,
            "sgprs": kernel.registers.map(|registers| registers.scalar),
            "vgprs": kernel.registers.map(|registers| registers.vector),
            "agprs": kernel.registers.map(|registers| registers.accumulation),
            "sgpr_spills": kernel.registers.map(|registers| registers.scalar_spills),
            "vgpr_spills": kernel.registers.map(|registers| registers.vector_spills),
        })
    };
    let globals = code.globals.iter().map(|it| json!({ "name": it.name, "size": it.size }));
    json!({
        "target": code.target.to_string(),
        "version": code.version,
        "bytes": bytes,
        "kernels": code.kernels.iter().map(kernel).collect::<Vec<_>>(),
        "globals": globals.collect::<Vec<_>>(),
    })
}

fn to_text(code: &CodeObject, bytes: usize) -> String {
    let heads = "kernel,arguments,block,wave,sgprs,vgprs,agprs,spills,lds,scratch,code";
    let mut rows = vec![heads.split(',').map(String::from).collect()];
    for kernel in &code.kernels {
        let arguments = kernel.arguments.iter().map(|argument| match argument.kind {
            ArgumentKind::Pointer => "pointer".into(),
            other => format!("{}[{}]", kind(other), argument.size),
        });
        let registers = kernel.registers;
        let numbers = [
            Some(kernel.max_block),
            kernel.wave_size,
            registers.map(|it| it.scalar),
            registers.map(|it| it.vector),
            registers.map(|it| it.accumulation),
            registers.map(|it| it.scalar_spills.saturating_add(it.vector_spills)),
            kernel.shared_bytes,
            kernel.scratch_bytes,
        ];
        let numbers = numbers.into_iter().map(|n| n.map(u64::from)).chain([kernel.code_bytes]);
        let mut row = vec![format!("  {}", kernel.name), arguments.collect::<Vec<_>>().join(" ")];
        row.extend(numbers.map(|number| number.map_or("-".into(), |number| number.to_string())));
        rows.push(row);
    }
    let (target, version, table) = (code.target, code.version, table(&rows, 2));
    let globals = code.globals.iter().map(|it| format!("\nglobal {}: {} bytes", it.name, it.size));
    format!("{target}: version {version}, {bytes} bytes\n{table}")
        + &globals.collect::<Vec<_>>().concat()
}
