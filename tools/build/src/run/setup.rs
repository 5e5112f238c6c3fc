//! Turns a [`Build`] and the environment into an executor.

use std::path::PathBuf;
use std::sync::Arc;

use hipkiln_engine::actions::CompileShortcuts;
use hipkiln_engine::base::paths::current_dir;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::report::Report;
use hipkiln_engine::events::reporter::Start;
use hipkiln_engine::executor::{self, Executor, Options};
use hipkiln_engine::store::cache::{Cache, LocalState};
use hipkiln_engine::store::sampler::Sampler;
use hipkiln_jobs::Pool;

use crate::builder::Build;
use crate::library::remembered_inputs;
use crate::request::Request;

#[derive(PartialEq)]
pub(crate) enum Mode {
    Build,
    /// Writes to the cache only.
    Plan,
    /// A build script.
    Script {
        default_cache: PathBuf,
    },
    /// The same on docs.rs, where only the probes for bindings are compiled.
    Docs {
        default_cache: PathBuf,
    },
}

/// Whether a build has a cache.
#[derive(Debug)]
pub enum Caching {
    /// It has this one.
    On(Arc<Cache>),
    /// It has asked for none.
    Off,
    /// It does without the default one. The text gives the cause and the cure.
    Unavailable(String),
}

/// One use of a [`Build`], in the environment of this process.
pub(crate) struct Setup<'a> {
    pub variables: Variables,
    pub cwd: String,
    /// The targets for when nothing else names any.
    pub last_resort: Option<TargetList>,
    /// Whether the library is to keep what each job has depended on.
    pub keeps_inputs: bool,
    pub(super) build: &'a Build,
    pub(super) mode: Mode,
    start: Start,
}

impl<'a> Setup<'a> {
    pub fn new(build: &'a Build, mode: Mode) -> Result<Setup<'a>> {
        Ok(Setup {
            start: Start::now(),
            variables: Variables::of_process(),
            cwd: current_dir()?,
            last_resort: None,
            keeps_inputs: false,
            build,
            mode,
        })
    }

    pub(super) fn request(&self, progress: &mut dyn Progress) -> Result<Request> {
        let mut request = Request::new(self.build, &self.variables, &self.cwd, progress)?;
        if request.targets.is_none() {
            request.targets = self.last_resort.clone();
        }
        Ok(request)
    }

    pub(super) fn toolchain(&self) -> Toolchain {
        Toolchain::find(&self.variables, &self.cwd)
    }

    /// A build does without the default cache, but not without one that was named.
    pub(super) fn caching(&self) -> Result<Caching> {
        if self.build.no_cache {
            return Ok(Caching::Off);
        }
        let named = Cache::named(self.build.cache.as_deref(), &self.variables);
        let default = match &self.mode {
            Mode::Build | Mode::Plan => Cache::user_folder(&self.variables),
            Mode::Script { default_cache } | Mode::Docs { default_cache } => {
                Some(default_cache.clone())
            }
        };
        let cure = "name a cache with HIPKILN_CACHE";
        let Some(folder) = named.as_ref().or(default.as_ref()) else {
            return Ok(Caching::Unavailable(format!("HOME is not set; {cure}")));
        };
        let cache = Cache::at(folder, &self.variables, true)?;
        match cache.create() {
            Ok(()) => Ok(Caching::On(Arc::new(cache))),
            Err(error) if named.is_some() => {
                Err(Error::Io(format!("{error}; name another cache")).caused_by(error))
            }
            Err(error) => Ok(Caching::Unavailable(format!("{error}; {cure}"))),
        }
    }

    /// Calls `body` with an executor for a build into `out`, which has the history of `project`.
    pub(super) fn with_executor<T>(
        &self,
        out: &str,
        project: &str,
        progress: &mut dyn Progress,
        body: impl FnOnce(&mut Executor) -> Result<T>,
    ) -> Result<(T, Report)> {
        let options = self.options(project)?;
        // The pool is made first, so that signals are still caught while the scratch folder goes.
        let pool = Pool::new(self.limits()?)?;
        let context = self.context(out, progress)?;
        let shortcuts = &mut CompileShortcuts::default();
        executor::run(
            &context, &pool, progress, self.start, &options, shortcuts, body,
        )
    }

    fn limits(&self) -> Result<hipkiln_jobs::Options> {
        let mut limits = hipkiln_jobs::Options::default();
        limits.jobs = self.build.jobs;
        limits.memory = self.build.memory;
        self.variables.limits(limits)
    }

    fn options(&self, project: &str) -> Result<Options> {
        let verify = Sampler::for_verifying(&self.variables, self.build.verify)?;
        let mut options = Options::new(project, verify);
        if self.mode == Mode::Build {
            options.slurm = self.build.slurm.clone();
        }
        if self.mode == Mode::Plan {
            options.dry_run = true;
            options.verify = Sampler::default();
        }
        Ok(options)
    }

    fn context(&self, out: &str, progress: &mut dyn Progress) -> Result<Context<'_>> {
        let cache = match self.caching()? {
            Caching::On(cache) => Some(cache),
            Caching::Off => None,
            Caching::Unavailable(why) => {
                progress.event(Event::Note(&format!("nothing is cached: {why}")));
                None
            }
        };
        // Outputs are renamed into place, and Slurm's nodes must see the scratch folder too.
        let scratch_parent = match self.mode {
            Mode::Plan => std::env::temp_dir(),
            _ => PathBuf::from(out),
        };
        let remembered = remembered_inputs(&LocalState(cache.clone()), out);
        let mut context = Context::new(&self.variables, cache, scratch_parent, remembered)?;
        if self.build.no_pch {
            context.uses_pch = false;
        }
        for name in &self.build.precompile {
            context.preambles.add_named(name);
        }
        Ok(context)
    }
}
