//! Precompiles a header, unless one of the guards refuses it.

use std::any::Any;
use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use hipkiln_jobs::trace::Scope;

use super::PREFIX_FILE;
use super::examination::{Examination, Stop, read};
use super::precompiled::Notes;
use crate::base::digest::{Digest, Key};
use crate::clang::clock;
use crate::clang::pch::{self, Header, listed, macro_stack, trial};
use crate::context::Context;
use crate::error::Doing;
use crate::graph::{Action, Cause, Failure, Policy, Produced, Role, Run, Tools};
use crate::inputs::Snapshot;
use crate::inputs::text::scan::{self, Scan};

/// Precompiles a header, and examines it.
pub struct Precompile(pub Arc<Header>);

impl Action for Precompile {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            role: Role::Helper,
            is_read_in_place: true,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.0.dir
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(&*self.0.recipe)
    }

    fn key(&self, context: &Context, inputs: &[Digest]) -> crate::Result<Digest> {
        let mut key = Key::new("header").with(self.0.key()).with_all(inputs);
        // A chained header holds the path of the wrapper's, which is in the cache.
        if let Some(cache) = &context.state.0 {
            key = key.with(cache.folder().as_os_str().as_encoded_bytes());
        }
        Ok(key.finish())
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        precompile(&self.0, run)
    }
}

/// Proves that a header never meets the macros in which its users differ.
pub(super) struct CheckMacros(pub Arc<Header>);

impl Action for CheckMacros {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            role: Role::Helper,
            is_local: true,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.0.dir
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(&*self.0.recipe)
    }

    fn key(&self, _: &Context, _: &[Digest]) -> crate::Result<Digest> {
        Ok(Key::new("macros")
            .with(self.0.key())
            .with_all(&self.0.unseen)
            .finish())
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        check_macros(&self.0, run)
    }
}

/// The text of a header that has passed is its [`Notes`]. A chained header's one input is the
/// precompiled wrapper.
fn precompile(header: &Header, run: &mut Run) -> Result<Produced, Failure> {
    let prefix = run.files.write(PREFIX_FILE, header.text())?;
    let preprocessed = run.files.path("i");
    run.observe(Scope::AfterLoading);
    let result = run.step(
        header.program(),
        header.arguments(&prefix, &preprocessed, &["-E", "-dD"]),
    );
    let snapshot = run.dependencies(|path| header.recipe.has_file(path));
    let file = run.files.path("pch");
    let made = match result {
        Ok(()) => make(
            header,
            &prefix,
            &read(&preprocessed)?,
            &snapshot,
            &file,
            run,
        ),
        Err(Failure::Exit { text, .. }) if clock::has_tripped(&text) => {
            Err(Stop::Refused("it uses the date or time".into()))
        }
        Err(failure) => return Err(failure),
    };
    match made {
        Ok(notes) => Ok(Produced {
            text: notes.to_string(),
            snapshot,
            ..run.produced(&file)?
        }),
        Err(Stop::Refused(text)) => Ok(Produced {
            text,
            snapshot,
            ..Produced::default()
        }),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

/// Writes `file`. The cheap guards come first.
fn make(
    header: &Header,
    prefix: &str,
    preprocessed: &str,
    snapshot: &Snapshot,
    file: &str,
    run: &mut Run,
) -> Result<Notes, Stop> {
    let base = run.inputs.first();
    if base.is_none() && header.base().is_some() {
        return Err(Stop::Refused(
            "clang's wrapper cannot be precompiled".into(),
        ));
    }
    check_files(header, prefix, preprocessed, run)?;
    let pushed_macros = check_texts(header, snapshot, run)?;
    trial::check_pragmas(preprocessed)?;
    let examination = Examination::new(header, preprocessed, snapshot, &pushed_macros, run);
    if let Some(Err(why)) = examination.earlier_verdict(run) {
        return Err(Stop::Refused(why));
    }

    // The file of includes is embedded, so that the header depends on nothing of this build's.
    let embed = format!("-fmodules-embed-file={prefix}");
    let mut action = vec!["-emit-pch", "-fno-pch-timestamp", &embed];
    if header.instantiates() {
        action.push("-fpch-instantiate-templates");
    }
    let mut args = header.arguments(prefix, file, &action);
    if let Some(base) = base {
        pch::use_file(&mut args, base);
    }
    let start = run.runner.cost().cpu_seconds;
    run.step(header.program(), args)?;
    let seconds = run.runner.cost().cpu_seconds - start;
    // Each of its users would have to show the message.
    if !run.text.is_empty() {
        return Err(Stop::Refused(std::mem::take(&mut run.text)));
    }
    fs::remove_file(prefix).doing("remove", prefix)?;
    Ok(Notes {
        seconds,
        early_functions: examination.verdict(file, run)?,
    })
}

/// Checks each file that the preprocessor says it has entered.
fn check_files(header: &Header, prefix: &str, preprocessed: &str, run: &Run) -> Result<(), String> {
    let mut entered = BTreeSet::new();
    for marker in preprocessed
        .lines()
        .filter_map(|line| line.strip_prefix("# 1 \""))
    {
        entered.extend(marker.rsplit_once("\" 1").map(|(path, _)| path));
    }
    let files = &run.context.inputs.files;
    for path in entered {
        if path == prefix || path == "<built-in>" || path == "<command line>" {
            continue;
        }
        trial::check_spelling(path)?;
        if !header.is_named() && !listed::is_listed_file(files, &header.recipe.pipeline, path) {
            return Err(format!(
                "it reads {path}, which is not one of the examined headers"
            ));
        }
    }
    Ok(())
}

/// Checks what only the files' texts show, and returns the macros for the trial to pop.
fn check_texts(
    header: &Header,
    snapshot: &Snapshot,
    run: &Run,
) -> Result<BTreeSet<String>, String> {
    if let Some(why) = &snapshot.uncacheable {
        return Err(why.clone());
    }
    let inputs = &run.context.inputs;
    let pipeline = &header.recipe.pipeline;
    let mut pushed_macros = BTreeSet::new();
    let mut check = |name: &str, scan: &Scan| {
        pushed_macros.extend(scan.pushed_macros.iter().cloned());
        scan.unportable
            .map_or(Ok(()), |why| Err(format!("{name} {why}")))
    };
    for word in pipeline.steps[0]
        .texts()
        .chain(header.defines.iter().map(String::as_str))
    {
        check("a macro on the command line", &scan::scan(word.as_bytes()))?;
    }
    let files = inputs.scans(snapshot, &header.dir);
    for (path, scan) in &files {
        check(path, scan)?;
    }
    // Each user is checked for these instead.
    for name in macro_stack::abandoned(&files).into_keys() {
        pushed_macros.remove(name);
    }
    Ok(pushed_macros)
}

/// Has the preprocessor itself prove that the header never meets [`Header::unseen`]: a poisoned
/// name is an error, even one that `##` makes.
fn check_macros(header: &Header, run: &mut Run) -> Result<Produced, Failure> {
    let mut text = String::new();
    for name in &header.unseen {
        text += &format!("#ifdef {name}\n#error\n#endif\n#pragma GCC poison {name}\n");
    }
    let poison = run.files.write(&format!("poison-{PREFIX_FILE}"), text)?;
    let prefix = run.files.write(PREFIX_FILE, header.text())?;
    let nothing = run.files.path("none");
    let mut args = header.arguments(&prefix, &nothing, &["-Eonly"]);
    args.splice(1..1, ["-include".into(), poison]);
    run.observe(Scope::AfterLoading);
    let (output, text) = match run.step(header.program(), args) {
        Ok(()) => (Some(Vec::new()), String::new()),
        Err(Failure::Exit {
            cause: Cause::Rejected,
            ..
        }) => (None, "it meets a macro in which its users differ".into()),
        Err(failure) => return Err(failure),
    };
    let snapshot = run.dependencies(|path| header.recipe.has_file(path));
    Ok(Produced {
        output,
        text,
        snapshot,
        ..Produced::default()
    })
}
