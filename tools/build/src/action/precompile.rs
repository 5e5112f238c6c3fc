//! Precompiles a header, and puts it through the tests in [`proof`].

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use super::run::{Cause, Failure, Produced, Run, depfile_options};
use crate::error::Doing;
use crate::inputs::scan::{self, Scan};
use crate::inputs::{Snapshot, depfile};
use crate::pch::{self, Header, macro_stack, proof};

/// How the name of the file that holds a header's includes ends.
pub(super) const PREFIX_FILE: &str = "hipkiln-includes.h";

/// Why a header was not made.
enum Stop {
    /// It failed a test, which is worth remembering.
    Refused(String),
    Failed(Failure),
}

impl From<String> for Stop {
    fn from(why: String) -> Stop {
        Stop::Refused(why)
    }
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Stop {
        Stop::Failed(error.into())
    }
}

pub(super) fn run(header: &Header, run: &mut Run) -> Result<Produced, Failure> {
    let prefix = run.files.write(PREFIX_FILE, header.text())?;
    let [preprocessed, depfile] = ["i", "d"].map(|name| run.files.path(name));
    let action = [&["-E"], &depfile_options(&depfile)[..]].concat();
    run.step(program(header), header.arguments(&prefix, &preprocessed, &action))?;
    let snapshot = snapshot(header, &prefix, &depfile, run)?;
    match make(header, &prefix, &preprocessed, &snapshot, run) {
        Ok(file) => Ok(run.produced(&file, snapshot)?),
        Err(Stop::Refused(text)) => Ok(Produced { text, snapshot, ..Produced::default() }),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

/// Returns the path of the precompiled header. The cheap tests come first.
fn make(
    header: &Header,
    prefix: &str,
    preprocessed: &str,
    snapshot: &Snapshot,
    run: &mut Run,
) -> Result<String, Stop> {
    let pushed_macros = check_texts(header, snapshot, run)?;
    proof::check_pragmas(&read(preprocessed)?)?;

    let file = run.files.path("pch");
    // The file of includes is embedded, so that the header depends on nothing of this build's.
    let embed = format!("-fmodules-embed-file={prefix}");
    let mut action = vec!["-emit-pch", "-fno-pch-timestamp", &embed];
    action.extend(header.instantiates().then_some("-fpch-instantiate-templates"));
    silent_step(header, header.arguments(prefix, &file, &action), run)?;
    fs::remove_file(prefix).doing("remove", prefix)?;

    let trial = run.files.write("trial.hip", proof::trial_source(header, &pushed_macros))?;
    let [ir, entered] = ["ll", "entered"].map(|name| run.files.path(name));
    let mut args = header.arguments(&trial, &ir, &["-emit-llvm", "-disable-llvm-passes"]);
    silent_step(header, args.clone(), run)?;
    let plain = read(&ir)?;
    pch::use_file(&mut args, &file);
    args.extend(["-header-include-file", &entered, "-sys-header-deps"].map(String::from));
    silent_step(header, args, run)?;
    if let Some(path) = read(&entered)?.lines().find(|path| !proof::is_assert(path)) {
        return Err(format!("{path} would be read a second time, as it has no guard").into());
    }
    proof::compare_ir(&plain, &read(&ir)?)?;
    Ok(file)
}

/// Checks what only the files' names and texts show, and returns the macros for the trial to pop.
fn check_texts(
    header: &Header,
    snapshot: &Snapshot,
    run: &Run,
) -> Result<BTreeSet<String>, String> {
    if let Some(why) = &snapshot.uncacheable {
        return Err(why.clone());
    }
    let (inputs, pipeline) = (&run.context.inputs, &header.recipe.pipeline);
    let mut pushed_macros = BTreeSet::new();
    let mut check = |name: &str, scan: &Scan| {
        pushed_macros.extend(scan.pushed_macros.iter().cloned());
        scan.unportable.map_or(Ok(()), |why| Err(format!("{name} {why}")))
    };
    for word in pipeline.steps[0].texts().chain(header.defines.iter().map(String::as_str)) {
        check("a macro on the command line", &scan::scan(word.as_bytes()))?;
    }
    let files = inputs.scans(snapshot, &header.dir);
    for (path, scan) in &files {
        proof::check_spelling(path)?;
        check(path, scan)?;
        if header.instantiates() && !pch::is_from_toolchain(inputs, &pipeline.search, path) {
            return Err(format!("{path} is not one of the toolchain's headers"));
        }
    }
    // Each user is checked for these instead.
    for name in macro_stack::abandoned(&files).into_keys() {
        pushed_macros.remove(name);
    }
    Ok(pushed_macros)
}

/// Runs the front end. A header that gives any message is refused, as its users must each see it.
fn silent_step(header: &Header, args: Vec<String>, run: &mut Run) -> Result<(), Stop> {
    match run.step(program(header), args) {
        Ok(()) if run.text.is_empty() => Ok(()),
        Ok(()) => Err(Stop::Refused(std::mem::take(&mut run.text))),
        Err(Failure::Exit { text, cause: Cause::Rejected }) => Err(Stop::Refused(text)),
        Err(failure) => Err(Stop::Failed(failure)),
    }
}

/// Has the preprocessor itself prove that the header never meets [`Header::unseen`]: a poisoned
/// name is an error, even one that `##` makes.
pub(super) fn check_macros(header: &Header, run: &mut Run) -> Result<Produced, Failure> {
    let mut text = String::new();
    for name in &header.unseen {
        text += &format!("#ifdef {name}\n#error\n#endif\n#pragma GCC poison {name}\n");
    }
    let poison = run.files.write(&format!("poison-{PREFIX_FILE}"), text)?;
    let prefix = run.files.write(PREFIX_FILE, header.text())?;
    let [nothing, depfile] = ["none", "d"].map(|name| run.files.path(name));
    let action = [&["-Eonly"], &depfile_options(&depfile)[..]].concat();
    let mut args = header.arguments(&prefix, &nothing, &action);
    args.splice(1..1, ["-include".into(), poison]);
    let (output, text) = match run.step(program(header), args) {
        Ok(()) => (Some(Vec::new()), String::new()),
        Err(Failure::Exit { cause: Cause::Rejected, .. }) => {
            (None, "it meets a macro in which its users differ".into())
        }
        Err(failure) => return Err(failure),
    };
    let snapshot = snapshot(header, &prefix, &depfile, run)?;
    Ok(Produced { output, text, snapshot, ..Produced::default() })
}

fn snapshot(
    header: &Header,
    prefix: &str,
    depfile: &str,
    run: &Run,
) -> Result<Arc<Snapshot>, Failure> {
    // The preprocessor writes no list if a header is missing. The users will say which.
    let unlisted =
        |error: crate::Error| Failure::Exit { text: error.to_string(), cause: Cause::Accident };
    let mut listed = depfile::read(depfile).map_err(unlisted)?;
    listed.names.retain(|name| !name.ends_with(PREFIX_FILE));
    Ok(run.context.inputs.of_headers(&header.dir, prefix, &header.search(), listed))
}

fn program(header: &Header) -> &str {
    &header.recipe.pipeline.steps[0].program
}

fn read(path: &str) -> crate::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path).doing("read", path)?).into_owned())
}
