//! The second pass of a module that checks every access.
//!
//! The source is compiled with hardly any optimisation and with the sanitizers' instrumentation,
//! whose calls go to `hipkiln/check`. That is compiled by itself, as it must be fast and must not
//! be instrumented.

use std::collections::HashSet;
use std::fs;

use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::Failure;

use super::flags::{arguments, flags, prefix_map};
use super::probe::{Probed, SharedArray, is_guard};
use super::sites;
use super::source::{Compiler, MAIN_FILE, Source};

/// The flag that asks for it.
pub const CHECKED: &str = "-DHIPKILN_CHECKED";

/// Signed overflow is no mistake here, but g++ guards `INT_MIN / -1`, which would trap, only with
/// that check.
const INSTRUMENTED: &str = "-g -fno-omit-frame-pointer -fno-sanitize=all \
    -fsanitize=thread,alignment,bounds,integer-divide-by-zero,signed-integer-overflow \
    -fsanitize-recover=all -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -Wno-tsan \
    -Wno-unknown-warning-option -fno-lto -S";

/// Our headers and the system's, as the debug information spells their folders.
const LIBRARY_FOLDERS: [&str; 4] = [
    "hipkiln/hip/",
    "hipkiln/hipkiln/",
    "/usr/include/",
    "/usr/lib/",
];

/// Compiles `files`, which end in the main file, and returns what to give the linker.
pub(super) fn compile(
    source: &Source,
    files: &[&str],
    probed: &Probed,
    compiler: &mut Compiler,
) -> Result<Vec<String>, Failure> {
    let assembly = source.temporary("module.s");
    let options = format!("{} {INSTRUMENTED}", optimisation(probed));
    let files = [files, &["-o", &assembly]].concat();
    compiler(arguments(source.flags, &options, &files))?;

    let libraries = library_folders(source.flags);
    let is_users =
        |path: &str| path != MAIN_FILE && !libraries.iter().any(|folder| path.starts_with(folder));
    let bytes = fs::read(&assembly).doing("read", &assembly)?;
    let mut text = sites::add(&String::from_utf8_lossy(&bytes), is_users);
    let arrays = arrays_in(&text, &probed.shared_arrays);
    for SharedArray { symbol, .. } in &arrays {
        text += &format!(".globl {symbol}\n.hidden {symbol}\n");
    }
    fs::write(&assembly, text).doing("write", &assembly)?;

    let checker = compile_checker(source, &arrays, compiler)?;
    // clang's assembler objects to the checksums in clang's own list of files.
    let mut linked = vec!["-Wa,--no-warn".into(), assembly, checker];
    // The lines were needed here, but the debug sections are kept only if the user asked for some.
    if !asks_for_debug(source.flags) {
        linked.push("-Wl,--strip-debug".into());
    }
    Ok(linked)
}

/// g++ instruments a struct that is passed by value only where it has inlined the call. At -Og it
/// does inline, but neither moves nor drops an access. clang has no such level, and needs none.
///
/// Inlined code of a library is blamed on the statement before it, so each statement must be
/// marked, in order.
fn optimisation(probed: &Probed) -> &'static str {
    if probed.is_clang {
        "-O0"
    } else {
        "-Og -gstatement-frontiers -fno-reorder-blocks"
    }
}

fn asks_for_debug(flags: &[String]) -> bool {
    let last = flags.iter().rfind(|flag| flag.starts_with("-g"));
    last.is_some_and(|flag| flag != "-g0")
}

/// The folders whose code is not the user's.
fn library_folders(flags: &[String]) -> Vec<String> {
    let mut folders = Vec::from(LIBRARY_FOLDERS.map(String::from));
    for pair in flags.windows(2) {
        if pair[0] == "-isystem" {
            folders.push(format!("{}/", pair[1]));
        }
    }
    folders
}

/// The arrays that the assembly defines. Even at -Og, one that nothing uses is dropped.
fn arrays_in<'a>(assembly: &str, arrays: &'a [SharedArray]) -> Vec<&'a SharedArray> {
    let labels: HashSet<&str> = assembly
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .collect();
    arrays
        .iter()
        .filter(|array| labels.contains(array.symbol.as_str()))
        .collect()
}

/// Returns the object's path. None of the user's flags apply, as their macros could change it.
fn compile_checker(
    source: &Source,
    arrays: &[&SharedArray],
    compiler: &mut Compiler,
) -> Result<String, Failure> {
    let main = source.temporary("checker.cpp");
    let object = source.temporary("checker.o");
    fs::write(&main, checker_text(arrays)).doing("write", &main)?;
    let options = format!("{CHECKED} -O2 -U_FORTIFY_SOURCE -fno-omit-frame-pointer -pipe -c");
    let hidden = prefix_map(source.scratch, ".");
    let files = [&hidden, &main, "-o", &object];
    compiler(arguments(&flags(source.include), &options, &files))?;
    Ok(object)
}

/// The checker's main file, which tells it where the module's shared arrays are.
fn checker_text(arrays: &[&SharedArray]) -> String {
    let mut declarations = String::new();
    let mut cases = String::new();
    for (number, SharedArray { symbol, bytes }) in arrays.iter().enumerate() {
        let demangled = hipkiln_object::demangle(symbol);
        let name = match demangled.rsplit("::").next() {
            Some(name) if !is_guard(symbol) => format!("\"the shared `{name}`\""),
            _ => "nullptr".into(),
        };
        declarations += &format!("extern __thread char array{number}[] asm(\"{symbol}\");\n");
        cases += &format!("case {number}: return {{{name}, array{number}, {bytes}}};\n");
    }
    let count = arrays.len();
    format!(
        "#include <hipkiln/check/hooks.h>\n\
         {declarations}\
         namespace hipkiln::check {{\n\
         const size_t SHARED_ARRAY_COUNT = {count};\n\
         SharedArray shared_array(size_t number) {{\n\
         switch (number) {{\n{cases}}}\n\
         return {{}};\n\
         }}\n\
         }}\n"
    )
}
