//! The commands of a compile job for the target `host`.

use std::ffi::OsString;
use std::path::Path;

use hipkiln_engine::actions::compile::Compilation;
use hipkiln_engine::base::paths;
use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::{Failure, Produced, Run};

pub fn run(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let unit = compilation.unit;
    let step = &unit.recipe.pipeline.steps[0];
    let [mut folder, depfile, output] = ["host", "d", "so"].map(|name| run.files.path(name));
    // gcov's files must outlast the build, so they go to the output folder, which a plan lacks.
    let uses_gcov = step.texts().any(super::keeps_files);
    let out = paths::parent(run.context.scratch.folder()?);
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
    flags.extend(compilation.clock_options().into_iter().map(OsString::from));
    let source = super::Source {
        flags: &flags,
        source: Path::new(&*unit.source),
        dir: Path::new(&*unit.dir),
        scratch: Path::new(&folder),
        depfile: Path::new(&depfile),
        output: Path::new(&output),
    };
    super::compile(&source, &mut |args: Vec<OsString>| {
        let args = args
            .iter()
            .map(|arg| arg.to_string_lossy().into_owned())
            .collect();
        run.driver(&step.program, args, &[])
    })?;
    let uncacheable = uses_gcov.then(|| "gcov needs the files of this very compile".into());
    Ok(Produced {
        uncacheable,
        ..run.produced(&output)?
    })
}
