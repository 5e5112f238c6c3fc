//! Turns a [`Build`] and the environment into a running session.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use hipkiln_jobs::{Cost, Pool};
use hipkiln_object::{Processor, Target};

use crate::cache::Cache;
use crate::engine::{Cluster, Engine, Session};
use crate::error::Doing;
use crate::journal::Journal;
use crate::library::outputs::{Folder, Ledger, Outputs};
use crate::library::{Library, Targets};
use crate::module::{self, Module, Origin, Settings};
use crate::recipe::probe::{Probe, Question};
use crate::targets::{self, List, Support};
use crate::toolchain::Toolchain;
use crate::variables::Variables;
use crate::{Build, Error, Event, Progress, Report, Result, flags, manifest, paths};

#[derive(Clone, PartialEq)]
pub(crate) enum Mode {
    Build,
    /// Writes to the cache only.
    Plan,
    /// A build script, with the cache to use when none is named.
    Script(PathBuf),
}

pub(crate) struct Setup<'a> {
    build: &'a Build,
    mode: Mode,
    start: (Instant, Cost),
    pub variables: Variables,
    /// The manifests and response files, and the folders that their patterns search.
    pub read: RefCell<Vec<String>>,
}

/// The modules, and the list of targets as typed.
struct Request {
    modules: Vec<Module>,
    list: Option<List>,
}

impl<'a> Setup<'a> {
    pub fn new(build: &'a Build, mode: Mode) -> Setup<'a> {
        let start = (Instant::now(), Cost::own());
        Setup { build, mode, start, variables: Variables::of_process(), read: RefCell::default() }
    }

    /// Builds, calls `then` whether that worked or not, and reports.
    pub fn build(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        then: impl FnOnce(Option<&Library>, &mut Session) -> Result<()>,
    ) -> Result<Report> {
        let progress = &mut Journal::named(progress);
        let (result, report) = self.with_library(out, progress, |library, session| {
            let result = library.build(session);
            Ok(then(result.is_ok().then_some(library), session).and(result))
        })?;
        progress.event(Event::Done(&report));
        let path =
            self.build.report.clone().or(self.variables.get("HIPKILN_REPORT").map(Into::into));
        result.and(path.map_or(Ok(()), |path| report.save(path))).map(|()| report)
    }

    pub fn with_library<T>(
        &self,
        out: &Path,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Library, &mut Session) -> Result<T>,
    ) -> Result<(T, Report)> {
        let cwd = current_dir()?;
        let Request { modules, list } = self.request(&cwd, progress)?;
        if modules.is_empty() {
            return Err(Error::Usage(
                "there is nothing to build; name a source or a manifest".into(),
            ));
        }
        let list = match list {
            None if self.build.host => {
                progress.event(Event::Note("no GPU target is named, so only `host` is built; name yours with HIPKILN_TARGETS"));
                List { text: String::new(), origin: String::new() }
            }
            list => list.ok_or_else(targets::none_named)?,
        };
        let (amd, toolchain) = (list.names_amd()?, Toolchain::find(&self.variables, &cwd));
        let out = paths::text(&std::path::absolute(out).doing("find", out)?)?;
        let waiting =
            || progress.event(Event::Note(&format!("waiting for another build into {out}")));
        let folder = match self.mode {
            Mode::Plan => Folder::unclaimed(out.clone())?,
            _ => Folder::claim(out.clone(), waiting)?,
        };
        self.with_session(folder, &modules[0].settings.dir, progress, |session, folder, ledger| {
            // Headers and device libraries matter only to HIP sources.
            let is_hip = |module: &Module| module.source().is_some() && !module.is_assembly();
            let support = match amd {
                true => support(
                    session,
                    toolchain.clang.clone()?,
                    toolchain.bitcode.clone().ok().filter(|_| modules.iter().any(is_hip)),
                    &cwd,
                )?,
                false => Support::assumed(),
            };
            let named = resolve(&list, &support, session)?;
            let implied_host = self.build.host && !named.contains(&Target::Host);
            let targets = Targets { named, implied_host, merge: self.build.merge, support };
            let outputs = Outputs::new(folder, ledger, self.mode == Mode::Plan);
            let mut library = Library::new(
                session,
                &modules,
                &targets,
                &toolchain,
                outputs,
                self.build.keep_going,
            )?;
            let result = body(&mut library, session);
            library.results.outputs.save(session.engine);
            result
        })
    }

    /// The targets as they were typed, if any were.
    pub fn list(&self, progress: &mut dyn Progress) -> Result<Option<List>> {
        Ok(self.request(&current_dir()?, progress)?.list)
    }

    pub fn target_list(&self, progress: &mut dyn Progress) -> Result<Vec<Target>> {
        let cwd = current_dir()?;
        let list = self.list(progress)?.ok_or_else(targets::none_named)?;
        let (amd, toolchain) = (list.names_amd()?, Toolchain::find(&self.variables, &cwd));
        let found =
            self.with_session(Folder::unclaimed(cwd.clone())?, &cwd, progress, |session, _, _| {
                let support = match toolchain.clang {
                    Ok(clang) if amd => support(session, clang, toolchain.bitcode.ok(), &cwd)?,
                    Err(error) if amd => {
                        session.tally.note(&format!("not checked against a compiler: {error}"));
                        Support::assumed()
                    }
                    _ => Support::assumed(),
                };
                let merged =
                    targets::merge(&resolve(&list, &support, session)?, self.build.merge, &support);
                targets::describe_merges(&merged).for_each(|text| session.tally.note(&text));
                Ok(merged.into_keys().collect())
            });
        found.map(|(targets, _)| targets)
    }

    fn request(&self, cwd: &str, progress: &mut dyn Progress) -> Result<Request> {
        let mut read = self.read.borrow_mut();
        let flags = flags::expand(&self.build.flags, cwd, &mut read)?;
        flags::check(&flags).map_err(Error::Usage)?;
        let settings = Arc::new(Settings { dir: cwd.into(), flags, only: None });
        let mut modules = Vec::new();
        for file in &self.build.files {
            let source = module::check_source(&paths::text(file)?, cwd).map_err(Error::Usage)?;
            let name = module::stem(&source);
            module::check_name(name).map_err(Error::Usage)?;
            modules.push(Module {
                name: name.into(),
                origin: Origin::Source(source),
                settings: settings.clone(),
                variant: Vec::new(),
            });
        }
        let mut fallbacks = Vec::new();
        for path in &self.build.manifests {
            let manifest = manifest::read(&paths::text(path)?, cwd, &settings.flags)?;
            modules.extend(manifest.modules);
            fallbacks.extend(manifest.targets);
            read.extend(manifest.read);
        }
        module::check_unique(&modules)?;

        let given = |text: &Option<String>, origin: &str| {
            text.clone().map(|text| List { text, origin: origin.into() })
        };
        fallbacks.extend(given(&self.build.default_targets, "the default targets"));
        let mut notes = Vec::new();
        let list = given(&self.build.targets, "the target list").filter(|list| !list.is_unset());
        let list = list.or_else(|| List::from_variables(&self.variables, &mut notes));
        notes.iter().for_each(|note| progress.event(Event::Note(note)));
        Ok(Request { modules, list: list.or(fallbacks.into_iter().find(|list| !list.is_unset())) })
    }

    fn with_session<T>(
        &self,
        folder: Folder,
        project: &str,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Session, &Folder, Ledger) -> Result<T>,
    ) -> Result<(T, Report)> {
        let pool = Pool::new(limits(self.build.limits, &self.variables)?)?;
        // Declared after the pool, the scratch folder goes while signals are still caught.
        let folder = folder;
        let cache = Arc::new(self.cache(&folder, progress)?);
        let mut ledger = Ledger::load(&cache, &folder);
        let engine = Engine::new(
            cache,
            &self.variables,
            folder.scratch.clone(),
            std::mem::take(&mut ledger.inputs),
        );
        let mut session = Session::new(&engine, &pool, progress, project, self.start);
        session.use_pch = !self.build.no_pch;
        let slurm = self.build.slurm.as_ref().filter(|_| self.mode == Mode::Build);
        session.cluster = slurm.map(|program| Cluster::new(&engine, program)).transpose()?;
        let result = body(&mut session, &folder, ledger);
        session.close();
        pool.check()?;
        Ok((result?, session.tally.report()))
    }

    fn cache(&self, folder: &Folder, progress: &mut dyn Progress) -> Result<Cache> {
        let open = |path: &Path| {
            Cache::at(path, &self.variables).and_then(|cache| cache.create().map(|()| cache))
        };
        // With no cache to keep, precompiled headers and parts still need a place for this build.
        let throwaway = || open(&Path::new(&folder.scratch).join("cache"));
        let named =
            self.build.cache.clone().or(self.variables.get("HIPKILN_CACHE").map(Into::into));
        match (named.as_ref(), &self.mode) {
            _ if self.build.no_cache => throwaway(),
            (Some(path), _) | (None, Mode::Script(path)) => open(path),
            (None, _) => match Cache::user_folder(&self.variables).map(|path| open(&path)) {
                Some(Err(Error::Io(cause))) => {
                    progress.event(Event::Note(&format!(
                        "nothing is cached: {cause}; name a cache with HIPKILN_CACHE"
                    )));
                    throwaway()
                }
                opened => opened.unwrap_or_else(throwaway),
            },
        }
    }
}

pub(crate) fn current_dir() -> Result<String> {
    paths::text(&std::env::current_dir().doing("find", "the current folder")?)
}

/// Fills in the memory budget from its variable.
pub(crate) fn limits(
    mut limits: hipkiln_jobs::Options,
    variables: &Variables,
) -> Result<hipkiln_jobs::Options> {
    let named = variables.undeclared("HIPKILN_MEMORY").filter(|_| limits.memory.is_none());
    let named = named.map(hipkiln_jobs::parse_size).transpose();
    limits.memory =
        limits.memory.or(named.map_err(|cause| Error::Usage(format!("HIPKILN_MEMORY: {cause}")))?);
    Ok(limits)
}

fn resolve(list: &List, support: &Support, session: &mut Session) -> Result<Vec<Target>> {
    let mut notes = Vec::new();
    let targets = list.resolve(support, &mut notes);
    notes.iter().for_each(|note| session.tally.note(note));
    targets
}

fn support(
    session: &mut Session,
    clang: String,
    bitcode: Option<String>,
    dir: &str,
) -> Result<Support> {
    let probe =
        Probe { question: Question::Processors, program: clang, args: Vec::new(), dir: dir.into() };
    session.ask([&probe])?;
    let words = session.recipes[&probe].script.answer.split_whitespace();
    let processors: Vec<Processor> = words.filter_map(Processor::from_name).collect();
    if processors.is_empty() {
        return Err(Error::Toolchain(format!(
            "{} cannot compile for AMD GPUs; name a clang that can with HIPKILN_CLANG or ROCM_PATH",
            probe.program
        )));
    }
    let libraries = bitcode.map(|folder| (folder.clone(), paths::names_in(folder)));
    Ok(Support { compiler: probe.program, processors, libraries })
}
