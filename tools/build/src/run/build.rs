//! The steps of a build, from reading the request to saving the report.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::paths;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::report::Report;
use hipkiln_engine::executor::Executor;

use super::setup::{Mode, Setup};
#[cfg(feature = "bindings")]
use crate::bindings::probe;
use crate::library::{FolderLock, Library, Outputs, Targets};
use crate::request::module::Module;
use crate::request::{Request, instantiate};

impl Setup<'_> {
    /// Builds, calls `then` if that has worked, and reports in either case.
    pub fn build(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        then: impl FnOnce(&Library, &Executor, &Request) -> Result<()>,
    ) -> Result<Report> {
        let progress = &mut Journal::named(progress);
        let (outcome, report) =
            self.with_library(out, progress, |library, executor, request| {
                // A failure is passed on as a value, so that the build still has its report.
                let outcome = library.work(executor);
                Ok(outcome.and_then(|()| then(library, executor, request)))
            })?;
        progress.event(Event::Done(&report));
        let saved = self.save_report(&report);
        outcome?;
        saved?;
        Ok(report)
    }

    /// Calls `body` with a library whose first jobs have been planned.
    pub fn with_library<T>(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Library, &mut Executor, &Request) -> Result<T>,
    ) -> Result<(T, Report)> {
        let request = self.request(progress)?;
        let Some(first_module) = request.modules.first() else {
            return Err(Error::Usage(
                "there is nothing to build; name a source or a manifest".into(),
            ));
        };
        let list = self.list_to_build(&request, progress)?;
        // A misspelt target is refused before the output folder is made.
        list.names_amd()?;
        let toolchain = self.toolchain_for(&list);
        let out = paths::text(&std::path::absolute(out).doing("find", out)?)?;
        let dry_run = self.mode == Mode::Plan;
        let _lock = if dry_run {
            None
        } else {
            Some(lock(&out, progress)?)
        };

        self.with_executor(&out, &first_module.settings.dir, progress, |executor| {
            let context = executor.context;
            let targets = self.targets_to_build(executor, &list, &toolchain, &request.modules)?;
            let modules = self.modules_to_compile(context, &request.modules, &targets)?;
            let outputs = Outputs::new(context, &out, dry_run);
            let keep_going = self.build.keep_going;
            let mut library = Library::start(
                executor, &modules, &targets, &toolchain, outputs, keep_going,
            )?;
            if self.keeps_inputs {
                library.finished = Some(Vec::new());
            }
            // This comes first, as an editor is needed most for a source that does not compile.
            if let Some(path) = &self.build.compile_commands {
                if !dry_run {
                    library.write_compile_commands(context, &request.modules, path)?;
                }
            }
            let result = body(&mut library, executor, &request);
            library.save(context);
            result
        })
    }

    /// The user's modules with their templates instantiated, and then the probes for bindings.
    #[cfg_attr(not(feature = "bindings"), allow(unused_variables))]
    fn modules_to_compile<'m>(
        &self,
        context: &Context,
        written: &'m [Module],
        targets: &Targets,
    ) -> Result<Cow<'m, [Module]>> {
        let mut modules = Cow::Borrowed(written);
        if !self.build.instances.is_empty() {
            instantiate::apply(&self.build.instances, modules.to_mut(), &self.cwd, context)?;
        }
        #[cfg(feature = "bindings")]
        match self.mode {
            Mode::Docs { .. } => modules = probe::of_all(context, written, &modules, None)?.into(),
            Mode::Script { .. } if self.build.bindings => {
                let probes = probe::of_all(context, written, &modules, Some(targets))?;
                modules.to_mut().extend(probes);
                crate::request::module::check_unique(&modules)?;
            }
            _ => {}
        }
        Ok(modules)
    }

    fn save_report(&self, report: &Report) -> Result<()> {
        let by_variable = self.variables.get("HIPKILN_REPORT").map(PathBuf::from);
        match self.build.report.clone().or(by_variable) {
            Some(path) => report.save(path),
            None => Ok(()),
        }
    }
}

fn lock(out: &str, progress: &mut dyn Progress) -> Result<FolderLock> {
    FolderLock::acquire(out, || {
        let note = format!("waiting for another build into {out}");
        progress.event(Event::Note(&note));
    })
}
