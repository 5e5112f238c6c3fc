//! The two passes over a source, and the link of their result.

use std::fs;

use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::Failure;

use super::checked::{self, CHECKED};
use super::flags::{arguments, is_sanitizer, prefix_map, split_instrumenting};
use super::probe::{self, Probed};
use super::source::{Compiler, MAIN_FILE, Source};

/// Makes a shared object that describes itself.
pub(super) fn compile(source: &Source, compiler: &mut Compiler) -> Result<(), Failure> {
    let (mut instrumenting, plain) = split_instrumenting(source.flags);
    // Instrumenting would add variables and calls that are not the source's.
    let probed = first_pass(source, &plain, compiler)?;

    let main = source.temporary(MAIN_FILE);
    fs::write(&main, &probed.entry_points).doing("write", &main)?;
    let hidden = prefix_map(source.scratch, ".");
    let files = [&hidden, "-include", source.path, &main];

    let objects = if source.flags.iter().any(|flag| flag == CHECKED) {
        // The checker takes the place of any sanitizer.
        instrumenting.retain(|flag| !is_sanitizer(flag));
        checked::compile(source, &files, &probed, compiler)?
    } else {
        second_pass(source, &files, compiler)?
    };
    link(source, &instrumenting, objects, compiler)
}

fn first_pass(
    source: &Source,
    flags: &[String],
    compiler: &mut Compiler,
) -> Result<Probed, Failure> {
    // Its warnings come again in the second pass. Only an unoptimised object shows every call.
    let options =
        "-DHIPKILN_PROBE -O0 -g0 -w -fno-lto -ffunction-sections -fdata-sections -pipe -c";
    let object = source.temporary("probe.o");
    compiler(arguments(flags, options, &[source.path, "-o", &object]))?;
    Ok(probe::read(&fs::read(&object).doing("read", &object)?)?)
}

/// Compiles `files`, which end in the main file, and returns what to give the linker.
fn second_pass(
    source: &Source,
    files: &[&str],
    compiler: &mut Compiler,
) -> Result<Vec<String>, Failure> {
    let object = source.temporary("module.o");
    let files = [files, &["-o", &object]].concat();
    compiler(arguments(source.flags, "-fno-lto -pipe -c", &files))?;
    Ok(vec![object])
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
