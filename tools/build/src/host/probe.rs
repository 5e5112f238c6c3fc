//! Reads the object of the first pass, and writes the entry points for the second.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hipkiln_engine::base::paths::contains;
use hipkiln_engine::error::{AnyError, Error};
use object::{
    Architecture, File, Object, ObjectSection, ObjectSymbol, RelocationTarget, Section,
    SectionFlags, SectionIndex, Symbol, SymbolFlags, SymbolKind, elf,
};

use super::headers::PORTABLE;
use super::naming::address_of;

type Result<T, E = AnyError> = std::result::Result<T, E>;

/// The most threads that a block may have.
const MOST_THREADS: u64 = 1024;

/// What the first pass has shown.
pub(super) struct Probed {
    /// The C++ that comes before the exports.
    preamble: String,
    /// A line of C++ for each kernel and variable.
    exports: BTreeMap<String, Needs>,
    pub shared_arrays: Vec<SharedArray>,
    pub is_clang: bool,
}

/// What decides, in a module with two second passes, in which one an export belongs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    /// The one copy of the module's variables.
    Variables,
    /// It is a kernel with a means for its lanes to work together.
    Watcher,
}

impl Probed {
    pub fn has(&self, needs: Needs) -> bool {
        self.exports.values().any(|it| *it == needs)
    }

    /// The C++ that exports the chosen kernels and variables.
    pub fn entry_points(&self, is_chosen: impl Fn(Needs) -> bool) -> String {
        let mut text = self.preamble.clone();
        for (line, needs) in &self.exports {
            if is_chosen(*needs) {
                text += &format!("{line}\n");
            }
        }
        text
    }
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
    let mut exports = BTreeMap::new();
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

    let mut preamble = weaken_host_symbols(&file)?;
    for word in words_after_the_source() {
        preamble += &format!("#undef {word}\n");
    }
    preamble += "#include <hipkiln/host_module.h>\n";
    Ok(Probed {
        preamble,
        exports,
        shared_arrays,
        is_clang: is_from_clang(&file),
    })
}

/// The line that exports a symbol, if it is a kernel or a variable that the runtime may ask for.
fn export(file: &File, symbol: &Symbol) -> Result<Option<(String, Needs)>> {
    let name = symbol.name()?;
    let mut needs = Needs::Variables;
    let line = match symbol.kind() {
        SymbolKind::Tls if symbol.is_undefined() => format!("HIPKILN_SHARED({name})"),
        SymbolKind::Data if is_variable(file, symbol) => format!("HIPKILN_GLOBAL({name})"),
        SymbolKind::Text if is_kernel(file, symbol) => {
            let Some(address) = address_of(name)? else {
                return Ok(None);
            };
            let reach = reach(file, symbol.section_index())?;
            needs = reach.needs();
            if reach.throws {
                return Ok(Some((
                    format!("#error kernel {name} throws an exception"),
                    needs,
                )));
            }
            let mut line = format!(
                "HIPKILN_KERNEL({name}, {}, {}, {}, {address})",
                reach.synchronises,
                launch_bound(file, symbol),
                reach.shared_bytes
            );
            if reach.is_cooperative {
                line += &format!(" HIPKILN_COOPERATIVE({name})");
            }
            line
        }
        _ if symbol.is_undefined() && name.starts_with("_ZTH") => {
            format!("HIPKILN_SHARED_CONSTRUCTOR({name})")
        }
        _ => return Ok(None),
    };
    Ok(Some((line, needs)))
}

/// Lets a source with launch code link: what neither a kernel nor a constructor of a variable can
/// reach need not be defined.
fn weaken_host_symbols(file: &File) -> Result<String> {
    let mut roots = Vec::new();
    for symbol in file.symbols() {
        if symbol.kind() == SymbolKind::Text && is_kernel(file, &symbol) {
            roots.extend(symbol.section_index());
        }
    }
    for section in file.sections() {
        let name = section.name()?;
        if name.starts_with(".init_array") || name.starts_with(".fini_array") {
            roots.push(section.index());
        }
    }
    let needed = reach(file, roots)?.undefined;
    let mut text = String::from("#ifdef HIPKILN_TRANSLATED\n");
    for symbol in file.symbols() {
        let name = symbol.name()?;
        // The linker makes those that start with `_GLOBAL_`.
        let is_ours = name.starts_with("hipkiln_") || name.starts_with("_GLOBAL_");
        if symbol.is_undefined() && !is_shared(&symbol) && !is_ours && !needed.contains(name) {
            text += &format!("asm(\".weak {name}\");\n");
        }
    }
    Ok(text + "#endif\n")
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
    section_of(file, symbol).is_some_and(|section| is_writable(&section))
}

fn is_writable(section: &Section) -> bool {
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

/// `__global__` retains a function, or with an older compiler at least gives it protected
/// visibility. A static one has none, and a template's arguments can lower it.
fn is_kernel(file: &File, symbol: &Symbol) -> bool {
    if is_retained(file, symbol) {
        // clang also retains the constructor of its instrumentation.
        return symbol.name() != Ok("tsan.module_ctor");
    }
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
    /// It has a `throw` outside the C++ library.
    throws: bool,
    /// The symbols that it needs from elsewhere.
    undefined: HashSet<String>,
    /// It has shared memory, a volatile access, a fence, a barrier or a wave operation.
    communicates: bool,
    /// It uses a variable that can be written.
    has_variables: bool,
}

impl Reach {
    fn needs(&self) -> Needs {
        if self.communicates {
            Needs::Watcher
        } else if self.has_variables {
            Needs::Variables
        } else {
            Needs::Nothing
        }
    }
}

/// Every function and variable has a section of its own, so relocations are the call graph.
fn reach(file: &File, roots: impl IntoIterator<Item = SectionIndex>) -> Result<Reach> {
    let mut reach = Reach::default();
    let mut seen: HashSet<_> = roots.into_iter().collect();
    let mut pending: Vec<_> = seen.iter().copied().collect();
    while let Some(section) = pending.pop() {
        let caller = file.section_by_index(section)?;
        for (_, relocation) in caller.relocations() {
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
            let is_hook = name.starts_with("__tsan_");
            let orders = is_hook && (name.contains("_volatile_") || name.ends_with("_fence"));
            reach.communicates |= orders || name == "hipkiln_meet" || is_shared(&symbol);
            if name == "__cxa_throw" && !is_of_library(caller.name()?) {
                reach.throws = true;
            }
            let Some(section) = symbol.section_index() else {
                reach.undefined.insert(name.into());
                continue;
            };
            if !seen.insert(section) {
                continue;
            }
            pending.push(section);
            reach.has_variables |= is_writable(&file.section_by_index(section)?);
            if is_shared(&symbol) && !is_guard(name) {
                reach.shared_bytes += symbol.size();
            }
        }
    }
    Ok(reach)
}

/// Whether a function's section is named after one in the namespace `std`.
fn is_of_library(section: &str) -> bool {
    let name = section.trim_start_matches(".text._Z");
    name.trim_start_matches(['N', 'K']).starts_with("St")
}
