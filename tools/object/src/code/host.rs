//! Modules built for the host: shared objects that describe themselves in exported constants.
//!
//! `hipkiln/host_module.h` in hipkiln-build is the other side of this format.

use std::ops::RangeInclusive;

use object::read::elf::ElfSymbol64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use super::{Argument, ArgumentKind, CodeObject, Elf, Global, Kernel};
use crate::Target;
use crate::format::{Reader, Result, bad, bad_elf};

/// A module of an even version checks every access. From 3 on, a kernel may be cooperative.
const VERSIONS: RangeInclusive<u32> = 1..=4;

pub(super) fn parse(file: &Elf) -> Result<CodeObject> {
    let marker = file
        .dynamic_symbols()
        .find(|symbol| symbol.name() == Ok("hipkiln_version"));
    let marker = marker.ok_or_else(|| bad("it is an ELF file, but holds no kernels"))?;
    let version = contents(file, &marker)?.u32()?;
    if !VERSIONS.contains(&version) {
        return Err(bad(format_args!(
            "it is a host module of version {version}, and this hipkiln reads 1 to 4: \
             build it again"
        )));
    }
    let mut kernels = Vec::new();
    let mut globals = Vec::new();
    let mut cooperative = Vec::new();
    for symbol in file.dynamic_symbols() {
        let name = symbol.name().map_err(bad_elf)?;
        if let Some(name) = name.strip_prefix("hipkiln_kernel_") {
            kernels.push(kernel(name, contents(file, &symbol)?)?);
        } else if let Some(name) = name.strip_prefix("hipkiln_cooperative_") {
            cooperative.push(name);
        } else if let Some(name) = name.strip_prefix("hipkiln_global_") {
            globals.push(Global {
                name: name.into(),
                size: symbol.size(),
            });
        }
    }
    for kernel in &mut kernels {
        kernel.is_cooperative = cooperative.contains(&&*kernel.name);
    }
    Ok(CodeObject {
        target: Target::Host,
        version,
        kernels,
        globals,
    })
}

fn contents<'a>(file: &Elf<'a>, symbol: &ElfSymbol64<'a, '_, LittleEndian>) -> Result<Reader<'a>> {
    let missing = || bad("the description of a kernel is missing");
    let section = file.section_by_index(symbol.section_index().ok_or_else(missing)?);
    let bytes = section.and_then(|section| section.data_range(symbol.address(), symbol.size()));
    Ok(Reader::new(bytes.map_err(bad_elf)?.ok_or_else(missing)?, 0))
}

fn kernel(name: &str, mut words: Reader) -> Result<Kernel> {
    let max_block = words.u32()?;
    let shared_bytes = Some(words.u32()?);
    let mut arguments = Vec::new();
    for _ in 0..words.u32()? {
        let offset = words.u32()?;
        let size = words.u32()?;
        let kind = if words.u32()? == 0 {
            ArgumentKind::Value
        } else {
            ArgumentKind::Pointer
        };
        arguments.push(Argument { offset, size, kind });
    }
    Ok(Kernel {
        name: name.into(),
        arguments,
        max_block,
        shared_bytes,
        ..Kernel::default()
    })
}
