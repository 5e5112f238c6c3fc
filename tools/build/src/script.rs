//! A build under Cargo: tells it what to watch, and leaves a library to embed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::builder::Build;
use crate::error::{Doing, Error, Result};
use crate::executor::Executor;
use crate::journal::Journal;
use crate::library::{Library, code_name};
use crate::paths::{canonical, current_dir, join, parent};
use crate::progress::Event;
use crate::setup::{Mode, Setup};
use crate::{embed, module};

/// x86-64 code reaches 2 GiB, and the rest of the program needs room too.
const EMBED_LIMIT: u64 = 1 << 30;

impl Build {
    /// Builds from a build script, for `hipkiln::include_library!(name)`.
    pub fn compile(&self, name: &str) -> Result<()> {
        compile(self, name)
    }
}

fn compile(build: &Build, name: &str) -> Result<()> {
    let out_dir = std::env::var_os("OUT_DIR").map(PathBuf::from).ok_or_else(|| {
        Error::Usage(
            "OUT_DIR is not set: `compile` is for build scripts, and `run` for other programs"
                .into(),
        )
    })?;
    module::check_name(name).map_err(Error::Usage)?;
    let setup = Setup::new(build, Mode::Script(out_dir.join(".hipkiln-cache")));
    let embed = |parts: &[embed::Part]| {
        let warnings =
            embed::write(&out_dir, name, parts, build.embed_limit.unwrap_or(EMBED_LIMIT));
        warnings
            .doing("write the library to", &out_dir)
            .map(|all| all.iter().for_each(|text| warn(text)))
    };
    let out = out_dir.join(name);
    let result = match setup.variables.get("DOCS_RS") {
        Some(_) => embed(&[]),
        None => setup
            .build(
                &out,
                &mut Journal::of_script(&out_dir, name, &mut show),
                |library, executor, request| {
                    watch(library, executor, &request.read, &out_dir)?;
                    let part = |(module, target): (&str, _)| embed::Part {
                        module: module.into(),
                        target,
                        path: out.join(code_name(module, target)),
                    };
                    embed(&library.results.built().map(part).collect::<Vec<_>>())
                },
            )
            .map(drop),
    };
    for variable in setup.variables.asked() {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    if let Err(Error::Interrupted(signal)) = result {
        hipkiln_jobs::die_of(signal);
    }
    result
}

fn warn(text: &str) {
    text.lines().for_each(|line| println!("cargo:warning={line}"));
}

/// Cargo shows stderr when the script fails, and under `-vv`.
fn show(event: Event) {
    match event {
        Event::Note(note) => warn(&format!("hipkiln: {note}")),
        Event::Message(message) if message.failed => eprintln!("{message}"),
        Event::Message(message) => warn(&message.to_string()),
        Event::Finished(job, status) => eprintln!(
            "[{}/{}] {} {} {}",
            status.done, status.total, job.kind, job.module, job.target
        ),
        Event::Done(report) => eprintln!("hipkiln: {report}"),
        Event::Started(..) | Event::Counted(_) | Event::Dropped(_) | Event::NoteForRun(_) => {}
    }
}

/// Declares every file that was read, and every folder in which a new header would matter.
fn watch(
    library: &Library,
    executor: &Executor,
    settings: &[String],
    out_dir: &Path,
) -> Result<()> {
    let cwd = current_dir()?;
    let real = |path: &Path| canonical(&path.to_string_lossy()).map(PathBuf::from);
    let cache = executor.context.state.0.as_ref().map(|cache| cache.folder());
    let written: Vec<PathBuf> = [out_dir].into_iter().chain(cache).filter_map(real).collect();
    let mut paths: BTreeSet<String> = executor.context.inputs.files.read().into_iter().collect();
    let own = paths.iter().filter(|path| Path::new(path).starts_with(&cwd));
    let mut folders: BTreeSet<String> = own.map(|path| parent(path).to_owned()).collect();
    for (dir, recipe) in library.recipes() {
        for folder in recipe.pipeline.search.folders().map(|folder| join(dir, folder)) {
            // A folder of the package that is missing today shows up as a change in its parent.
            let above = Path::new(&folder)
                .ancestors()
                .take_while(|above| above.starts_with(&cwd))
                .find(|above| above.exists());
            folders.insert(above.map_or(folder.clone(), |above| above.to_string_lossy().into()));
        }
    }
    paths.extend(folders.into_iter().chain(settings.iter().cloned()));
    for path in paths {
        // Cargo would rerun the script every time for a missing path, or for one that it writes to.
        let Some(real) = real(path.as_ref()) else { continue };
        if !written.iter().any(|written| written.starts_with(&real) || real.starts_with(written))
            && !path.contains('\n')
        {
            println!("cargo:rerun-if-changed={path}");
        }
    }
    if executor.any_uncacheable {
        println!("cargo:rerun-if-changed={}", out_dir.join("never-written").display());
    }
    Ok(())
}
