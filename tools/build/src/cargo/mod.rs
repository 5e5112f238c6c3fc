//! A build under Cargo: tells it what to watch, and leaves a library to embed.

mod embed;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use hipkiln_object::Target;

use crate::library::{Library, code_name};
use crate::request::builder::Build;
use crate::request::module::{self, Module};
use crate::run::setup::{Mode, Setup};
use hipkiln_engine::base::atomic;
use hipkiln_engine::base::paths::{canonical, current_dir, join, parent};
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::Event;
use hipkiln_engine::executor::Executor;

/// x86-64 code reaches 2 GiB, and the rest of the program needs room too.
const EMBED_LIMIT: u64 = 1 << 30;

impl Build {
    /// Builds from a build script, for `hipkiln::include_library!(name)` or `include_bindings!(name)`.
    pub fn compile(&self, name: &str) -> Result<()> {
        compile(self, name)
    }
}

fn compile(build: &Build, name: &str) -> Result<()> {
    let out_dir = std::env::var_os("OUT_DIR")
        .map(PathBuf::from)
        .ok_or_else(|| {
            Error::Usage(
                "OUT_DIR is not set: `compile` is for build scripts, and `run` for other programs"
                    .into(),
            )
        })?;
    module::check_name(name).map_err(Error::Usage)?;
    let cache = out_dir.join(".hipkiln-cache");
    let mut setup = Setup::new(build, Mode::Script(cache.clone()));
    let (script, mut for_docs) = (
        Script {
            build,
            name,
            out_dir: &out_dir,
        },
        build.clone(),
    );
    let result = match setup.variables.get("DOCS_RS") {
        Some(_) => {
            for_docs.targets("host").keep_going(true).compile_commands = None;
            setup = Setup::new(&for_docs, Mode::Docs(cache));
            println!("cargo:rerun-if-env-changed=DOCS_RS");
            script.document(&setup)
        }
        None => script.build(&setup),
    };
    for variable in setup.variables.asked() {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    if let Err(Error::Interrupted(signal)) = result {
        hipkiln_jobs::die_of(signal);
    }
    result
}

struct Script<'a> {
    build: &'a Build,
    name: &'a str,
    out_dir: &'a Path,
}

impl Script<'_> {
    fn build(&self, setup: &Setup) -> Result<()> {
        let (out, show) = (self.out_dir.join(self.name), &mut show);
        let journal = &mut Journal::of_script(self.out_dir, self.name, show);
        let report = setup.build(&out, journal, |library, executor, request| {
            watch(library, executor, &request.read, self.out_dir)?;
            let modules = &request.modules;
            // The probes were built too, but are no part of the library.
            let own: HashSet<&str> = modules.iter().map(|module| &*module.name).collect();
            let (built, probes): (Vec<_>, Vec<_>) = library
                .results
                .built()
                .partition(|(module, _)| own.contains(module));
            let part = |(module, target): (&str, _)| embed::Part {
                module: module.into(),
                target,
                path: self.code(module, target),
            };
            self.embed(&built.into_iter().map(part).collect::<Vec<_>>())?;
            self.write_bindings(modules, &probes)
        });
        report.map(drop)
    }

    /// On docs.rs the library is empty, but the crate needs its bindings to compile.
    fn document(&self, setup: &Setup) -> Result<()> {
        self.embed(&[])?;
        if !self.build.bindings {
            return self.write_bindings(&[], &[]);
        }
        let result = setup.with_library(
            &self.out_dir.join(self.name),
            &mut show,
            |library, executor, request| {
                match library.work(executor) {
                    Err(Error::Failed(why)) => warn(&format!(
                        "hipkiln: docs.rs compiles only for `host`, so some modules have no typed \
                         functions: {why}"
                    )),
                    other => other?,
                }
                watch(library, executor, &request.read, self.out_dir)?;
                let probes: Vec<_> = library.results.built().collect();
                self.write_bindings(&request.modules, &probes)
            },
        );
        result.map(drop)
    }

    fn code(&self, module: &str, target: Target) -> PathBuf {
        self.out_dir.join(self.name).join(code_name(module, target))
    }

    fn embed(&self, parts: &[embed::Part]) -> Result<()> {
        let limit = self.build.embed_limit.unwrap_or(EMBED_LIMIT);
        let warnings = embed::write(self.out_dir, self.name, parts, limit);
        warnings
            .doing("write the library to", self.out_dir)?
            .iter()
            .for_each(|text| warn(text));
        Ok(())
    }

    /// Without bindings this writes an error for rustc, so that those of an earlier build go.
    #[cfg_attr(not(feature = "bindings"), allow(unused_variables))]
    fn write_bindings(&self, modules: &[Module], probes: &[(&str, Target)]) -> Result<()> {
        let text: String = match self.build.bindings {
            #[cfg(feature = "bindings")]
            true => {
                let files = probes
                    .iter()
                    .map(|&(name, target)| (name, self.code(name, target)));
                crate::bindings::text(modules, &files.collect(), &self.build.without_binding)?
            }
            _ => "compile_error!(\"the build script must call `bindings(true)`\");\n".into(),
        };
        atomic::replace(
            &self.out_dir.join(format!("{}.hipkiln.rs", self.name)),
            text.as_bytes(),
        )
    }
}

fn warn(text: &str) {
    text.lines()
        .for_each(|line| println!("cargo:warning={line}"));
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
        _ => {}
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
    let cache = executor
        .context
        .state
        .0
        .as_ref()
        .map(|cache| cache.folder());
    let written: Vec<PathBuf> = [out_dir]
        .into_iter()
        .chain(cache)
        .filter_map(real)
        .collect();
    let mut paths: BTreeSet<String> = executor.context.inputs.files.read().into_iter().collect();
    let own = paths
        .iter()
        .filter(|path| Path::new(path).starts_with(&cwd));
    let mut folders: BTreeSet<String> = own.map(|path| parent(path).to_owned()).collect();
    for (dir, recipe) in library.recipes() {
        for folder in recipe
            .pipeline
            .search
            .folders()
            .map(|folder| join(dir, folder))
        {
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
        let Some(real) = real(path.as_ref()) else {
            continue;
        };
        if !written
            .iter()
            .any(|written| written.starts_with(&real) || real.starts_with(written))
            && !path.contains('\n')
        {
            println!("cargo:rerun-if-changed={path}");
        }
    }
    if executor.any_uncacheable {
        println!(
            "cargo:rerun-if-changed={}",
            out_dir.join("never-written").display()
        );
    }
    Ok(())
}
