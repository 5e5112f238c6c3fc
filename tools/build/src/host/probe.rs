//! Reads the object of the first pass, and writes the entry points for the second.

use std::collections::{BTreeSet, HashSet};

use cpp_demangle::DemangleOptions;
use hipkiln_engine::base::paths::contains;
use hipkiln_engine::error::{AnyError, Error};
use object::{
    Architecture, File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section,
    SectionFlags, Symbol, SymbolFlags, SymbolKind, elf,
};

use super::headers::PORTABLE;

type Result<T, E = AnyError> = std::result::Result<T, E>;

/// The most threads that a block may have.
const MOST_THREADS: u64 = 1024;

/// What the first pass has shown.
pub(super) struct Probed {
    /// The C++ that exports the kernels and variables.
    pub entry_points: String,
    pub shared_arrays: Vec<SharedArray>,
    pub is_clang: bool,
}

/// A `__shared__` variable of a fixed size, or its guard.
pub(super) struct SharedArray {
    pub symbol: String,
    pub bytes: u64,
}

pub(super) fn read(object: &[u8]) -> Result<Probed, Error> {
    read_symbols(object)
        .map_err(|cause| Error::Io(format!("cannot find the kernels: {cause}")).caused_by(cause))
}

fn read_symbols(object: &[u8]) -> Result<Probed> {
    let file = File::parse(object)?;
    let mut exports = BTreeSet::new();
    let mut shared_arrays = Vec::new();
    for symbol in file.symbols() {
        if is_shared(&symbol) && !symbol.is_undefined() {
            shared_arrays.push(SharedArray {
                symbol: symbol.name()?.into(),
                bytes: symbol.size(),
            });
        }
        exports.extend(export(&file, &symbol)?);
    }

    let mut entry_points = String::new();
    for word in words_after_the_source() {
        entry_points += &format!("#undef {word}\n");
    }
    entry_points += "#include <hipkiln/host_module.h>\n";
    for line in exports {
        entry_points += &format!("{line}\n");
    }
    Ok(Probed {
        entry_points,
        shared_arrays,
        is_clang: is_from_clang(&file),
    })
}

/// The line that exports a symbol, if it is a kernel or a variable that the runtime may ask for.
fn export(file: &File, symbol: &Symbol) -> Result<Option<String>> {
    let name = symbol.name()?;
    let line = match symbol.kind() {
        SymbolKind::Text if symbol.is_local() && is_retained(file, symbol) => {
            format!("#error kernel {name} must not be static or in an unnamed namespace")
        }
        _ if symbol.is_local() => return Ok(None),
        SymbolKind::Tls if symbol.is_undefined() => format!("HIPKILN_SHARED({name})"),
        SymbolKind::Data if is_variable(file, symbol) => format!("HIPKILN_GLOBAL({name})"),
        SymbolKind::Text if is_kernel(symbol) => {
            let reach = reach(file, symbol)?;
            let mut line = format!(
                "HIPKILN_KERNEL({name}, {}, {}, {}, {})",
                reach.synchronises,
                launch_bound(file, symbol),
                reach.shared_bytes,
                address_of(name)?
            );
            if reach.is_cooperative {
                line += &format!(" HIPKILN_COOPERATIVE({name})");
            }
            line
        }
        _ => return Ok(None),
    };
    Ok(Some(line))
}

/// A launch bound is the number of no-op instructions before the kernel.
fn launch_bound(file: &File, kernel: &Symbol) -> u64 {
    let no_op_bytes = match file.architecture() {
        Architecture::X86_64 => 1,
        _ => 4,
    };
    match kernel.address() / no_op_bytes {
        0 => MOST_THREADS,
        threads => threads.min(MOST_THREADS),
    }
}

fn is_from_clang(file: &File) -> bool {
    let Some(section) = file.section_by_name(".comment") else {
        return false;
    };
    section.data().is_ok_and(|text| contains(text, "clang"))
}

/// Whether it is the flag by which the compiler constructs a shared array of structs only once.
pub(super) fn is_guard(symbol: &str) -> bool {
    symbol.starts_with("_ZGV") || symbol == "__tls_guard"
}

fn is_shared(symbol: &Symbol) -> bool {
    let Ok(name) = symbol.name() else {
        return false;
    };
    symbol.kind() == SymbolKind::Tls && !name.contains("hipkiln_builtin")
}

/// The identifiers in the headers that follow the source, which its macros must not replace.
fn words_after_the_source() -> BTreeSet<&'static str> {
    let mut words = BTreeSet::new();
    for (name, text) in PORTABLE {
        if name.starts_with("hipkiln/host_") {
            words.extend(text.lines().flat_map(identifiers));
        }
    }
    words.retain(|word| !word.starts_with("HIPKILN_") && *word != "defined");
    words
}

/// The words of a line that start with a letter, outside its strings and its comment.
fn identifiers(line: &str) -> Vec<&str> {
    let code = line.split("//").next().unwrap_or_default();
    let mut words = Vec::new();
    for outside_strings in code.split('"').step_by(2) {
        words.extend(outside_strings.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    }
    words.retain(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
    words
}

fn section_of<'d, 'f>(file: &'f File<'d>, symbol: &Symbol) -> Option<Section<'d, 'f>> {
    file.section_by_index(symbol.section_index()?).ok()
}

/// Whether it can be written, and is sure to be there: the optimiser may drop a weak one.
fn is_variable(file: &File, symbol: &Symbol) -> bool {
    let SymbolFlags::Elf { st_info, .. } = symbol.flags() else {
        return false;
    };
    if st_info >> 4 != elf::STB_GLOBAL {
        return false;
    }
    let Some(section) = section_of(file, symbol) else {
        return false;
    };
    let name = section.name().unwrap_or_default();
    if name.starts_with(".data.rel.ro") {
        return false;
    }
    name.starts_with(".bss") || name.starts_with(".data")
}

fn is_retained(file: &File, symbol: &Symbol) -> bool {
    match section_of(file, symbol).map(|section| section.flags()) {
        Some(SectionFlags::Elf { sh_flags }) => sh_flags & u64::from(elf::SHF_GNU_RETAIN) != 0,
        _ => false,
    }
}

/// `__global__` gives a function protected visibility.
fn is_kernel(symbol: &Symbol) -> bool {
    let SymbolFlags::Elf { st_other, .. } = symbol.flags() else {
        return false;
    };
    // A lambda or a local class takes on the visibility of the template kernel that holds it.
    if symbol.name().is_ok_and(|name| name.starts_with("_ZZ")) {
        return false;
    }
    symbol.is_definition() && st_other & 3 == elf::STV_PROTECTED
}

/// What a kernel and all that it calls can touch.
#[derive(Default)]
struct Reach {
    /// It has a barrier or a wave operation.
    synchronises: bool,
    /// It has a barrier for the whole grid.
    is_cooperative: bool,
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
            let name = symbol.name()?;
            if name == "hipkiln_sync_grid" {
                reach.is_cooperative = true;
            }
            // Only the runner of threads that meet can end a block half way.
            if name == "hipkiln_meet" || name == "hipkiln_stop" {
                reach.synchronises = true;
            }
            let Some(section) = symbol.section_index() else {
                continue;
            };
            if !seen.insert(section) {
                continue;
            }
            pending.push(section);
            if is_shared(&symbol) && !is_guard(name) {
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
