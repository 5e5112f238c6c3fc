//! AMDGPU code objects: the ELF header and the MessagePack metadata notes.

use std::collections::HashMap;

use object::read::elf::SectionHeader;
use object::{Object, ObjectSymbol, SymbolKind};
use serde::Deserialize;

use super::{Argument, ArgumentKind, CodeObject, Elf, Global, Kernel, Registers, cooperative};
use crate::format::{Result, bad, bad_elf};
use crate::{AmdTarget, Processor};

const NT_AMDGPU_METADATA: u32 = 32;

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<NoteKernel>,
}

#[derive(Deserialize)]
struct NoteKernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    args: Vec<NoteArgument>,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_block: u32,
    #[serde(rename = ".wavefront_size")]
    wave_size: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    shared: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch: u32,
    #[serde(rename = ".sgpr_count")]
    scalar: u32,
    #[serde(rename = ".vgpr_count")]
    vector: u32,
    #[serde(rename = ".agpr_count", default)]
    accumulation: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    scalar_spills: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    vector_spills: u32,
}

#[derive(Deserialize)]
struct NoteArgument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

pub(super) fn parse(file: &Elf) -> Result<CodeObject> {
    let version = u32::from(file.elf_header().e_ident.abi_version) + 2;
    if version < 3 {
        return Err(bad(
            "code object version 2 is too old to read: compile it again",
        ));
    }
    let notes = notes(file)?;
    let target = target(file, version, &notes)?;

    let mut code_bytes = HashMap::new();
    let mut globals = Vec::new();
    for symbol in file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_definition())
    {
        let name = symbol.name().map_err(bad_elf)?;
        if symbol.kind() == SymbolKind::Text {
            code_bytes.insert(name, symbol.size());
        } else if symbol.kind() == SymbolKind::Data && is_users(name) {
            globals.push(Global {
                name: name.into(),
                size: symbol.size(),
            });
        }
    }
    let kernels = notes.into_iter().flat_map(|note| note.kernels);
    let mut kernels: Vec<_> = kernels.map(|note| kernel(note, &code_bytes)).collect();
    cooperative::mark(file, &mut kernels);
    Ok(CodeObject {
        target: target.into(),
        version,
        kernels,
        globals,
    })
}

/// The target in the header, in which whatever the header cannot say is taken to be as `wanted`.
pub(super) fn built_for(file: &Elf, wanted: AmdTarget) -> Result<AmdTarget> {
    let version = u32::from(file.elf_header().e_ident.abi_version) + 2;
    Ok(
        match target(file, version, &notes(file).unwrap_or_default()) {
            // Before version 4 there is no way to say "either mode".
            Ok(found) if version < 4 => AmdTarget {
                processor: found.processor,
                ..wanted
            },
            Ok(found) => found,
            // A newer compiler's processor, with no metadata to name it.
            Err(_) if !Processor::known().contains(&wanted.processor) => wanted,
            Err(error) => return Err(error),
        },
    )
}

/// Whether a data symbol is a variable of the source, rather than the compiler's.
fn is_users(name: &str) -> bool {
    !name.ends_with(".kd") && !name.starts_with("__hip_cuid_") && !name.starts_with("__oclc_")
}

/// A code object linked from several assembled files has a note from each.
fn notes(file: &Elf) -> Result<Vec<Note>> {
    let endian = file.endian();
    let mut found = Vec::new();
    for section in file.elf_section_table().iter() {
        let Some(mut notes) = section.notes(endian, file.data()).map_err(bad_elf)? else {
            continue;
        };
        while let Some(note) = notes.next().map_err(bad_elf)? {
            if note.name() == b"AMDGPU" && note.n_type(endian) == NT_AMDGPU_METADATA {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(32);
                let damaged = |cause| bad(format_args!("its metadata are damaged ({cause})"));
                found.push(Note::deserialize(&mut reader).map_err(damaged)?);
            }
        }
    }
    Ok(found)
}

/// The loader goes by the header. The metadata only name a processor that is unknown here.
fn target(file: &Elf, version: u32, notes: &[Note]) -> Result<AmdTarget> {
    let flags = file.elf_header().e_flags.get(file.endian());
    let machine = flags & 0xff;
    let Some(processor) = Processor::from_elf_machine(machine) else {
        let named = notes
            .iter()
            .find_map(|note| note.target.as_ref()?.parse().ok());
        return named.ok_or_else(|| bad(format_args!("its processor, {machine:#x}, is unknown")));
    };
    let [xnack, sramecc] = match version {
        3 => [8, 9].map(|bit| Some(flags >> bit & 1 != 0)),
        _ => [8, 10].map(|at| (flags >> at & 2 != 0).then_some(flags >> at & 1 != 0)),
    };
    // The bits mean nothing for a processor that lacks the feature.
    let xnack = xnack.filter(|_| processor.has_xnack());
    let sramecc = sramecc.filter(|_| processor.has_sramecc());
    Ok(AmdTarget {
        processor,
        sramecc,
        xnack,
    })
}

fn kernel(note: NoteKernel, code_bytes: &HashMap<&str, u64>) -> Kernel {
    let (hidden, declared): (Vec<_>, Vec<_>) = note
        .args
        .into_iter()
        .partition(|argument| argument.kind.starts_with("hidden_"));
    let argument = |NoteArgument { offset, size, kind }| {
        let kind = match &*kind {
            "global_buffer" => ArgumentKind::Pointer,
            "by_value" => ArgumentKind::Value,
            _ => ArgumentKind::Other,
        };
        Argument { offset, size, kind }
    };
    Kernel {
        code_bytes: code_bytes.get(&*note.name).copied(),
        name: note.name,
        arguments: declared.into_iter().map(argument).collect(),
        hidden_arguments: hidden.into_iter().map(|argument| argument.kind).collect(),
        is_cooperative: false,
        max_block: note.max_block,
        wave_size: Some(note.wave_size),
        shared_bytes: Some(note.shared),
        scratch_bytes: Some(note.scratch),
        registers: Some(Registers {
            scalar: note.scalar,
            vector: note.vector,
            accumulation: note.accumulation,
            scalar_spills: note.scalar_spills,
            vector_spills: note.vector_spills,
        }),
    }
}
