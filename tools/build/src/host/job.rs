//! The commands of a compile job for the target `host`.

use std::fs;
use std::path::Path;

use hipkiln_engine::actions::compile::Compilation;
use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Doing, Error};
use hipkiln_engine::graph::{Cause, Failure, Produced, Run};

use super::flags::is_for_gcov;
use super::headers::PORTABLE;
use super::source::Source;
use super::{passes, translate};

pub fn run(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let context = run.context;
    let unit = compilation.unit;
    let step = &unit.recipe.pipeline.steps[0];
    let uses_gcov = step.texts().any(is_for_gcov);

    let mut flags: Vec<String> = step.texts().map(String::from).collect();
    for define in unit.defines.iter() {
        flags.push(format!("-D{define}"));
    }
    flags.extend(compilation.clock_options());
    let source = Source {
        dir: &unit.dir,
        path: &unit.source,
        flags: &flags,
        // The planner has unpacked them already, and the same text always gives the same folder.
        include: &context.state.unpack(PORTABLE, &context.scratch)?,
        scratch: &create_folder(run, uses_gcov)?,
        output: &run.files.path("so"),
    };
    let compiler = &mut |args| run.driver(&step.program, args, &[]);
    // Most sources are plain C++, and should not pay for being translated.
    let is_translated = match passes::compile(&source, compiler) {
        Ok(()) => false,
        Err(Failure::Exit {
            cause: Cause::Rejected,
            ..
        }) => true,
        Err(failure) => return Err(failure),
    };
    if is_translated {
        passes::compile(&source, &mut |args| translate::run(args, &source, compiler))?;
    }

    let mut produced = run.produced(source.output)?;
    if is_translated && run.obstacle_to_observing().is_some() {
        // Its key would come from preprocessing it with other macros.
        produced.uncacheable = Some("it has host code, and cannot be observed here".into());
    }
    if uses_gcov {
        produced.uncacheable = Some("gcov needs the files of this very compile".into());
    }
    Ok(produced)
}

/// Makes the folder for the files between the passes.
fn create_folder(run: &mut Run, uses_gcov: bool) -> Result<String, Error> {
    let mut folder = run.files.path("host");
    // gcov's files must outlast the build, so they go to the output folder, which a plan lacks.
    let out = paths::parent(run.context.scratch.folder()?);
    if uses_gcov && Path::new(out) != std::env::temp_dir() {
        folder = format!("{out}/.coverage/{}", run.label.module);
        // Old counts would not fit the new code.
        let _ = fs::remove_file(format!("{folder}/module.gcda"));
    }
    fs::create_dir_all(&folder).doing("create", &folder)?;
    Ok(folder)
}
