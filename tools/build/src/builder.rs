//! The description of a build.

use std::path::{Path, PathBuf};

use hipkiln_object::Target;

use crate::setup::{Mode, Setup};
use crate::{Forecast, Merge, Progress, Report, Result, forecast, script};

/// What to build, and how. Relative paths start from the current folder.
#[derive(Clone, Debug, Default)]
pub struct Build {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) manifests: Vec<PathBuf>,
    pub(crate) flags: Vec<String>,
    pub(crate) targets: Option<String>,
    pub(crate) default_targets: Option<String>,
    pub(crate) host: bool,
    pub(crate) merge: Merge,
    pub(crate) limits: hipkiln_jobs::Options,
    pub(crate) slurm: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) no_cache: bool,
    pub(crate) no_pch: bool,
    pub(crate) keep_going: bool,
    pub(crate) report: Option<PathBuf>,
    pub(crate) embed_limit: Option<u64>,
}

impl Build {
    /// A build of nothing yet.
    pub fn new() -> Build {
        Build::default()
    }

    /// Adds a HIP or assembly source. It becomes a module, named by its stem.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.files.push(path.as_ref().into());
        self
    }

    /// Adds several sources.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Build {
        paths.into_iter().fold(self, Build::file)
    }

    /// Adds the modules of a `kiln.toml`.
    pub fn manifest(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.manifests.push(path.as_ref().into());
        self
    }

    /// Adds a compiler flag, for every module and target.
    pub fn flag(&mut self, flag: impl Into<String>) -> &mut Build {
        self.flags.push(flag.into());
        self
    }

    /// Adds a folder to search for headers.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Build {
        self.flag(format!("-I{}", folder.as_ref().display()))
    }

    /// Defines a macro.
    pub fn define(&mut self, name: &str, value: impl std::fmt::Display) -> &mut Build {
        self.flag(format!("-D{name}={value}"))
    }

    /// Names the targets, such as `gfx90a;gfx1100`, overriding the variables.
    pub fn targets(&mut self, list: impl Into<String>) -> &mut Build {
        self.targets = Some(list.into());
        self
    }

    /// The targets for when neither the variables nor a manifest name any.
    pub fn default_targets(&mut self, list: impl Into<String>) -> &mut Build {
        self.default_targets = Some(list.into());
        self
    }

    /// Adds `host` to the targets. With none named it is built alone, with a warning.
    pub fn host(&mut self, host: bool) -> &mut Build {
        self.host = host;
        self
    }

    /// Lets targets share a compile.
    pub fn merge_targets(&mut self, merge: Merge) -> &mut Build {
        self.merge = merge;
        self
    }

    /// The most jobs at once. Under a jobserver, tokens are needed as well.
    pub fn jobs(&mut self, jobs: usize) -> &mut Build {
        self.limits.jobs = Some(jobs);
        self
    }

    /// The memory that running jobs may use together, overriding `HIPKILN_MEMORY`.
    pub fn memory(&mut self, bytes: u64) -> &mut Build {
        self.limits.memory = Some(bytes);
        self
    }

    /// Makes [`Build::run`] compile on the nodes of the Slurm allocation that this process is in.
    ///
    /// `program` is a `hipkiln` binary of this version. The nodes must see it, the sources, the
    /// output folder and the cache. [`Build::memory`] is then the budget of each node.
    pub fn slurm(&mut self, program: impl AsRef<Path>) -> &mut Build {
        self.slurm = Some(program.as_ref().into());
        self
    }

    /// The cache folder, overriding `HIPKILN_CACHE`.
    pub fn cache(&mut self, folder: impl AsRef<Path>) -> &mut Build {
        self.cache = Some(folder.as_ref().into());
        self
    }

    /// Whether to read and keep results in a cache. On by default.
    pub fn use_cache(&mut self, on: bool) -> &mut Build {
        self.no_cache = !on;
        self
    }

    /// Whether to precompile headers where that pays. On by default.
    pub fn use_pch(&mut self, on: bool) -> &mut Build {
        self.no_pch = !on;
        self
    }

    /// Whether to build all that can be built after something has failed.
    pub fn keep_going(&mut self, on: bool) -> &mut Build {
        self.keep_going = on;
        self
    }

    /// Where to save the [`Report`], overriding `HIPKILN_REPORT`.
    pub fn report(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.report = Some(path.as_ref().into());
        self
    }

    /// The compressed size above which a library is loaded from a folder. The default is 1 GiB.
    pub fn embed_limit(&mut self, bytes: u64) -> &mut Build {
        self.embed_limit = Some(bytes);
        self
    }

    /// Builds from a build script, for `hipkiln::include_library!(name)`.
    pub fn compile(&self, name: &str) -> Result<()> {
        script::compile(self, name)
    }

    /// Builds into `out`, outside Cargo: `MODULE/TARGET.co`, and the bundle `MODULE.hipfb`.
    pub fn run(&self, out: impl AsRef<Path>, progress: &mut dyn Progress) -> Result<Report> {
        Setup::new(self, Mode::Build).build(out.as_ref(), progress, |_, _| Ok(()))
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
        let planned = setup.with_library(out.as_ref(), progress, |library, session| {
            forecast::forecast(library, session, sample)
        });
        planned.map(|(forecast, _)| forecast)
    }

    /// The canonical list of targets, checked against the toolchain if there is one.
    pub fn target_list(&self, progress: &mut dyn Progress) -> Result<Vec<Target>> {
        Setup::new(self, Mode::Plan).target_list(progress)
    }
}
