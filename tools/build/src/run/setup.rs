//! Turns a [`Build`] and the environment into an executor with a library's jobs.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_jobs::Pool;
use hipkiln_object::Target;

use crate::library::{Claim, Library, Outputs, Targets, remembered_inputs};
use crate::request::Request;
use crate::request::builder::Build;
use crate::request::instantiate;
use crate::request::module::Module;
use crate::run::forecast::{self, Forecast};
use hipkiln_engine::actions::CompileShortcuts;
use hipkiln_engine::actions::{Probe, Query};
use hipkiln_engine::base::paths::{self, current_dir};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::targets::{self, Support, TargetList};
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::report::Report;
use hipkiln_engine::events::reporter::Start;
use hipkiln_engine::executor::{self, Executor, Options};
use hipkiln_engine::store::cache::{Cache, LocalState};
use hipkiln_engine::store::sampler::Sampler;

impl Build {
    /// Builds into `out`, outside Cargo: `MODULE/TARGET.co`, and the bundle `MODULE.hipfb`.
    pub fn run(&self, out: impl AsRef<Path>, progress: &mut dyn Progress) -> Result<Report> {
        Setup::new(self, Mode::Build).build(out.as_ref(), progress, |_, _, _| Ok(()))
    }

    /// Says what [`Build::run`] would do, and leaves `out` alone.
    ///
    /// With `sample`, a few of the jobs that have never been measured are run first.
    pub fn plan(
        &self,
        out: impl AsRef<Path>,
        sample: bool,
        progress: &mut dyn Progress,
    ) -> Result<Forecast> {
        let setup = Setup::new(self, Mode::Plan);
        let (forecast, _) =
            setup.with_library(out.as_ref(), progress, |library, executor, _| {
                forecast::forecast(library, executor, sample)
            })?;
        Ok(forecast)
    }

    /// The canonical list of targets, checked against the toolchain if there is one.
    pub fn target_list(&self, progress: &mut dyn Progress) -> Result<Vec<Target>> {
        let setup = Setup::new(self, Mode::Plan);
        let list = setup
            .request(progress)?
            .list
            .ok_or_else(targets::none_named)?;
        let toolchain = Toolchain::find(&setup.variables, &current_dir()?);
        if let (true, Err(error)) = (list.names_amd()?, &toolchain.clang) {
            progress.event(Event::Note(&format!(
                "not checked against a compiler: {error}"
            )));
        }
        setup.target_list(&list, toolchain, progress)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Mode {
    Build,
    /// Writes to the cache only.
    Plan,
    /// A build script, with the cache to use when none is named.
    Script(PathBuf),
    /// The same on docs.rs, where only the probes for bindings are compiled.
    Docs(PathBuf),
}

pub(crate) struct Setup<'a> {
    build: &'a Build,
    mode: Mode,
    start: Start,
    pub variables: Variables,
}

impl<'a> Setup<'a> {
    pub fn new(build: &'a Build, mode: Mode) -> Setup<'a> {
        Setup {
            build,
            mode,
            start: Start::now(),
            variables: Variables::of_process(),
        }
    }

    pub fn request(&self, progress: &mut dyn Progress) -> Result<Request> {
        Request::new(self.build, &self.variables, &current_dir()?, progress)
    }

    /// Builds, calls `then` if that has worked, and reports in either case.
    pub fn build(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        then: impl FnOnce(&Library, &Executor, &Request) -> Result<()>,
    ) -> Result<Report> {
        let progress = &mut Journal::named(progress);
        let (result, report) = self.with_library(out, progress, |library, executor, request| {
            Ok(library
                .work(executor)
                .and_then(|()| then(library, executor, request)))
        })?;
        progress.event(Event::Done(&report));
        let path = self
            .build
            .report
            .clone()
            .or(self.variables.get("HIPKILN_REPORT").map(Into::into));
        let saved = path.map_or(Ok(()), |path| report.save(path));
        result.and(saved).map(|()| report)
    }

    pub fn with_library<T>(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Library, &mut Executor, &Request) -> Result<T>,
    ) -> Result<(T, Report)> {
        let (request, cwd) = (self.request(progress)?, current_dir()?);
        let modules = &request.modules;
        if modules.is_empty() {
            return Err(Error::Usage(
                "there is nothing to build; name a source or a manifest".into(),
            ));
        }
        let list = match request.list.clone() {
            None if self.build.host => {
                let note = "no GPU target is named, so only `host` is built; name yours with HIPKILN_TARGETS";
                progress.event(Event::Note(note));
                TargetList::new(String::new(), String::new())
            }
            None if matches!(self.mode, Mode::Script(_)) => {
                return Err(targets::none_named_under_cargo());
            }
            list => list.ok_or_else(targets::none_named)?,
        };
        let (amd, toolchain) = (list.names_amd()?, Toolchain::find(&self.variables, &cwd));
        let out = paths::text(&std::path::absolute(out).doing("find", out)?)?;
        let waiting = || {
            progress.event(Event::Note(&format!(
                "waiting for another build into {out}"
            )))
        };
        let _claim = if self.mode == Mode::Plan {
            None
        } else {
            Some(Claim::new(&out, waiting)?)
        };

        self.with_executor(&out, &modules[0].settings.dir, progress, |executor| {
            let mut support = Support::assumed();
            if amd {
                // Headers and device libraries matter only to HIP sources.
                let is_hip = |module: &Module| module.source().is_some() && !module.is_assembly();
                let bitcode = toolchain
                    .bitcode
                    .clone()
                    .ok()
                    .filter(|_| modules.iter().any(is_hip));
                support = ask_support(executor, toolchain.clang.clone()?, bitcode, &cwd)?;
            }
            let named = resolve(&list, &support, executor)?;
            let implied_host = self.build.host && !named.contains(&Target::Host);
            let targets = Targets {
                named,
                implied_host,
                merge: self.build.merge,
                support,
            };
            let outputs = Outputs::new(executor.context, out.clone(), self.mode == Mode::Plan);
            let compiled = self.compiled(modules, &targets, &cwd, executor.context)?;
            let mut library = Library::start(
                executor,
                &compiled,
                &targets,
                &toolchain,
                outputs,
                self.build.keep_going,
            )?;
            // This comes first, as an editor is needed most for a source that does not compile.
            if let (Some(path), false) = (&self.build.compile_commands, self.mode == Mode::Plan) {
                library.write_commands(executor.context, modules, &out, path)?;
            }
            let result = body(&mut library, executor, &request);
            library.results.outputs.save(executor.context);
            result
        })
    }

    /// The user's modules with their templates instantiated, and then the probes for bindings.
    #[cfg_attr(not(feature = "bindings"), allow(unused_variables))]
    fn compiled<'m>(
        &self,
        modules: &'m [Module],
        targets: &Targets,
        cwd: &str,
        context: &Context,
    ) -> Result<Cow<'m, [Module]>> {
        let mut modules = Cow::Borrowed(modules);
        if !self.build.instances.is_empty() {
            instantiate::apply(&self.build.instances, modules.to_mut(), cwd, context)?;
        }
        #[cfg(feature = "bindings")]
        match self.mode {
            Mode::Docs(_) => {
                modules = crate::bindings::probe::on_host(&modules).into();
            }
            Mode::Script(_) if self.build.bindings => {
                let host = targets.implied_host.then_some(Target::Host);
                let all: Vec<Target> = targets.named.iter().copied().chain(host).collect();
                crate::bindings::probe::add(modules.to_mut(), &all)?;
            }
            _ => {}
        }
        Ok(modules)
    }

    /// The canonical form of a list. Without a compiler, any processor that hipkiln knows will do.
    pub fn target_list(
        &self,
        list: &TargetList,
        toolchain: Toolchain,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Target>> {
        let (cwd, amd) = (current_dir()?, list.names_amd()?);
        let (targets, _) = self.with_executor(&cwd, &cwd, progress, |executor| {
            let support = match toolchain.clang {
                Ok(clang) if amd => ask_support(executor, clang, toolchain.bitcode.ok(), &cwd)?,
                _ => Support::assumed(),
            };
            let merged = targets::merge(
                &resolve(list, &support, executor)?,
                self.build.merge,
                &support,
            );
            for text in targets::describe_merges(&merged) {
                executor.reporter.note(&text);
            }
            Ok(merged.into_keys().collect())
        })?;
        Ok(targets)
    }

    fn with_executor<T>(
        &self,
        out: &str,
        project: &str,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Executor) -> Result<T>,
    ) -> Result<(T, Report)> {
        let mut options = Options::new(
            project,
            Sampler::for_verifying(&self.variables, self.build.verify)?,
        );
        options.slurm = self
            .build
            .slurm
            .clone()
            .filter(|_| self.mode == Mode::Build);
        // Outputs are renamed into place, and Slurm's nodes must see the scratch folder too.
        let mut scratch_parent = PathBuf::from(out);
        if self.mode == Mode::Plan {
            options.dry_run = true;
            options.verify = Sampler::default();
            scratch_parent = std::env::temp_dir();
        }
        // The pool is made first, so that signals are still caught while the scratch folder goes.
        let pool = Pool::new(self.variables.limits(self.build.limits)?)?;
        let cache = match self.cache()? {
            Ok(cache) => Some(Arc::new(cache)),
            Err(why) => {
                if let Some(why) = why {
                    progress.event(Event::Note(&format!("nothing is cached: {why}")));
                }
                None
            }
        };
        let remembered = remembered_inputs(&LocalState(cache.clone()), out);
        let mut context = Context::new(&self.variables, cache, scratch_parent, remembered)?;
        context.uses_pch &= !self.build.no_pch;
        for name in &self.build.precompile {
            context.preambles.add_named(name);
        }
        let shortcuts = &mut CompileShortcuts::default();
        executor::run(
            &context, &pool, progress, self.start, &options, shortcuts, body,
        )
    }

    /// The cache, or else why there is none if the user should hear of it. A build does without
    /// the default cache, but not without one that was named.
    pub fn cache(&self) -> Result<std::result::Result<Cache, Option<String>>> {
        if self.build.no_cache {
            return Ok(Err(None));
        }
        let cure = "name a cache with HIPKILN_CACHE";
        let named = Cache::named(self.build.cache.as_deref(), &self.variables);
        let default = match &self.mode {
            Mode::Script(folder) | Mode::Docs(folder) => Some(folder.clone()),
            _ => Cache::user_folder(&self.variables),
        };
        let Some(folder) = named.as_ref().or(default.as_ref()) else {
            return Ok(Err(Some(format!("HOME is not set; {cure}"))));
        };
        let cache = Cache::at(folder, &self.variables, true)?;
        match cache.create() {
            Ok(()) => Ok(Ok(cache)),
            Err(error) if named.is_some() => Err(Error::Io(format!("{error}; name another cache"))),
            Err(error) => Ok(Err(Some(format!("{error}; {cure}")))),
        }
    }
}

fn resolve(list: &TargetList, support: &Support, executor: &mut Executor) -> Result<Vec<Target>> {
    let mut notes = Vec::new();
    let targets = list.resolve(support, executor.context.variables, &mut notes);
    for note in notes {
        executor.reporter.note(&note);
    }
    targets
}

fn ask_support(
    executor: &mut Executor,
    clang: String,
    bitcode: Option<String>,
    dir: &str,
) -> Result<Support> {
    let probe = Probe {
        query: Query::Processors,
        program: clang.clone(),
        args: Vec::new(),
        dir: dir.into(),
    };
    Support::of_compiler(&clang, &probe.ask(executor)?.text, bitcode)
}
