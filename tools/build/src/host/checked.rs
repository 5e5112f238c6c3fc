//! The second pass of a module that checks every access.
//!
//! The source is compiled with hardly any optimisation and with the sanitizers' instrumentation, whose calls
//! go to `hipkiln/check`. That is compiled by itself, as it must be fast and must not be instrumented.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::PathBuf;
use std::{fs, io};

use super::probe::{Found, SharedArray, is_guard};
use super::{Run, Source, arguments, hide, sites};

/// The flag that asks for it.
pub const CHECKED: &str = "-DHIPKILN_CHECKED";

/// Signed overflow is no mistake here, but g++ guards `INT_MIN / -1`, which would trap, only with it.
const INSTRUMENTED: &str = "-g -fno-omit-frame-pointer -fno-sanitize=all \
    -fsanitize=thread,alignment,bounds,integer-divide-by-zero,signed-integer-overflow \
    -fsanitize-recover=all -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -Wno-tsan \
    -Wno-unknown-warning-option -fno-lto -S";

/// Compiles `files`, which end in the generated main file, and returns what to give the linker.
pub(super) fn compile<E: From<io::Error>>(
    unit: &Source,
    files: &[&OsStr],
    found: &Found,
    run: &mut Run<E>,
) -> Result<Vec<OsString>, E> {
    let [assembly, main, object]: [PathBuf; 3] =
        ["module.s", "checker.cpp", "checker.o"].map(|name| unit.scratch.join(name));
    let (word, arrays) = (OsStr::new, &found.shared_arrays);
    let texts = || unit.flags.iter().map(|flag| flag.to_string_lossy());
    // The lines are needed here, but the debug sections are kept only if the user asked for some.
    let has_debug = texts()
        .rfind(|flag| flag.starts_with("-g"))
        .is_some_and(|flag| flag != "-g0");
    // g++ instruments a struct that is passed by value only where it has inlined the call. At -Og it
    // does inline, but neither moves nor drops an access. clang has no such level, and needs none.
    // Inlined code of a library is blamed on the statement before it, so each must be marked, in order.
    let level = if found.is_clang {
        "-O0"
    } else {
        "-Og -gstatement-frontiers -fno-reorder-blocks"
    };
    let rest = [files, &[word("-o"), assembly.as_ref()]].concat();
    run(arguments(
        unit.flags,
        &format!("{level} {INSTRUMENTED}"),
        &rest,
    ))?;

    let mut libraries: Vec<String> = [
        "hipkiln/hip/",
        "hipkiln/hipkiln/",
        "/usr/include/",
        "/usr/lib/",
    ]
    .map(Into::into)
    .into();
    let system = texts()
        .zip(texts().skip(1))
        .filter(|(option, _)| option == "-isystem");
    libraries.extend(system.map(|(_, folder)| format!("{folder}/")));
    let is_users = |path: &str| {
        path != "module.cpp" && !libraries.iter().any(|library| path.starts_with(library))
    };
    let mut text = sites::add(&String::from_utf8_lossy(&fs::read(&assembly)?), is_users);
    // Even at -Og an array that nothing uses is dropped.
    let labels: HashSet<&str> = text
        .lines()
        .filter_map(|line| line.strip_suffix(':'))
        .collect();
    let arrays: Vec<_> = arrays
        .iter()
        .filter(|array| labels.contains(&*array.symbol))
        .collect();
    for SharedArray { symbol, .. } in &arrays {
        let _ = writeln!(text, ".globl {symbol}\n.hidden {symbol}");
    }
    fs::write(&assembly, text)?;

    // None of the user's flags apply, as their macros could change the checker.
    fs::write(&main, checker(&arrays))?;
    let ours = texts().find_map(|flag| {
        Some(
            flag.strip_prefix("-ffile-prefix-map=")?
                .strip_suffix("=hipkiln")?
                .to_owned(),
        )
    });
    let ours = ours.ok_or_else(|| io::Error::other("the flags lack hipkiln's own headers"))?;
    let flags = format!("{CHECKED} -O2 -U_FORTIFY_SOURCE -fno-omit-frame-pointer -pipe -c");
    let rest = [
        &*hide(unit.scratch, "=."),
        main.as_ref(),
        word("-o"),
        object.as_ref(),
    ];
    run(arguments(&super::flags(ours.as_ref()), &flags, &rest))?;
    let strip = (!has_debug).then(|| "-Wl,--strip-debug".into());
    // clang's assembler objects to the checksums in clang's own list of files.
    Ok(["-Wa,--no-warn".into(), assembly.into(), object.into()]
        .into_iter()
        .chain(strip)
        .collect())
}

/// The checker's main file, which tells it where the module's shared arrays are.
fn checker(arrays: &[&SharedArray]) -> String {
    let (mut declarations, mut entries) = (String::new(), String::new());
    for (number, SharedArray { symbol, bytes }) in arrays.iter().enumerate() {
        let name = hipkiln_object::demangle(symbol);
        let name = match name.rsplit("::").next() {
            Some(name) if !is_guard(symbol) => format!("\"the shared `{name}`\""),
            _ => "nullptr".into(),
        };
        let _ = writeln!(
            declarations,
            "extern __thread char array{number}[] asm(\"{symbol}\");"
        );
        let _ = writeln!(
            entries,
            "case {number}: return {{{name}, array{number}, {bytes}}};"
        );
    }
    format!(
        "#include <hipkiln/check/hooks.h>\n{declarations}namespace hipkiln::check {{\n\
         const size_t SHARED_ARRAY_COUNT = {};\n\
         SharedArray shared_array(size_t number) {{\nswitch (number) {{\n{entries}}}\nreturn {{}};\n}}\n}}\n",
        arrays.len()
    )
}
