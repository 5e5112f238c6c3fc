//! Reads the object of the first pass, and writes the entry points for the second.

use std::collections::{BTreeSet, HashSet};
use std::error::Error;
use std::fmt::Write;
use std::io;

use cpp_demangle::DemangleOptions;
use object::{
    File, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, Symbol, SymbolFlags,
    SymbolKind,
};

use super::headers::PORTABLE;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Found {
    /// The C++ that exports the kernels and variables.
    pub glue: String,
    pub shared_arrays: Vec<SharedArray>,
    pub is_clang: bool,
}

/// A `__shared__` variable of a fixed size, or its guard.
pub(super) struct SharedArray {
    pub symbol: String,
    pub bytes: u64,
}

pub(super) fn read(object: &[u8]) -> io::Result<Found> {
    find(object).map_err(|cause| io::Error::other(format!("cannot find the kernels: {cause}")))
}

fn find(object: &[u8]) -> Result<Found> {
    let file = File::parse(object)?;
    // A launch bound is the number of no-op instructions before the kernel.
    let no_op_bytes = if file.architecture() == object::Architecture::X86_64 {
        1
    } else {
        4
    };
    let (mut lines, mut shared_arrays) = (BTreeSet::new(), Vec::new());
    for symbol in file.symbols() {
        let name = symbol.name()?;
        if is_shared(&symbol) && !symbol.is_undefined() {
            shared_arrays.push(SharedArray {
                symbol: name.into(),
                bytes: symbol.size(),
            });
        }
        lines.insert(match symbol.kind() {
            SymbolKind::Text if symbol.is_local() && is_retained(&file, &symbol) => {
                format!("#error kernel {name} must not be static or in an unnamed namespace")
            }
            _ if symbol.is_local() => continue,
            SymbolKind::Tls if symbol.is_undefined() => format!("HIPKILN_SHARED({name})"),
            SymbolKind::Data if is_variable(&file, &symbol) => format!("HIPKILN_GLOBAL({name})"),
            SymbolKind::Text if is_kernel(&symbol) => {
                let Reach {
                    meets,
                    shared_bytes,
                } = reach(&file, &symbol)?;
                let bound = Some(symbol.address() / no_op_bytes).filter(|&threads| threads > 0);
                let (max_block, address) = (bound.unwrap_or(1024).min(1024), address_of(name)?);
                format!("HIPKILN_KERNEL({name}, {meets}, {max_block}, {shared_bytes}, {address})")
            }
            _ => continue,
        });
    }
    let mut glue = String::new();
    for word in words_after_the_source() {
        writeln!(glue, "#undef {word}")?;
    }
    glue += "#include <hipkiln/host_module.h>\n";
    for line in lines {
        writeln!(glue, "{line}")?;
    }
    let compiler = file
        .section_by_name(".comment")
        .and_then(|section| section.data().ok());
    let is_clang = compiler.is_some_and(|text| text.windows(5).any(|word| word == b"clang"));
    Ok(Found {
        glue,
        shared_arrays,
        is_clang,
    })
}

/// Whether it is the flag by which the compiler constructs a shared array of structs only once.
pub(super) fn is_guard(symbol: &str) -> bool {
    symbol.starts_with("_ZGV") || symbol == "__tls_guard"
}

fn is_shared(symbol: &Symbol) -> bool {
    symbol.kind() == SymbolKind::Tls
        && symbol
            .name()
            .is_ok_and(|it| !it.contains("hipkiln_builtin"))
}

/// The identifiers in the headers that follow the source, which its macros must not replace.
fn words_after_the_source() -> BTreeSet<&'static str> {
    let late = PORTABLE
        .iter()
        .filter(|(name, _)| name.starts_with("hipkiln/host_"))
        .map(|(_, text)| text);
    let code = late
        .flat_map(|text| text.lines())
        .filter_map(|line| line.split("//").next());
    code.flat_map(|line| line.split('"').step_by(2))
        .flat_map(|code| code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()))
        .filter(|word| !word.starts_with("HIPKILN_") && *word != "defined")
        .collect()
}

/// Whether it can be written, and is sure to be there: the optimiser may drop a weak one.
fn is_variable(file: &File, symbol: &Symbol) -> bool {
    let section = symbol
        .section_index()
        .and_then(|index| file.section_by_index(index).ok());
    let name = section
        .and_then(|section| section.name().ok())
        .unwrap_or_default();
    let strong = |info: u8| info >> 4 == object::elf::STB_GLOBAL;
    (name.starts_with(".bss") || name.starts_with(".data") && !name.starts_with(".data.rel.ro"))
        && matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if strong(st_info))
}

fn is_retained(file: &File, symbol: &Symbol) -> bool {
    let section = symbol
        .section_index()
        .and_then(|index| file.section_by_index(index).ok());
    let retained = |flags: u64| flags & u64::from(object::elf::SHF_GNU_RETAIN) != 0;
    matches!(section.map(|it| it.flags()), Some(SectionFlags::Elf { sh_flags }) if retained(sh_flags))
}

fn is_kernel(symbol: &Symbol) -> bool {
    let protected = |other: u8| other & 3 == object::elf::STV_PROTECTED;
    // A lambda or a local class takes on the visibility of the template kernel that holds it.
    symbol.is_definition()
        && !symbol.name().is_ok_and(|name| name.starts_with("_ZZ"))
        && matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if protected(st_other))
}

/// What a kernel and all that it calls can touch.
#[derive(Default)]
struct Reach {
    /// A barrier or a wave operation.
    meets: bool,
    shared_bytes: u64,
}

/// Every function and variable has a section of its own, so relocations are the call graph.
fn reach(file: &File, kernel: &Symbol) -> Result<Reach> {
    let mut reach = Reach::default();
    let mut seen: HashSet<_> = kernel.section_index().into_iter().collect();
    let mut pending: Vec<_> = seen.iter().copied().collect();
    while let Some(section) = pending.pop() {
        for (_, relocation) in file.section_by_index(section)?.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                continue;
            };
            let symbol = file.symbol_by_index(index)?;
            reach.meets |= symbol.name()? == "hipkiln_meet";
            let Some(section) = symbol
                .section_index()
                .filter(|&section| seen.insert(section))
            else {
                continue;
            };
            pending.push(section);
            if is_shared(&symbol) && !is_guard(symbol.name()?) {
                reach.shared_bytes += symbol.size();
            }
        }
    }
    Ok(reach)
}

/// A C++ expression for the address of the kernel with this symbol.
fn address_of(symbol: &str) -> Result<String> {
    if !symbol.starts_with("_Z") {
        return Ok(format!("&::{symbol}"));
    }
    let parsed = cpp_demangle::Symbol::new(symbol)?;
    let whole = parsed.demangle_with_options(&DemangleOptions::new().no_return_type())?;
    let name =
        parsed.demangle_with_options(&DemangleOptions::new().no_return_type().no_params())?;
    Ok(match whole.strip_prefix(&name) {
        // A template's arguments pick it out, and its parameters may not read back as C++.
        Some(parameters) if !name.ends_with('>') => {
            format!("hipkiln::overload<void{parameters}>(&::{name})")
        }
        _ => format!("&::{name}"),
    })
}
