//! Compiles a build script's library.

use std::collections::HashSet;
use std::path::PathBuf;

use hipkiln_engine::base::atomic;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::Event;

use super::embed::{self, Part};
use super::script::{Script, warn};
use super::{inputs, prebuild, watch};
use crate::library::{Library, code_name};
use crate::request::module::{self, Module};
use crate::run::{Mode, Setup};

/// x86-64 code reaches 2 GiB, and the rest of the program needs room too.
const EMBED_LIMIT: u64 = 1 << 30;

impl Script<'_> {
    /// `last_resort` has the targets for when nothing else names any.
    pub(super) fn compile(&self, last_resort: Option<TargetList>) -> Result<()> {
        module::check_name(self.name)?;
        if self.build.bindings && !cfg!(feature = "bindings") {
            return Err(Error::Toolchain(
                "writing bindings needs the feature `bindings` of hipkiln-build".into(),
            ));
        }
        let result = if self.is_on_docs_rs() {
            self.run_on_docs_rs()
        } else {
            self.run(last_resort)
        };
        if let Err(Error::Interrupted(signal)) = result {
            hipkiln_jobs::die_of(signal);
        }
        result
    }

    fn run(&self, last_resort: Option<TargetList>) -> Result<()> {
        let default_cache = self.default_cache();
        let mut setup = Setup::new(self.build, Mode::Script { default_cache })?;
        let prebuilt = self.folder_to_prebuild()?;
        setup.last_resort = last_resort;
        setup.keeps_inputs = prebuilt.is_some();
        let mut show = show;
        let mut journal = Journal::of_script(&self.out_dir, self.name, &mut show);
        let result = setup.build(&self.out(), &mut journal, |library, executor, request| {
            inputs::watch(self, library, executor, request);
            // The probes were built too, but are no part of the library.
            let own: HashSet<&str> = request.modules.iter().map(|it| &*it.name).collect();
            let (parts, probes): (Vec<Part>, Vec<Part>) = self
                .parts(library)
                .into_iter()
                .partition(|part| own.contains(part.module));
            self.embed(&parts, &request.modules)?;
            self.write_bindings(&request.modules, &probes)?;
            match prebuilt {
                Some(folder) => prebuild::write(self, folder, library, executor, request),
                None => Ok(()),
            }
        });
        watch::variables(&setup.variables);
        result?;
        Ok(())
    }

    /// On docs.rs the library is empty, but the crate needs its bindings to compile.
    fn run_on_docs_rs(&self) -> Result<()> {
        self.embed(&[], &[])?;
        if !self.build.bindings {
            return self.write_bindings(&[], &[]);
        }
        let mut build = self.build.clone();
        build.targets("host");
        build.compile_commands = None;
        let default_cache = self.default_cache();
        let setup = Setup::new(&build, Mode::Docs { default_cache })?;
        let result = setup.with_library(&self.out(), &mut show, |library, executor, request| {
            library.work(executor)?;
            inputs::watch(self, library, executor, request);
            self.write_bindings(&request.modules, &self.parts(library))
        });
        watch::variables(&setup.variables);
        result?;
        Ok(())
    }

    fn default_cache(&self) -> PathBuf {
        self.out_dir.join(".hipkiln-cache")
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

    fn embed(&self, parts: &[Part], modules: &[Module]) -> Result<()> {
        let limit = self.build.embed_limit.unwrap_or(EMBED_LIMIT);
        let warning = embed::write(&self.out_dir, self.name, parts, modules, limit)
            .doing("write the library to", &self.out_dir)?;
        if let Some(warning) = warning {
            warn(&warning);
        }
        Ok(())
    }

    fn write_bindings(&self, modules: &[Module], probes: &[Part]) -> Result<()> {
        let text = self.bindings_text(modules, probes)?;
        atomic::replace(&self.out_dir.join(self.bindings_file()), text.as_bytes())
    }

    /// Without bindings this is an error for rustc, so that those of an earlier build go.
    #[cfg_attr(not(feature = "bindings"), allow(unused_variables))]
    fn bindings_text(&self, modules: &[Module], probes: &[Part]) -> Result<String> {
        #[cfg(feature = "bindings")]
        if self.build.bindings {
            let files: Vec<_> = probes.iter().map(|it| (it.module, &*it.path)).collect();
            let note = &mut |note: String| show(Event::Note(&note));
            return crate::bindings::text(modules, &files, &self.build.without_binding, note);
        }
        Ok("compile_error!(\"the build script must call `bindings(true)`\");\n".into())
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
