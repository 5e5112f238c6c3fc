//! The second pass of kernels whose every access is checked, or watched for reliance on lockstep.
//!
//! The source is compiled with little optimisation and with the sanitizers' instrumentation, whose
//! calls go to `hipkiln/check`. That is compiled by itself, as it must be fast and must not be
//! instrumented.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::Failure;

use super::flags::{arguments, flags, prefix_map};
use super::probe::{Probed, SharedArray, is_guard};
use super::source::{Compiler, MAIN_FILE, Source};
use super::{sites, waivers};

/// The flag that asks for it.
pub const CHECKED: &str = "-DHIPKILN_CHECKED";

/// What the calls of the instrumentation go to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inspector {
    Checker,
    /// It only fails a launch that relies on the lanes of a wave running in step.
    Watcher,
}

impl Inspector {
    fn defines(self) -> &'static str {
        match self {
            Inspector::Checker => CHECKED,
            Inspector::Watcher => "-DHIPKILN_CHECKED -DHIPKILN_WATCHED",
        }
    }
}

const INSTRUMENTED: &str = "-fno-omit-frame-pointer -fno-optimize-sibling-calls \
    -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -Wno-tsan \
    -Wno-unknown-warning-option -fno-lto -S";

/// Signed overflow is no mistake here, but g++ guards `INT_MIN / -1`, which would trap, only with
/// that check.
const UNDEFINED: &str = "-fsanitize=alignment,bounds,integer-divide-by-zero,signed-integer-overflow \
    -fsanitize-recover=all";

/// The flags that turn each access into a call, and a volatile one into a call of its own kind.
pub(super) fn calls_for_accesses(is_clang: bool) -> &'static str {
    if is_clang {
        "-fsanitize=thread -mllvm -tsan-distinguish-volatile \
         -mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-read-before-write"
    } else {
        "-fsanitize=thread --param=tsan-distinguish-volatile=1 \
         --param=tsan-instrument-func-entry-exit=0"
    }
}

/// Our headers and the system's, as the debug information spells their folders.
const LIBRARY_FOLDERS: [&str; 4] = [
    "hipkiln/hip/",
    "hipkiln/hipkiln/",
    "/usr/include/",
    "/usr/lib/",
];

/// Compiles `files`, which end in the main file, and returns what to give the linker.
pub(super) fn compile(
    inspector: Inspector,
    source: &Source,
    files: &[String],
    probed: &Probed,
    compiler: &mut Compiler,
) -> Result<Vec<String>, Failure> {
    let assembly = source.temporary("module.s");
    let mut options = vec![
        inspector.defines(),
        if asks_for_debug(source.flags) {
            "-g"
        } else {
            "-g1"
        },
        optimisation(inspector, source, probed),
        "-fno-sanitize=all",
        calls_for_accesses(probed.is_clang),
        INSTRUMENTED,
    ];
    if inspector == Inspector::Checker {
        options.push(UNDEFINED);
    }
    let mut command = arguments(source.flags, &options.join(" "), &[]);
    command.extend_from_slice(files);
    command.extend(["-o".into(), assembly.clone()]);
    compiler(command)?;

    let libraries = library_folders(source.flags);
    let is_users =
        |path: &str| path != MAIN_FILE && !libraries.iter().any(|folder| path.starts_with(folder));
    let bytes = fs::read(&assembly).doing("read", &assembly)?;
    // A path that a flag has mapped to another names no file, and so waives nothing.
    let waived = |path: &Path| {
        waivers::lines(&fs::read(Path::new(source.dir).join(path)).unwrap_or_default())
    };
    let mut text = sites::add(&String::from_utf8_lossy(&bytes), is_users, waived);
    let arrays = arrays_in(&text, &probed.shared_arrays);
    for SharedArray { symbol, .. } in &arrays {
        // That of a template is weak, and clang's assembler lets nothing change that.
        if !text.contains(&format!(".weak\t{symbol}\n")) {
            text += &format!(".globl {symbol}\n.hidden {symbol}\n");
        }
    }
    fs::write(&assembly, text).doing("write", &assembly)?;

    let checker = compile_checker(inspector, source, &arrays, compiler)?;
    // clang's assembler objects to the checksums in clang's own list of files.
    let mut linked = vec!["-Wa,--no-warn".into(), assembly, checker];
    // The lines were needed here, but the debug sections are kept only if the user asked for some.
    if !asks_for_debug(source.flags) {
        linked.push("-Wl,--strip-debug".into());
    }
    Ok(linked)
}

/// g++ instruments a struct that is passed by value only where it has inlined the call. At -Og it
/// does inline, but neither moves nor drops an access, once it is kept from folding a variable that
/// nothing writes. clang has no such level, and needs none.
///
/// Inlined code of a library is blamed on the statement before it, so each statement must be
/// marked, in order. clang cannot mark them, and so must not inline.
///
/// The watcher can bear more optimisation. But it must see no load that the source makes only on
/// some condition, and it knows a wave operation by its address, so none may be copied or merged.
fn optimisation(inspector: Inspector, source: &Source, probed: &Probed) -> &'static str {
    let level = source.flags.iter().rfind(|flag| flag.starts_with("-O"));
    let level = level.map_or("", String::as_str);
    let is_fast = inspector == Inspector::Watcher && !matches!(level, "-O0" | "-Og");
    match (probed.is_clang, is_fast) {
        (true, false) => "-O0",
        (true, true) => {
            "-O1 -fno-inline -fconvergent-functions -fno-vectorize -fno-slp-vectorize \
             -mllvm -tail-dup-placement=0 -mllvm -enable-tail-merge=0"
        }
        (false, false) if inspector == Inspector::Watcher && level == "-O0" => "-O0",
        (false, false) => {
            "-Og -gstatement-frontiers -fno-reorder-blocks -fno-ipa-reference-addressable"
        }
        (false, true) => {
            "-O1 -ftree-pre -gstatement-frontiers -fno-reorder-blocks -fno-thread-jumps \
             -fno-tree-dominator-opts -fno-tree-loop-im -fno-tree-cselim"
        }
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
    inspector: Inspector,
    source: &Source,
    arrays: &[&SharedArray],
    compiler: &mut Compiler,
) -> Result<String, Failure> {
    let main = source.temporary("checker.cpp");
    let object = source.temporary("checker.o");
    fs::write(&main, checker_text(arrays)).doing("write", &main)?;
    let defines = inspector.defines();
    let options = format!("{defines} -O2 -U_FORTIFY_SOURCE -fno-omit-frame-pointer -pipe -c");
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
