//! Compiles one source for one target.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::precompile::PREFIX_FILE;
use super::run::{Cause, Failure, Produced, Run, depfile_options};
use crate::artifact::Artifact;
use crate::context::Context;
use crate::digest::{Digest, Key};
use crate::error::{Doing, Error};
use crate::inputs::{Dependencies, Snapshot, State, assembly, depfile, scan};
use crate::paths::{join, without_dot};
use crate::pch::{self, Header, macro_stack};
use crate::recipe::{Style, Unit};
use crate::{cuda, host};

/// A header that has passed its tests.
pub(crate) struct Precompiled {
    pub header: Arc<Header>,
    pub file: Arc<Artifact>,
    /// The result of checking it against the macros that it must not meet, if there are any.
    pub macro_check: Option<Arc<Artifact>>,
}

impl Precompiled {
    /// Why `unit`, whose files have just been looked at again, may have seen something else than a
    /// plain compile would. clang itself checks very little of this.
    pub fn mismatch(&self, unit: &Unit, produced: &Produced, context: &Context) -> Option<String> {
        for proof in [&self.file].into_iter().chain(&self.macro_check) {
            let change = proof.snapshot.dependencies.outdated(&context.inputs.files, &unit.dir);
            if change.is_some() {
                return change;
            }
        }
        if let Some(path) = self.shadow(unit, context) {
            return Some(format!("it was precompiled without the folder of {path}"));
        }
        if let Some(what) = self.forgotten_push(unit, produced, context) {
            return Some(format!("{what} that the header has pushed"));
        }
        // A pragma of the source's may have been meant to silence it, and cannot reach it there.
        let search = &unit.recipe.pipeline.search;
        let is_warned_of = |path: &&str| {
            let mut lines = produced.text.lines();
            search.is_system(path)
                && lines.any(|line| line.contains(*path) && line.contains("warning: "))
        };
        let mut files = self.file.snapshot.dependencies.read_paths();
        if let Some(path) = files.find(is_warned_of) {
            return Some(format!("there is a warning in {path}"));
        }
        let possible = context.preambles.headers(&context.inputs, unit);
        let suits = possible.get(self.header.includes.len()).is_some_and(|wanted| {
            wanted.key() == self.header.key() && wanted.unseen.is_subset(&self.header.unseen)
        });
        (!suits).then(|| format!("{} no longer starts with those includes", unit.source))
    }

    /// What `unit` may have popped from a stack that a precompiled header does not keep.
    fn forgotten_push(
        &self,
        unit: &Unit,
        produced: &Produced,
        context: &Context,
    ) -> Option<String> {
        if produced.text.contains("diagnostic pop could not pop") {
            return Some("it pops the warnings".into());
        }
        let own = context.inputs.scans(&self.file.snapshot, &unit.dir);
        let abandoned = macro_stack::abandoned(&own);
        if abandoned.is_empty() {
            return None;
        }
        let mut read = context.inputs.scans(&produced.snapshot, &unit.dir);
        read.push((&unit.source, context.inputs.scan(&unit.path()).unwrap_or_default()));
        read.extend(
            unit.words().map(|word| ("the command line", Arc::new(scan::scan(word.as_bytes())))),
        );
        abandoned.into_iter().find_map(|(name, pusher)| {
            let (path, _) = read
                .iter()
                .find(|(path, scan)| *path != pusher && macro_stack::may_pop(scan, name))?;
            Some(format!("{path} may pop a macro {name}"))
        })
    }

    /// A file that the header would have found, had it been given all the unit's folders.
    fn shadow(&self, unit: &Unit, context: &Context) -> Option<String> {
        let own = &self.header.search();
        let searched: BTreeSet<&str> = own.folders().collect();
        let mut others: BTreeSet<&str> = unit.recipe.pipeline.search.folders().collect();
        others.retain(|folder| !searched.contains(folder));
        if others.is_empty() {
            return None;
        }
        let headers = self.file.snapshot.dependencies.read_paths();
        let mut names = context.inputs.names_sought(&unit.dir, own, headers);
        names.extend(self.header.includes.iter().map(|include| include.name.clone()));
        names.retain(|name| !name.starts_with('/'));
        let (mut found, files) = (Dependencies::default(), &context.inputs.files);
        found.add_searches(files, &unit.dir, &others, &names);
        let is_file = |path: &&str| files.kind(&join(&unit.dir, path)) == State::File;
        found.paths().find(is_file).map(String::from)
    }
}

pub(super) fn key(unit: &Unit, context: &Context, inputs: &[Digest]) -> crate::Result<Digest> {
    let path = unit.path();
    let Some(content) = context.inputs.files.digest(&path) else {
        let cause = std::fs::metadata(&path).err().map(|error| error.to_string());
        let cause = cause.as_deref().unwrap_or("it is not a file that may be read");
        return Err(Error::Io(format!("cannot read the source {path}: {cause}")));
    };
    let dir = if unit.recipe.pipeline.records_folder { &*unit.dir } else { "" };
    // Whoever switches stages off must not get what they have made.
    let key = Key::new(if context.uses_stages { "compile" } else { "compile whole" });
    let roots = unit.roots();
    let recipe = if roots.is_empty() { unit.recipe.key } else { unit.recipe.key_without(&roots) };
    let key = key.with(recipe).with(dir).with(&*roots.hide(&unit.source)).with(content);
    Ok(key.with_all(&*unit.defines).with_all(unit.id.as_deref()).with_all(inputs).finish())
}

pub(crate) fn run(
    unit: &Unit,
    header: Option<&Precompiled>,
    run: &mut Run,
) -> Result<Produced, Failure> {
    let mut produced = match unit.recipe.pipeline.style {
        Style::Host => run_host(unit, run)?,
        Style::Replay | Style::Driver => run_steps(unit, header, run)?,
    };
    if let Some(error) = produced.output.as_deref().and_then(cuda::unresolved) {
        return Err(Failure::Exit { text: produced.text + &error, cause: Cause::Rejected });
    }
    produced.uncacheable = produced.uncacheable.or_else(|| uncacheable_define(unit));
    Ok(produced)
}

pub(crate) fn uncacheable_define(unit: &Unit) -> Option<String> {
    unit.defines.iter().find_map(|define| scan::uncacheable_macro(define))
}

/// A file for the output of each step.
pub(super) fn outputs(unit: &Unit, run: &mut Run) -> Vec<String> {
    run.files.numbered(unit.recipe.pipeline.steps.len(), "o")
}

/// The arguments of the step that reads the source.
pub(super) fn first_arguments(
    unit: &Unit,
    header: Option<&Precompiled>,
    inputs: &[String],
    outputs: &[String],
    depfile: Option<&str>,
) -> Vec<String> {
    let pipeline = &unit.recipe.pipeline;
    let mut args = pipeline.steps[0].arguments(&unit.substitutions(inputs, outputs));
    let options = depfile.into_iter().flat_map(depfile_options);
    for option in unit.id.as_deref().into_iter().chain(options) {
        args.extend((pipeline.style == Style::Driver).then(|| "-Xclang".into()));
        args.push(option.into());
    }
    if let Some(path) = header.and_then(|header| header.file.path()) {
        pch::use_file(&mut args, path);
    }
    args
}

fn run_steps(
    unit: &Unit,
    header: Option<&Precompiled>,
    run: &mut Run,
) -> Result<Produced, Failure> {
    let pipeline = &unit.recipe.pipeline;
    let outputs = outputs(unit, run);
    let (dir, source) = (&*unit.dir, &*unit.source);
    let with = unit.substitutions(run.inputs, &outputs);
    let only_assembles = match pipeline.style {
        Style::Driver => source.ends_with(".s"),
        _ => pipeline.steps[0].is_assembler(),
    };
    let depfile = (!only_assembles).then(|| run.files.path("d"));

    let args = first_arguments(unit, header, run.inputs, &outputs, depfile.as_deref());
    match pipeline.style {
        Style::Driver => run.driver(&pipeline.steps[0].program, args, &[])?,
        _ => run.step(&pipeline.steps[0].program, args)?,
    }

    hide_prefix_file(&mut run.text);
    let mut uncacheable = None;
    for (step, input) in pipeline.steps[1..].iter().zip(&outputs) {
        if step.is_assembler() {
            let text = std::fs::read(input).doing("read", input)?;
            if !assembly::directives(&text).is_empty() {
                uncacheable = Some(format!("{source} uses both the preprocessor and .include"));
            }
        }
        run.step(&step.program, step.arguments(&with))?;
    }
    let snapshot = match depfile {
        Some(depfile) => snapshot(unit, header, &depfile, run.context)?,
        None => run.context.inputs.of_assembly(dir, source, &pipeline.search),
    };
    Ok(Produced { uncacheable, ..run.produced(&outputs[outputs.len() - 1], snapshot)? })
}

/// A message in a precompiled header would name the file from which that was made, which is gone.
pub(super) fn hide_prefix_file(text: &mut String) {
    if text.contains(PREFIX_FILE) {
        let is_kept =
            |line: &&str| !(line.contains("included from ") && line.contains(PREFIX_FILE));
        *text = text.split_inclusive('\n').filter(is_kept).collect();
    }
}

fn run_host(unit: &Unit, run: &mut Run) -> Result<Produced, Failure> {
    let step = &unit.recipe.pipeline.steps[0];
    let [mut folder, depfile, output] = ["host", "d", "so"].map(|name| run.files.path(name));
    // gcov's files must outlast the build, so they go to the output folder, which a plan lacks.
    let uses_gcov = step.texts().any(host::keeps_files);
    let out = crate::paths::parent(run.context.scratch.folder()?);
    if uses_gcov && Path::new(out) != std::env::temp_dir() {
        folder = format!("{out}/.coverage/{}", run.label.module);
        // Old counts would not fit the new code.
        let _ = std::fs::remove_file(format!("{folder}/module.gcda"));
    }
    std::fs::create_dir_all(&folder).doing("create", &folder)?;
    let mut flags: Vec<OsString> = step.texts().map(Into::into).collect();
    flags.extend(unit.defines.iter().map(|define| format!("-D{define}").into()));
    let source = host::Source {
        flags: &flags,
        source: Path::new(&*unit.source),
        dir: Path::new(&*unit.dir),
        scratch: Path::new(&folder),
        depfile: Path::new(&depfile),
        output: Path::new(&output),
    };
    host::compile(&source, &mut |args: Vec<OsString>| {
        let args = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        run.driver(&step.program, args, &[])
    })?;
    let snapshot = snapshot(unit, None, &depfile, run.context)?;
    let uncacheable = uses_gcov.then(|| "gcov needs the files of this very compile".into());
    Ok(Produced { uncacheable, ..run.produced(&output, snapshot)? })
}

/// What a plain compile would have read, given this compile's depfile.
pub(super) fn snapshot(
    unit: &Unit,
    header: Option<&Precompiled>,
    depfile: &str,
    context: &Context,
) -> crate::Result<Arc<Snapshot>> {
    let mut listed = depfile::read(depfile)?;
    listed.names.retain(|name| name != without_dot(&unit.source));
    if let Some(Precompiled { file, .. }) = header {
        listed.names.retain(|name| !name.ends_with(PREFIX_FILE) && Some(&**name) != file.path());
        listed.names.extend(file.snapshot.dependencies.read_paths().map(String::from));
        listed.names.sort();
        listed.names.dedup();
    }
    Ok(context.inputs.of_headers(&unit.dir, &unit.source, &unit.recipe.pipeline.search, listed))
}
