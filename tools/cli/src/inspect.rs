//! `hipkiln inspect`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hipkiln_io::input;
use hipkiln_io::output::{print, print_json, printable, table};
use hipkiln_object::{ArgumentKind, CodeObject, Contents, Kernel, demangle};
use hipkiln_ondemand::module::{self, Module};
use hipkiln_ondemand::{Binary, DeferredPass, is_container_entry};
use serde_json::{Value, json};

const HEADINGS: [&str; 11] = [
    "kernel",
    "arguments",
    "block",
    "wave",
    "sgprs",
    "vgprs",
    "agprs",
    "spills",
    "lds",
    "scratch",
    "code",
];

#[derive(clap::Args)]
pub struct Args {
    /// A code object, a bundle, or an object, library or program made by hipcc
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cannot_read = || format!("cannot read {}", args.file.display());
    let (contents, deferred) = read(&args.file).with_context(cannot_read)?;
    if args.json {
        print_json(&to_json(&contents, &deferred))?;
    } else {
        print(to_text(&contents, &deferred))?;
    }
    if let Some(entry) = contents.unread.iter().find(|entry| entry.is_damaged) {
        let what = cannot_read();
        bail!("{what}: its entry for {}: {}", entry.id, entry.cause);
    }
    Ok(())
}

fn read(path: &Path) -> anyhow::Result<(Contents, Vec<DeferredPass>)> {
    let file = input::read(path, |head| {
        ensure!(
            Contents::may_start_with(head),
            "it is not a code object or a bundle: name a .co or .hipfb file, or a file made by \
             hipcc"
        );
        Ok(())
    })?;
    let mut contents = Contents::read(&file)?;
    let mut deferred = Vec::new();
    if contents.unread.iter().any(|it| is_container_entry(&it.id)) {
        contents.unread.retain(|it| !is_container_entry(&it.id));
        deferred = match Module::read(&file)? {
            Some(module) => vec![module::describe(path, module)?],
            None => Binary::new(path, &file)?.describe()?,
        };
    }
    Ok((contents, deferred))
}

fn kind(kind: ArgumentKind) -> &'static str {
    match kind {
        ArgumentKind::Pointer => "pointer",
        ArgumentKind::Value => "value",
        ArgumentKind::PointerOrValue => "pointer-or-value",
        _ => "other",
    }
}

fn to_json(contents: &Contents, deferred: &[DeferredPass]) -> Value {
    let mut objects = Vec::new();
    for (code, bytes) in &contents.objects {
        let kernels: Vec<Value> = code.kernels.iter().map(kernel_to_json).collect();
        let mut globals = Vec::new();
        for global in &code.globals {
            globals.push(json!({ "name": global.name, "size": global.size }));
        }
        objects.push(json!({
            "target": code.target.to_string(),
            "version": code.version,
            "bytes": bytes,
            "kernels": kernels,
            "globals": globals,
        }));
    }
    json!({ "objects": objects, "deferred": deferred, "unread": contents.unread })
}

fn kernel_to_json(kernel: &Kernel) -> Value {
    let mut arguments = Vec::new();
    for argument in &kernel.arguments {
        arguments.push(json!({
            "offset": argument.offset,
            "size": argument.size,
            "kind": kind(argument.kind),
        }));
    }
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
}

fn to_text(contents: &Contents, deferred: &[DeferredPass]) -> String {
    let mut paragraphs = Vec::new();
    for (code, bytes) in &contents.objects {
        paragraphs.push(object_to_text(code, *bytes));
    }
    paragraphs.extend(deferred.iter().map(pass_to_text));
    for entry in &contents.unread {
        paragraphs.push(format!(
            "{}: {} bytes, not read, as {}",
            printable(&entry.id),
            entry.bytes,
            entry.cause
        ));
    }
    if paragraphs.is_empty() {
        return "no AMDGPU code".into();
    }
    paragraphs.join("\n\n")
}

fn pass_to_text(pass: &DeferredPass) -> String {
    let generated = pass.symbols.iter().filter(|it| it.generated).count();
    let mut text = printable(&format!(
        "{}: {}, on demand, {generated} of {} generated",
        pass.target,
        pass.source,
        pass.symbols.len()
    ));
    if let Some(why) = &pass.whole_because {
        text += &printable(&format!("; only as a whole, since {why}"));
    }
    for symbol in &pass.symbols {
        let state = if symbol.generated {
            "generated"
        } else {
            "deferred "
        };
        text += &format!("\n  {state}  {}", printable(&demangle(&symbol.name)));
    }
    text
}

fn object_to_text(code: &CodeObject, bytes: usize) -> String {
    let mut overloads = HashMap::new();
    for kernel in &code.kernels {
        *overloads.entry(kernel.source_name()).or_insert(0) += 1;
    }
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    for kernel in &code.kernels {
        let mut name = kernel.source_name();
        if overloads[&name] > 1 {
            // Only their parameters tell overloads apart.
            name = demangle(&kernel.name);
        }
        rows.push(row(&name, kernel));
    }
    let mut text = format!("{}: version {}, {bytes} bytes\n", code.target, code.version);
    text += &table(&rows, 2);
    for global in &code.globals {
        text += &format!("\nglobal {}: {} bytes", global.name, global.size);
    }
    text
}

fn row(name: &str, kernel: &Kernel) -> Vec<String> {
    let mut arguments = Vec::new();
    for argument in &kernel.arguments {
        arguments.push(match argument.kind {
            ArgumentKind::Pointer => "pointer".into(),
            other => format!("{}[{}]", kind(other), argument.size),
        });
    }
    let registers = kernel.registers;
    vec![
        format!("  {}", printable(name)),
        arguments.join(" "),
        kernel.max_block.to_string(),
        cell(kernel.wave_size),
        cell(registers.map(|used| used.scalar)),
        cell(registers.map(|used| used.vector)),
        cell(registers.map(|used| used.accumulation)),
        cell(registers.map(|used| used.scalar_spills.saturating_add(used.vector_spills))),
        cell(kernel.shared_bytes),
        cell(kernel.scratch_bytes),
        cell(kernel.code_bytes),
    ]
}

fn cell(number: Option<impl ToString>) -> String {
    match number {
        Some(number) => number.to_string(),
        None => "-".into(),
    }
}
