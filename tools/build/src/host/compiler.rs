//! Finds the system's C++ compiler, for the target `host`.

use hipkiln_engine::base::digest::Key;
use hipkiln_engine::base::paths::{current_dir, which};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::store::cache::{LocalState, Table};

/// The words that `cc` has chosen, by all that it goes by.
const COMPILERS: Table<Vec<String>> = Table::new("host compiler");

/// The path of the C++ compiler that a build would use for the target `host`.
pub fn host_compiler() -> Result<String> {
    let variables = Variables::of_process();
    let mut words = compiler_words(&variables, &LocalState::default(), &current_dir()?)?;
    Ok(words.remove(0))
}

/// The compiler's path, followed by the flags in `CXX` and `CXXFLAGS`. The `cc` crate decides which
/// of the variables for this target apply, as it does for the rest of a crate's C++.
pub fn compiler_words(variables: &Variables, state: &LocalState, dir: &str) -> Result<Vec<String>> {
    let target = triple(variables, "TARGET");
    let host = triple(variables, "HOST");
    // The crate starts the compiler to learn its family, and a hit must start no process.
    let key = Key::new("host compiler")
        .with(&target)
        .with(&host)
        .with_all(variables.settings(variables_of_cc(&target)))
        .finish();
    let mut words = match state.get(&COMPILERS, key) {
        Some(words) => words,
        None => {
            let words = ask_cc(&target, &host)?;
            state.put(&COMPILERS, key, &words);
            words
        }
    };
    words[0] = find_program(&words[0], variables, dir)?;
    Ok(words)
}

/// Cargo's `TARGET` or `HOST`. Outside a build script, those variables mean other things.
fn triple(variables: &Variables, name: &str) -> String {
    let is_script = variables.undeclared("CARGO_CFG_TARGET_ARCH").is_some();
    match variables.undeclared(name) {
        Some(triple) if is_script => triple.to_owned(),
        _ => format!("{}-unknown-linux-gnu", std::env::consts::ARCH),
    }
}

/// The variables that can change the crate's choice.
fn variables_of_cc(target: &str) -> Vec<String> {
    let fixed = [
        "PATH",
        "CROSS_COMPILE",
        "RUSTC_LINKER",
        "CC_*",
        "CARGO_TRIM_PATHS_*",
    ];
    let mut names = Vec::from(fixed.map(String::from));
    for stem in ["CXX", "CXXFLAGS", "CPPFLAGS"] {
        names.push(format!("{stem}_{target}"));
        names.push(format!("{stem}_{}", target.replace(['-', '.'], "_")));
        names.push(format!("TARGET_{stem}"));
        names.push(format!("HOST_{stem}"));
        names.push(stem.into());
    }
    names
}

fn ask_cc(target: &str, host: &str) -> Result<Vec<String>> {
    let tool = cc::Build::new()
        .cpp(true)
        .target(target)
        .host(host)
        .opt_level(3)
        .debug(false)
        .no_default_flags(true)
        .inherit_rustflags(false)
        .extra_warnings(false)
        .cargo_metadata(false)
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false)
        .try_get_compiler()
        .map_err(|error| missing(&error.to_string()).caused_by(error))?;
    let command = tool.to_command();
    let line = std::iter::once(command.get_program()).chain(command.get_args());
    let mut words = Vec::new();
    // A cache in front of the compiler would hide which compiler it is.
    for word in line.skip_while(|word| *word != tool.path()) {
        // The crate adds this by itself, but a kernel should warn only as it does on a GPU.
        if word != "-Wall" {
            words.push(word.to_string_lossy().into_owned());
        }
    }
    Ok(words)
}

fn find_program(name: &str, variables: &Variables, dir: &str) -> Result<String> {
    let mut names = vec![name];
    // The crate's default is a link that not every system has.
    if name == "c++" {
        names.extend(["g++", "clang++"]);
    }
    names
        .iter()
        .find_map(|name| which(name, variables.path(), dir))
        .ok_or_else(|| missing(&format!("`{name}` is not a program")))
}

fn missing(cause: &str) -> Error {
    Error::Toolchain(format!(
        "the target `host` needs a C++ compiler ({cause}); install g++, or name one with CXX"
    ))
}
