//! `hipkiln inspect`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use hipkiln_object::{ArgumentKind, CodeObject, INTERMEDIATE_MAGICS, Kernel, bundle, demangle};
use serde_json::{Value, json};

use hipkiln_io::input;
use hipkiln_io::output::{print, print_json, printable, table};

#[derive(clap::Args)]
pub struct Args {
    /// A code object, a bundle, or an object, library or program made by hipcc
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What a file holds.
#[derive(Default)]
struct Contents {
    /// Each code object, with its length.
    objects: Vec<(CodeObject, usize)>,
    unread: Vec<Unread>,
}

/// An entry of a bundle that cannot be described.
#[derive(serde::Serialize)]
struct Unread {
    id: String,
    bytes: u64,
    cause: String,
    /// An entry for a known processor ought to be readable, so it makes the command fail.
    #[serde(skip)]
    is_failure: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cannot_read = || format!("cannot read {}", args.file.display());
    let Contents { objects, unread } = read(&args).with_context(cannot_read)?;
    if args.json {
        let objects: Vec<_> = objects
            .iter()
            .map(|(code, bytes)| to_json(code, *bytes))
            .collect();
        print_json(&json!({ "objects": objects, "unread": unread }))?;
    } else {
        let mut texts: Vec<_> = objects
            .iter()
            .map(|(code, bytes)| to_text(code, *bytes))
            .collect();
        for Unread {
            id, bytes, cause, ..
        } in &unread
        {
            texts.push(format!(
                "{}: {bytes} bytes, not read, as {cause}",
                printable(id)
            ));
        }
        print(if texts.is_empty() {
            "no AMDGPU code".into()
        } else {
            texts.join("\n\n")
        })?;
    }
    match unread.iter().find(|entry| entry.is_failure) {
        Some(Unread { id, cause, .. }) => bail!("{}: its entry for {id}: {cause}", cannot_read()),
        None => Ok(()),
    }
}

fn read(args: &Args) -> anyhow::Result<Contents> {
    let file = input::read(&args.file, check_head)?;
    let bundles = bundle::read_all(&file)?;
    let mut contents = Contents::default();
    if bundles.is_empty() {
        contents
            .objects
            .push((CodeObject::parse(&file)?, file.len()));
    }
    for bundle in bundles {
        for entry in bundle.entries {
            if entry.is_empty() {
                contents.unread.push(Unread {
                    id: entry.target.to_string(),
                    bytes: entry.code.len() as u64,
                    cause: "it is empty: none of the linked objects had code for it".into(),
                    is_failure: false,
                });
                continue;
            }
            match CodeObject::parse(&entry.code) {
                Ok(code) => contents.objects.push((code, entry.code.len())),
                Err(cause) => contents.unread.push(Unread {
                    id: entry.target.to_string(),
                    bytes: entry.code.len() as u64,
                    cause: cause.to_string(),
                    is_failure: entry.target.processor.is_known(),
                }),
            }
        }
        for entry in bundle.unknown {
            let cause = entry.cause().into();
            contents.unread.push(Unread {
                id: entry.id,
                bytes: entry.bytes,
                cause,
                is_failure: false,
            });
        }
    }
    Ok(contents)
}

/// Refuses what cannot be ELF, a bundle or PTX, whose `.version` comes before all but comments.
/// Bitcode and the like are let through, as the reader has more to say about them.
fn check_head(head: &[u8]) -> anyhow::Result<()> {
    let signatures = [&b"\x7fELF"[..], b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"];
    let is_binary = signatures
        .iter()
        .chain(&INTERMEDIATE_MAGICS)
        .any(|signature| head.starts_with(signature));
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
            "source_name": kernel.source_name(),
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
    let globals = code
        .globals
        .iter()
        .map(|it| json!({ "name": it.name, "size": it.size }));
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
    let mut names = HashMap::new();
    for kernel in &code.kernels {
        *names.entry(kernel.source_name()).or_insert(0) += 1;
    }
    for kernel in &code.kernels {
        let arguments = kernel.arguments.iter().map(|argument| match argument.kind {
            ArgumentKind::Pointer => "pointer".into(),
            other => format!("{}[{}]", kind(other), argument.size),
        });
        let (name, registers) = (kernel.source_name(), kernel.registers);
        // Only their parameters tell overloads apart.
        let name = if names[&name] > 1 {
            demangle(&kernel.name)
        } else {
            name
        };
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
        let numbers = numbers
            .into_iter()
            .map(|n| n.map(u64::from))
            .chain([kernel.code_bytes]);
        let mut row = vec![
            format!("  {}", printable(&name)),
            arguments.collect::<Vec<_>>().join(" "),
        ];
        row.extend(numbers.map(|number| number.map_or("-".into(), |number| number.to_string())));
        rows.push(row);
    }
    let (target, version, table) = (code.target, code.version, table(&rows, 2));
    let globals = code
        .globals
        .iter()
        .map(|it| format!("\nglobal {}: {} bytes", it.name, it.size));
    format!("{target}: version {version}, {bytes} bytes\n{table}")
        + &globals.collect::<Vec<_>>().concat()
}
