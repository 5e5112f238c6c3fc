//! Finds the system's C++ compiler, for the target `host`.

use hipkiln_engine::base::digest::Key;
use hipkiln_engine::base::paths::which;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::store::cache::{LocalState, Table};

/// The words that `cc` has chosen, by all that it goes by.
const COMPILERS: Table<Vec<String>> = Table::new("host compiler");

/// The compiler's path, followed by the flags in `CXX` and `CXXFLAGS`. The `cc` crate decides which
/// of the variables for this target apply, as it does for the rest of a crate's C++.
pub(crate) fn host_compiler(
    variables: &Variables,
    state: &LocalState,
    dir: &str,
) -> Result<Vec<String>> {
    // Outside a build script, `TARGET` and `HOST` mean other things.
    let triple = |name| match (
        variables.undeclared("CARGO_CFG_TARGET_ARCH"),
        variables.undeclared(name),
    ) {
        (Some(_), Some(triple)) => triple.to_owned(),
        _ => format!("{}-unknown-linux-gnu", std::env::consts::ARCH),
    };
    let (target, host) = (triple("TARGET"), triple("HOST"));
    let mut names = [
        "PATH",
        "CROSS_COMPILE",
        "RUSTC_LINKER",
        "CC_*",
        "CARGO_TRIM_PATHS_*",
    ]
    .map(String::from)
    .to_vec();
    for stem in ["CXX", "CXXFLAGS", "CPPFLAGS"] {
        names.extend([
            format!("{stem}_{target}"),
            format!("{stem}_{}", target.replace(['-', '.'], "_")),
        ]);
        names.extend([
            format!("TARGET_{stem}"),
            format!("HOST_{stem}"),
            stem.into(),
        ]);
    }
    // The crate starts the compiler to learn its family, and a hit must start no process.
    let key = Key::new("host compiler")
        .with(&target)
        .with(&host)
        .with_all(variables.settings(names))
        .finish();
    let mut words: Vec<String> = match state.get(&COMPILERS, key) {
        Some(words) => words,
        None => {
            let words = ask_cc(&target, &host)?;
            state.put(&COMPILERS, key, &words);
            words
        }
    };
    let others: &[&str] = if words[0] == "c++" {
        &["g++", "clang++"]
    } else {
        &[]
    };
    let find = |name: &str| which(name, variables.path(), dir);
    let Some(program) = find(&words[0]).or_else(|| others.iter().copied().find_map(find)) else {
        return Err(missing(&format!("`{}` is not a program", words[0])));
    };
    words[0] = program;
    Ok(words)
}

fn ask_cc(target: &str, host: &str) -> Result<Vec<String>> {
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .target(target)
        .host(host)
        .opt_level(3)
        .debug(false);
    build
        .no_default_flags(true)
        .inherit_rustflags(false)
        .extra_warnings(false);
    build
        .cargo_metadata(false)
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false);
    let tool = build
        .try_get_compiler()
        .map_err(|error| missing(&error.to_string()))?;
    let command = tool.to_command();
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    // A cache in front of the compiler would hide which compiler it is.
    let words = words.skip_while(|word| *word != tool.path());
    let mut words: Vec<String> = words
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    // The crate adds this by itself, but a kernel should warn on the host only as it does on a GPU.
    words.retain(|word| word != "-Wall");
    Ok(words)
}

fn missing(cause: &str) -> Error {
    Error::Toolchain(format!(
        "the target `host` needs a C++ compiler ({cause}); install g++, or name one with CXX"
    ))
}
