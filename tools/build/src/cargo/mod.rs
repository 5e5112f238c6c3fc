//! A build under Cargo: tells it what to watch, and leaves a library to embed.

mod embed;
mod watch;

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::atomic;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::Event;

use self::embed::Part;
use crate::library::{Library, code_name};
use crate::request::Build;
use crate::request::module::{self, Module};
use crate::run::{Mode, Setup};

/// x86-64 code reaches 2 GiB, and the rest of the program needs room too.
const EMBED_LIMIT: u64 = 1 << 30;

impl Build {
    /// Builds from a build script, for `hipkiln::include_library!(name)` or
    /// `include_bindings!(name)`.
    pub fn compile(&self, name: &str) -> Result<()> {
        let Some(out_dir) = env::var_os("OUT_DIR") else {
            return Err(Error::Usage(
                "OUT_DIR is not set: `compile` is for build scripts, and `run` for other programs"
                    .into(),
            ));
        };
        module::check_name(name)?;
        let script = Script {
            build: self,
            name,
            out_dir: Path::new(&out_dir),
        };
        println!("cargo:rerun-if-env-changed=DOCS_RS");
        let result = if env::var_os("DOCS_RS").is_some_and(|value| !value.is_empty()) {
            script.run_on_docs_rs()
        } else {
            script.run()
        };
        if let Err(Error::Interrupted(signal)) = result {
            hipkiln_jobs::die_of(signal);
        }
        result
    }
}

/// One call of [`Build::compile`].
struct Script<'a> {
    build: &'a Build,
    /// The library's name.
    name: &'a str,
    out_dir: &'a Path,
}

impl Script<'_> {
    fn run(&self) -> Result<()> {
        let default_cache = self.default_cache();
        let setup = Setup::new(self.build, Mode::Script { default_cache })?;
        let mut show = show;
        let mut journal = Journal::of_script(self.out_dir, self.name, &mut show);
        let result = setup.build(&self.out(), &mut journal, |library, executor, request| {
            watch::files(library, executor, request, &setup.cwd, self.out_dir);
            // The probes were built too, but are no part of the library.
            let own: HashSet<&str> = request.modules.iter().map(|it| &*it.name).collect();
            let (parts, probes): (Vec<Part>, Vec<Part>) = self
                .parts(library)
                .into_iter()
                .partition(|part| own.contains(part.module));
            self.embed(&parts)?;
            self.write_bindings(&request.modules, &probes)
        });
        watch::variables(&setup.variables);
        result?;
        Ok(())
    }

    /// On docs.rs the library is empty, but the crate needs its bindings to compile.
    fn run_on_docs_rs(&self) -> Result<()> {
        self.embed(&[])?;
        if !self.build.bindings {
            return self.write_bindings(&[], &[]);
        }
        let mut build = self.build.clone();
        build.targets("host").keep_going(true);
        build.compile_commands = None;
        let default_cache = self.default_cache();
        let setup = Setup::new(&build, Mode::Docs { default_cache })?;
        let result = setup.with_library(&self.out(), &mut show, |library, executor, request| {
            match library.work(executor) {
                Err(Error::Failed(why)) => warn(&format!(
                    "hipkiln: docs.rs compiles only for `host`, so some modules have no typed \
                     functions: {why}"
                )),
                other => other?,
            }
            watch::files(library, executor, request, &setup.cwd, self.out_dir);
            self.write_bindings(&request.modules, &self.parts(library))
        });
        watch::variables(&setup.variables);
        result?;
        Ok(())
    }

    fn default_cache(&self) -> PathBuf {
        self.out_dir.join(".hipkiln-cache")
    }

    /// The library's output folder.
    fn out(&self) -> PathBuf {
        self.out_dir.join(self.name)
    }

    /// Every code object that was made.
    fn parts<'l>(&self, library: &'l Library) -> Vec<Part<'l>> {
        let out = self.out();
        let mut parts = Vec::new();
        for (module, target) in library.built() {
            parts.push(Part {
                module,
                target,
                path: out.join(code_name(module, target)),
            });
        }
        parts
    }

    fn embed(&self, parts: &[Part]) -> Result<()> {
        let limit = self.build.embed_limit.unwrap_or(EMBED_LIMIT);
        let warning = embed::write(self.out_dir, self.name, parts, limit)
            .doing("write the library to", self.out_dir)?;
        if let Some(warning) = warning {
            warn(&warning);
        }
        Ok(())
    }

    fn write_bindings(&self, modules: &[Module], probes: &[Part]) -> Result<()> {
        let path = self.out_dir.join(format!("{}.hipkiln.rs", self.name));
        atomic::replace(&path, self.bindings_text(modules, probes)?.as_bytes())
    }

    /// Without bindings this is an error for rustc, so that those of an earlier build go.
    #[cfg_attr(not(feature = "bindings"), allow(unused_variables))]
    fn bindings_text(&self, modules: &[Module], probes: &[Part]) -> Result<String> {
        #[cfg(feature = "bindings")]
        if self.build.bindings {
            let files = probes.iter().map(|probe| (probe.module, &*probe.path));
            return crate::bindings::text(modules, &files.collect(), &self.build.without_binding);
        }
        Ok("compile_error!(\"the build script must call `bindings(true)`\");\n".into())
    }
}

fn warn(text: &str) {
    for line in text.lines() {
        println!("cargo:warning={line}");
    }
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
