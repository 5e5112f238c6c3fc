//! Compiles one source for one target.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::early_functions;
use super::precompile::PREFIX_FILE;
use super::precompiled::Precompiled;
use super::run::{Cause, Failure, Produced, Run, depfile_options};
use crate::base::digest::{Digest, Key};
use crate::base::paths::without_dot;
use crate::clang::recipe::{Style, Unit};
use crate::clang::{cuda, pch};
use crate::context::Context;
use crate::error::{Doing, Error};
use crate::host;
use crate::inputs::{Snapshot, assembly, depfile, scan};

pub(super) fn key(unit: &Unit, context: &Context, inputs: &[Digest]) -> crate::Result<Digest> {
    let path = unit.path();
    let Some(content) = context.inputs.files.digest(&path) else {
        let cause = std::fs::metadata(&path)
            .err()
            .map(|error| error.to_string());
        let cause = cause
            .as_deref()
            .unwrap_or("it is not a file that may be read");
        return Err(Error::Io(format!("cannot read the source {path}: {cause}")));
    };
    let dir = if unit.recipe.pipeline.records_folder {
        &*unit.dir
    } else {
        ""
    };
    // Whoever switches stages off must not get what they have made.
    let key = Key::new(if context.uses_stages {
        "compile"
    } else {
        "compile whole"
    });
    let roots = unit.roots();
    let recipe = if roots.is_empty() {
        unit.recipe.key
    } else {
        unit.recipe.key_without(&roots)
    };
    let key = key
        .with(recipe)
        .with(dir)
        .with(&*roots.hide(&unit.source))
        .with(content);
    // Only a build that names a header takes the risk of precompiling it.
    let key = key.with_all(&context.preambles.named);
    Ok(key
        .with_all(&*unit.defines)
        .with_all(unit.id.as_deref())
        .with_all(inputs)
        .finish())
}

pub fn run(unit: &Unit, header: Option<&Precompiled>, run: &mut Run) -> Result<Produced, Failure> {
    let mut produced = match unit.recipe.pipeline.style {
        Style::Host => run_host(unit, run)?,
        Style::Replay | Style::Driver => run_steps(unit, header, run)?,
    };
    if let Some(error) = produced.output.as_deref().and_then(cuda::unresolved) {
        return Err(Failure::Exit {
            text: produced.text + &error,
            cause: Cause::Rejected,
        });
    }
    produced.uncacheable = produced.uncacheable.or_else(|| uncacheable_define(unit));
    Ok(produced)
}

pub fn uncacheable_define(unit: &Unit) -> Option<String> {
    unit.defines
        .iter()
        .find_map(|define| scan::uncacheable_macro(define))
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

    let mut args = first_arguments(unit, header, run.inputs, &outputs, depfile.as_deref());
    if !only_assembles {
        args.extend(run.clock_options(unit));
    }
    if let Some(header) = header {
        args.extend(early_functions::watch_for(&header.early_functions()));
    }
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
        None => run
            .context
            .inputs
            .of_assembly(dir, source, &pipeline.search),
    };
    Ok(Produced {
        uncacheable,
        ..run.produced(&outputs[outputs.len() - 1], snapshot)?
    })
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
    let out = crate::base::paths::parent(run.context.scratch.folder()?);
    if uses_gcov && Path::new(out) != std::env::temp_dir() {
        folder = format!("{out}/.coverage/{}", run.label.module);
        // Old counts would not fit the new code.
        let _ = std::fs::remove_file(format!("{folder}/module.gcda"));
    }
    std::fs::create_dir_all(&folder).doing("create", &folder)?;
    let mut flags: Vec<OsString> = step.texts().map(Into::into).collect();
    flags.extend(
        unit.defines
            .iter()
            .map(|define| format!("-D{define}").into()),
    );
    flags.extend(run.clock_options(unit).into_iter().map(OsString::from));
    let source = host::Source {
        flags: &flags,
        source: Path::new(&*unit.source),
        dir: Path::new(&*unit.dir),
        scratch: Path::new(&folder),
        depfile: Path::new(&depfile),
        output: Path::new(&output),
    };
    host::compile(&source, &mut |args: Vec<OsString>| {
        let args = args
            .iter()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        run.driver(&step.program, args, &[])
    })?;
    let snapshot = snapshot(unit, None, &depfile, run.context)?;
    let uncacheable = uses_gcov.then(|| "gcov needs the files of this very compile".into());
    Ok(Produced {
        uncacheable,
        ..run.produced(&output, snapshot)?
    })
}

/// What a plain compile would have read, given this compile's depfile.
pub(super) fn snapshot(
    unit: &Unit,
    header: Option<&Precompiled>,
    depfile: &str,
    context: &Context,
) -> crate::Result<Arc<Snapshot>> {
    let mut listed = depfile::read(depfile)?;
    listed
        .names
        .retain(|name| name != without_dot(&unit.source));
    if let Some(Precompiled { file, base, .. }) = header {
        let ours = [file.path(), base.path()];
        listed
            .names
            .retain(|name| !name.ends_with(PREFIX_FILE) && !ours.contains(&Some(name)));
        listed
            .names
            .extend(file.snapshot.dependencies.read_paths().map(String::from));
        listed.names.sort();
        listed.names.dedup();
    }
    Ok(context.inputs.of_headers(
        &unit.dir,
        &unit.source,
        &unit.recipe.pipeline.search,
        listed,
    ))
}
