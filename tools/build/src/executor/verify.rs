//! Says whether two outputs are the same result, and keeps those that are not.
//!
//! They must have equal bytes, but for their debug sections, and for the order of two stubs that a
//! precompiled header swaps.

use object::{
    File, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, Symbol,
};

use crate::error::{Doing, Result};
use crate::label::Label;

const STUBS: [&str; 2] = ["__cxa_pure_virtual", "__cxa_deleted_virtual"];

/// Sections that hold numbers of symbols or sections, or offsets of names, all of which a debug
/// section or a stub can shift. What they mean is compared instead.
const TABLES: [&str; 10] = [
    ".symtab",
    ".strtab",
    ".shstrtab",
    ".dynsym",
    ".dynstr",
    ".hash",
    ".gnu.hash",
    ".group",
    ".llvm_addrsig",
    ".note.gnu.build-id",
];

pub(super) fn is_same_result(ours: &[u8], plain: &[u8]) -> bool {
    ours == plain || describe(ours).is_some_and(|ours| Some(ours) == describe(plain))
}

fn is_debug(name: &str) -> bool {
    name.trim_start_matches(".rela").starts_with(".debug_")
}

/// All of an ELF file that counts, as a list of descriptions and contents.
fn describe(bytes: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let file = File::parse(bytes).ok()?;
    let mut parts =
        vec![(format!("{:?} {:?} {:?}", file.architecture(), file.kind(), file.flags()), &[][..])];
    for section in file.sections() {
        let name = section.name().ok()?;
        if is_debug(name) || TABLES.contains(&name) || name.starts_with(".rela") {
            continue;
        }
        let mut text =
            format!("{name} {} {} {:?}", section.address(), section.size(), section.flags());
        for (offset, relocation) in section.relocations() {
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    symbol(&file, &file.symbol_by_index(index).ok()?)?
                }
                other => format!("{other:?}"),
            };
            text +=
                &format!("\n{offset} {:?} {} {target}", relocation.flags(), relocation.addend());
        }
        parts.push((text, section.data().ok()?));
    }
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let mut target = String::new();
        if let RelocationTarget::Symbol(index) = relocation.target() {
            target = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?.into();
        }
        parts.push((
            format!("{offset} {:?} {} {target}", relocation.flags(), relocation.addend()),
            &[],
        ));
    }
    let mut stubs = Vec::new();
    for entry in file.symbols().chain(file.dynamic_symbols()) {
        let section = entry.section_index().and_then(|index| file.section_by_index(index).ok());
        let text = symbol(&file, &entry)?;
        if let Some(name) = STUBS.iter().find(|name| text.contains(**name)) {
            stubs.push((text.replace(name, "stub"), &[][..]));
        } else if !section.is_some_and(|section| section.name().is_ok_and(is_debug)) {
            parts.push((text, &[]));
        }
    }
    stubs.sort();
    parts.extend(stubs);
    Some(parts)
}

fn symbol(file: &File, symbol: &Symbol) -> Option<String> {
    let mut section = "";
    if let Some(index) = symbol.section_index() {
        section = file.section_by_index(index).ok()?.name().ok()?;
    }
    let (name, address, size) = (symbol.name().ok()?, symbol.address(), symbol.size());
    Some(format!("{name} {section} {address} {size} {:?}", symbol.flags()))
}

/// Saves both outputs, and returns the message for the user. `plain` is the plain run's output, or
/// else what it printed as it failed.
pub(super) fn keep_difference(
    label: &Label,
    what: &str,
    ours: &[u8],
    plain: std::result::Result<Vec<u8>, String>,
) -> Result<String> {
    let folder = tempfile::Builder::new().prefix("hipkiln-verify-").tempdir();
    let folder = folder.doing("write to", std::env::temp_dir())?.keep();
    let keep = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        std::fs::write(&path, bytes).doing("write", &path).map(|()| path.display().to_string())
    };
    let ours = keep("hipkiln", ours)?;
    let finding = match plain {
        Ok(plain) => {
            format!("the {what}, {ours}, differs from a plain run's, {}", keep("plain", &plain)?)
        }
        Err(text) => {
            format!("a plain run rejects the input of the {what}, {ours}:\n{}", text.trim_end())
        }
    };
    Ok(format!(
        "error: verification failed for {label}: {finding}\nIts entry has been dropped from the \
         cache. Please report this, and meanwhile build with HIPKILN_PCH=0 and HIPKILN_STAGES=0.\n"
    ))
}
