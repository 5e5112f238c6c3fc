//! The commands of a compile job for the target `host`.

use std::fs;
use std::path::Path;

use hipkiln_engine::actions::compile::Compilation;
use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Doing, Error};
use hipkiln_engine::graph::{Cause, Failure, Produced, Run};

use super::flags::is_for_gcov;
use super::headers::PORTABLE;
use super::signatures::{SIGNATURES, empty_functions};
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
    let mut result = passes::compile(&source, compiler);
    let is_translated = is_rejected(&result);
    let mut translated = |prepare: fn(&[u8]) -> Vec<u8>| {
        passes::compile(&source, &mut |args| {
            translate::run(args, &source, prepare, compiler)
        })
    };
    if is_translated {
        result = translated(<[u8]>::to_vec);
    }
    if is_rejected(&result) && flags.iter().any(|flag| flag == SIGNATURES) {
        result = translated(empty_functions);
    }
    result?;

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

fn is_rejected(result: &Result<(), Failure>) -> bool {
    matches!(result, Err(Failure::Exit { cause, .. }) if *cause == Cause::Rejected)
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
