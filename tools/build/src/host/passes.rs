//! The two passes over a source, and the link of their result.

use std::fs;

use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::Failure;

use super::checked::{self, CHECKED, Inspector};
use super::flags::{arguments, is_sanitizer, prefix_map, split_instrumenting};
use super::private;
use super::probe::{self, Needs, Probed};
use super::source::{Compiler, MAIN_FILE, Source};

/// The flag that gives up the watch for lockstep.
const UNWATCHED: &str = "-DHIPKILN_UNWATCHED";

/// Makes a shared object that describes itself.
pub(super) fn compile(source: &Source, compiler: &mut Compiler) -> Result<(), Failure> {
    // The user's instrumenting would add variables and calls that are not the source's.
    let (mut instrumenting, plain) = split_instrumenting(source.flags);
    let has = |wanted: &str| source.flags.iter().any(|flag| flag == wanted);
    let is_instrumented = instrumenting.iter().any(|flag| !flag.starts_with("-fno-"));
    let may_watch = !has(CHECKED) && !has(UNWATCHED) && !is_instrumented;

    // Only instrumentation shows a volatile access, and each compiler has its own flags for that.
    let mut probed = first_pass(source, &plain, may_watch.then_some(false), compiler)?;
    if may_watch && probed.is_clang {
        probed = first_pass(source, &plain, Some(true), compiler)?;
    }

    let objects = if has(CHECKED) {
        // The checker takes the place of any sanitizer.
        instrumenting.retain(|flag| !is_sanitizer(flag));
        let files = write_main(source, probed.entry_points(|_| true))?;
        checked::compile(Inspector::Checker, source, &files, &probed, compiler)?
    } else if may_watch && probed.has(Needs::Watcher) {
        watched_pass(source, &probed, compiler)?
    } else {
        let files = write_main(source, probed.entry_points(|_| true))?;
        vec![second_pass(source, files, "-c", "module.o", compiler)?]
    };
    link(source, &instrumenting, objects, compiler)
}

/// `for_clang` is given if accesses are to show as calls.
fn first_pass(
    source: &Source,
    flags: &[String],
    for_clang: Option<bool>,
    compiler: &mut Compiler,
) -> Result<Probed, Failure> {
    // Its warnings come again in the second pass. Only an unoptimised object shows every call.
    let mut options = String::from(
        "-DHIPKILN_PROBE -O0 -g0 -w -fno-lto -ffunction-sections -fdata-sections -pipe -c",
    );
    if let Some(is_clang) = for_clang {
        options = format!("{options} {}", checked::calls_for_accesses(is_clang));
    }
    let object = source.temporary("probe.o");
    compiler(arguments(flags, &options, &[source.path, "-o", &object]))?;
    Ok(probe::read(&fs::read(&object).doing("read", &object)?)?)
}

/// Returns the end of the second pass's command, which compiles the source and then this text.
fn write_main(source: &Source, entry_points: String) -> Result<Vec<String>, Failure> {
    let main = source.temporary(MAIN_FILE);
    fs::write(&main, entry_points).doing("write", &main)?;
    let hidden = prefix_map(source.scratch, ".");
    Ok(vec![hidden, "-include".into(), source.path.into(), main])
}

/// Returns the path of its output.
fn second_pass(
    source: &Source,
    files: Vec<String>,
    options: &str,
    output: &str,
    compiler: &mut Compiler,
) -> Result<String, Failure> {
    let output = source.temporary(output);
    let mut command = arguments(source.flags, &format!("-fno-lto -pipe {options}"), &[]);
    command.extend(files);
    command.extend(["-o".into(), output.clone()]);
    compiler(command)?;
    Ok(output)
}

/// Returns what to give the linker. Instrumentation is for a whole compile, so the kernels that
/// need none get a compile of their own, and keep their speed.
fn watched_pass(
    source: &Source,
    probed: &Probed,
    compiler: &mut Compiler,
) -> Result<Vec<String>, Failure> {
    let files = write_main(source, probed.entry_points(|needs| needs != Needs::Nothing))?;
    let mut objects = checked::compile(Inspector::Watcher, source, &files, probed, compiler)?;
    if probed.has(Needs::Nothing) {
        let files = write_main(source, probed.entry_points(|needs| needs == Needs::Nothing))?;
        let path = second_pass(source, files, "-w -S", "plain.s", compiler)?;
        let assembly = fs::read(&path).doing("read", &path)?;
        let assembly = private::make(&String::from_utf8_lossy(&assembly));
        fs::write(&path, assembly).doing("write", &path)?;
        objects.push(path);
    }
    Ok(objects)
}

/// It has no other flags of the user's: `-ffast-math` would link code that changes the process's
/// rounding.
fn link(
    source: &Source,
    instrumenting: &[String],
    objects: Vec<String>,
    compiler: &mut Compiler,
) -> Result<(), Failure> {
    let mut options = String::from("-shared -Wl,--as-needed,-Bsymbolic");
    // A sanitizer's symbols may stay undefined, as clang leaves them to the program.
    if !instrumenting.iter().any(|flag| is_sanitizer(flag)) {
        options += ",--no-undefined";
    }
    let mut arguments = arguments(instrumenting, &options, &["-o", source.output]);
    arguments.extend(objects);
    compiler(arguments)
}
