//! Compiling HIP for the CPU, with the system's C++ compiler.
//!
//! A first pass finds the kernels. A second compiles the source again, followed by an entry
//! point for each kernel, so that the kernel is inlined into the loop over its threads.

mod checked;
pub mod compiler;
pub mod headers;
pub mod job;
mod probe;
mod sites;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{fs, io};

pub use self::checked::CHECKED;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::clang::flags::Property;

/// Changes whenever the commands do, or a header that they read. No depfile names those that only
/// the checker reads.
pub fn recipe() -> Digest {
    let code = [
        include_str!("mod.rs"),
        include_str!("checked.rs"),
        include_str!("job.rs"),
        include_str!("probe.rs"),
        include_str!("sites.rs"),
    ];
    let texts = headers::PORTABLE.iter().map(|(_, text)| text);
    Key::new("host recipe")
        .with_all(code)
        .with_all(texts)
        .finish()
}

/// Runs the C++ compiler with these arguments, in the source's `dir`.
type Run<'a, E> = dyn FnMut(Vec<OsString>) -> Result<(), E> + 'a;

/// One source to compile.
pub struct Source<'a> {
    /// Those of [`flags`], then the user's.
    pub flags: &'a [OsString],
    /// May be relative to `dir`.
    pub source: &'a Path,
    /// The compiler's working folder.
    pub dir: &'a Path,
    /// A private, absolute folder, for the object file.
    pub scratch: &'a Path,
    pub depfile: &'a Path,
    pub output: &'a Path,
}

/// The flags that affect preprocessing or code.
pub fn flags(include: &Path) -> Vec<OsString> {
    // A GPU has no errno and no traps. Without fusing, every CPU gives the same result.
    // An attribute that the compiler does not know would change what the kernel means.
    let fixed = "-x c++ -std=gnu++17 -O3 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
                 -fno-math-errno -fno-trapping-math -ffp-contract=off -Werror=attributes \
                 -Wno-psabi -include hip/hip_runtime.h -isystem";
    arguments(&[], fixed, &[include.as_ref(), &hide(include, "=hipkiln")])
}

/// Keeps a folder's path, which varies from build to build, out of the debug sections.
fn hide(folder: &Path, instead: &str) -> OsString {
    [
        "-ffile-prefix-map=".as_ref(),
        folder.as_os_str(),
        instead.as_ref(),
    ]
    .into_iter()
    .collect()
}

/// Makes a shared object that describes itself.
pub fn compile<E: From<io::Error>>(unit: &Source, run: &mut Run<E>) -> Result<(), E> {
    let [probed, glue, object] =
        ["probe.o", "module.cpp", "module.o"].map(|f| unit.scratch.join(f));
    let (source, word) = (unit.source.as_os_str(), OsStr::new);

    // Its warnings come again in the second pass. Only an unoptimised object shows every call.
    let first = "-DHIPKILN_PROBE -O0 -g0 -w -fno-lto -ffunction-sections -fdata-sections -pipe -c";
    // It is not instrumented, which would add variables and calls that are not the source's.
    let (mut instrumenting, plain) = split_instrumenting(unit.flags);
    run(arguments(
        &plain,
        first,
        &[source, word("-o"), probed.as_ref()],
    ))?;
    let found = probe::read(&fs::read(&probed)?)?;
    fs::write(&glue, &found.glue)?;

    let hide_scratch = hide(unit.scratch, "=.");
    let files = [
        unit.depfile.as_ref(),
        &*hide_scratch,
        word("-include"),
        source,
        glue.as_ref(),
    ];
    let files = [&["-MD", "-MT", "module", "-MF"].map(word), &files[..]].concat();
    let linked = if unit.flags.iter().any(|flag| flag == CHECKED) {
        // The checker takes the place of any sanitizer.
        instrumenting.retain(|flag| !flag.to_string_lossy().starts_with("-fsanitize"));
        checked::compile(unit, &files, &found, run)?
    } else {
        let files = [&files[..], &[word("-o"), object.as_ref()]].concat();
        run(arguments(unit.flags, "-fno-lto -pipe -c", &files))?;
        vec![object.into()]
    };
    let depfile = unit.dir.join(unit.depfile);
    fs::write(&depfile, without_main_file(&fs::read(&depfile)?)?)?;

    // With no other flags of the user's: -ffast-math would link code that changes the process's
    // rounding. A sanitizer's symbols may stay undefined, as clang leaves them to the program.
    let mut link = String::from("-shared -Wl,--as-needed,-Bsymbolic");
    if !instrumenting
        .iter()
        .any(|flag| flag.to_string_lossy().starts_with("-fsanitize"))
    {
        link += ",--no-undefined";
    }
    run([
        arguments(&instrumenting, &link, &[word("-o"), unit.output.as_ref()]),
        linked,
    ]
    .concat())
}

/// The flags that instrument the code, and the others. An option's value stays with its option.
fn split_instrumenting(flags: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let mut is_value = false;
    flags.iter().cloned().partition(|flag| {
        let (flag, was_value) = (flag.to_string_lossy(), is_value);
        is_value = !was_value && Property::SeparateValue.of(&flag);
        !was_value && instruments(&flag)
    })
}

/// Whether a flag is for sanitizers, coverage or profiling, whose code needs a library to run.
fn instruments(flag: &str) -> bool {
    let kind = flag.trim_start_matches('-').replacen("fno-", "f", 1);
    let kinds = [
        "fsanitize",
        "fprofile",
        "fcs-profile",
        "fcoverage",
        "fmemory-profile",
        "fxray",
    ];
    let is_runtime =
        kind.ends_with("san") && (kind.starts_with("shared-lib") || kind.starts_with("static-lib"));
    let others = [
        "coverage",
        "ftest-coverage",
        "fcondition-coverage",
        "p",
        "pg",
    ];
    flag.starts_with('-')
        && (kinds.iter().any(|start| kind.starts_with(start))
            || is_runtime
            || others.contains(&&*kind))
}

/// Whether the compiler's or the module's files for gcov will lie beside the object file.
pub fn keeps_files(flag: &str) -> bool {
    matches!(
        flag,
        "--coverage" | "-coverage" | "-ftest-coverage" | "-fprofile-arcs" | "-fprofile-generate"
    )
}

fn arguments(flags: &[OsString], words: &str, rest: &[&OsStr]) -> Vec<OsString> {
    let added = words.split(' ').map(OsStr::new).chain(rest.iter().copied());
    flags
        .iter()
        .cloned()
        .chain(added.map(OsString::from))
        .collect()
}

/// Drops a depfile's first input, which is the generated file.
fn without_main_file(depfile: &[u8]) -> io::Result<Vec<u8>> {
    let name = b"/module.cpp ";
    let at = depfile
        .windows(name.len())
        .position(|window| window == name);
    let at =
        at.ok_or_else(|| io::Error::other("the C++ compiler's depfile lacks its main file"))?;
    Ok([b"module: ", &depfile[at + name.len()..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_flags_that_instrument_reach_the_link() {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        let linked = "-fsanitize=address -fno-sanitize=vptr -shared-libsan --coverage -pg";
        let others = "-ffast-math -pipe -Xclang -fcoverage-mapping -include coverage";
        let split = split_instrumenting(&words(&format!("{others} {linked}")));
        assert_eq!(split, (words(linked), words(others)));
    }
}
