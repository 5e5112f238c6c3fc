//! The description of a build.

use std::path::{Path, PathBuf};

use hipkiln_engine::clang::targets::Merge;

/// What to build, and how. Relative paths start from the current folder.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// Each source, with the pattern of its targets if it is not for all.
    pub(crate) files: Vec<(Option<String>, PathBuf)>,
    pub(crate) modules: Vec<(String, Vec<PathBuf>)>,
    /// The source that was added last, by any of the methods.
    pub(crate) last_source: Option<PathBuf>,
    pub(crate) instances: Vec<Instance>,
    pub(crate) bindings: bool,
    pub(crate) without_binding: Vec<String>,
    pub(crate) manifests: Vec<PathBuf>,
    /// Each flag, with the pattern of its targets if it is not for all.
    pub(crate) flags: Vec<(Option<String>, String)>,
    pub(crate) cuda_spellings: bool,
    pub(crate) compile_commands: Option<PathBuf>,
    pub(crate) targets: Option<String>,
    pub(crate) default_targets: Option<String>,
    pub(crate) host: bool,
    pub(crate) check_host: Option<bool>,
    pub(crate) merge: Merge,
    pub(crate) jobs: Option<usize>,
    pub(crate) memory: Option<u64>,
    pub(crate) slurm: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) no_cache: bool,
    pub(crate) no_pch: bool,
    pub(crate) precompile: Vec<String>,
    pub(crate) verify: Option<f64>,
    pub(crate) keep_going: bool,
    pub(crate) report: Option<PathBuf>,
    pub(crate) embed_limit: Option<u64>,
    pub(crate) prebuilt: Option<PathBuf>,
}

/// One instance of a template.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    /// The source that defines the template, if one had been named.
    pub source: Option<PathBuf>,
    /// Such as `rmsnorm<float>`.
    pub name: String,
}

impl Build {
    /// A build of nothing yet.
    pub fn new() -> Build {
        Build::default()
    }

    /// Adds a HIP or assembly source. It becomes a module, named by its stem.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.files([path])
    }

    /// Adds a source for just the targets that match a pattern, such as `gfx9*`, `sm_*` or `host`.
    /// Add it again to give it a further pattern.
    pub fn file_for(&mut self, pattern: impl Into<String>, path: impl AsRef<Path>) -> &mut Build {
        let path = path.as_ref();
        self.last_source = Some(path.into());
        self.files.push((Some(pattern.into()), path.into()));
        self
    }

    /// Adds several sources.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Build {
        for path in paths {
            self.last_source = Some(path.as_ref().into());
            self.files.push((None, path.as_ref().into()));
        }
        self
    }

    /// Adds one module with several HIP sources, which may call each other's device functions.
    pub fn module(
        &mut self,
        name: impl Into<String>,
        sources: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> &mut Build {
        let sources: Vec<PathBuf> = sources
            .into_iter()
            .map(|path| path.as_ref().into())
            .collect();
        self.last_source = sources.last().cloned();
        self.modules.push((name.into(), sources));
        self
    }

    /// Adds the modules of a `kiln.toml`.
    pub fn manifest(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.last_source = None;
        self.manifests.push(path.as_ref().into());
        self
    }

    /// Instantiates a kernel template of the source that was added last, once for each list of
    /// arguments: `instantiate("gemm", ["float, 16", "__half, 32"])`.
    pub fn instantiate(
        &mut self,
        template: &str,
        arguments: impl IntoIterator<Item = impl std::fmt::Display>,
    ) -> &mut Build {
        for list in arguments {
            let name = format!("{template}<{list}>");
            self.instances.push(Instance {
                source: self.last_source.clone(),
                name,
            });
        }
        self
    }

    /// As [`Build::instantiate`], for any source of the build, such as one that a manifest names.
    pub fn instantiate_in(
        &mut self,
        source: impl AsRef<Path>,
        template: &str,
        arguments: impl IntoIterator<Item = impl std::fmt::Display>,
    ) -> &mut Build {
        let last = self.last_source.replace(source.as_ref().into());
        self.instantiate(template, arguments);
        self.last_source = last;
        self
    }

    /// Whether [`Build::compile`] also writes a typed Rust function for each kernel, for
    /// `hipkiln::include_bindings!`. Off by default.
    pub fn bindings(&mut self, on: bool) -> &mut Build {
        self.bindings = on;
        self
    }

    /// Leaves the kernels of this C++ name out of the bindings. They are still compiled.
    pub fn without_binding(&mut self, kernel: impl Into<String>) -> &mut Build {
        self.without_binding.push(kernel.into());
        self
    }

    /// Lets [`Build::compile`] take the library and its bindings from this folder of the crate, if
    /// they were made from the same sources and settings. `HIPKILN_PREBUILD=1` writes them there.
    pub fn prebuilt(&mut self, folder: impl AsRef<Path>) -> &mut Build {
        self.prebuilt = Some(folder.as_ref().into());
        self
    }

    /// Adds a compiler flag, for every module and target.
    pub fn flag(&mut self, flag: impl Into<String>) -> &mut Build {
        self.flags.push((None, flag.into()));
        self
    }

    /// Adds a compiler flag for just the targets that match a pattern, such as `gfx9*` or `host`.
    pub fn flag_for(&mut self, pattern: impl Into<String>, flag: impl Into<String>) -> &mut Build {
        self.flags.push((Some(pattern.into()), flag.into()));
        self
    }

    /// Whether sources may use CUDA's header names and spellings, such as `<cuda_fp16.h>` and
    /// `__nv_bfloat16`, on every target. Off by default.
    pub fn cuda_spellings(&mut self, on: bool) -> &mut Build {
        self.cuda_spellings = on;
        self
    }

    /// Also writes a `compile_commands.json` at this path, for clangd and other tools.
    pub fn compile_commands(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.compile_commands = Some(path.as_ref().into());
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

    /// Whether the `host` build checks every access, overriding `HIPKILN_CHECK`. It then runs much
    /// more slowly, and a mistake in a kernel is an error when you wait for it.
    pub fn check_host(&mut self, on: bool) -> &mut Build {
        self.check_host = Some(on);
        self
    }

    /// Lets targets share a compile.
    pub fn merge_targets(&mut self, merge: Merge) -> &mut Build {
        self.merge = merge;
        self
    }

    /// The most jobs at once. Under a jobserver, tokens are needed as well.
    pub fn jobs(&mut self, jobs: usize) -> &mut Build {
        self.jobs = Some(jobs);
        self
    }

    /// The memory that running jobs may use together, overriding `HIPKILN_MEMORY`.
    pub fn memory(&mut self, bytes: u64) -> &mut Build {
        self.memory = Some(bytes);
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

    /// Whether to precompile headers. On by default, unless `HIPKILN_PCH` is 0.
    pub fn use_pch(&mut self, on: bool) -> &mut Build {
        self.no_pch = !on;
        self
    }

    /// Also precompiles one of the project's headers, for the sources that reach it first. `name`
    /// is the end of its path, such as `common.h`. This adds to `HIPKILN_PRECOMPILE`.
    ///
    /// The result then rests on clang's own precompiled headers, which hipkiln can only guard
    /// against their known faults. [`Build::verify`] checks it.
    pub fn precompile(&mut self, name: impl Into<String>) -> &mut Build {
        self.precompile.push(name.into());
        self
    }

    /// Also compiles this share (0 to 1) of the hits, and of the compiles with a precompiled
    /// header, plainly, and fails if a result differs. It overrides `HIPKILN_VERIFY`.
    pub fn verify(&mut self, share: f64) -> &mut Build {
        self.verify = Some(share);
        self
    }

    /// Whether to build all that can be built after something has failed.
    pub fn keep_going(&mut self, on: bool) -> &mut Build {
        self.keep_going = on;
        self
    }

    /// Where to save the [`Report`](crate::Report), overriding `HIPKILN_REPORT`.
    pub fn report(&mut self, path: impl AsRef<Path>) -> &mut Build {
        self.report = Some(path.as_ref().into());
        self
    }

    /// The compressed size above which a library is loaded from a folder. The default is 1 GiB.
    pub fn embed_limit(&mut self, bytes: u64) -> &mut Build {
        self.embed_limit = Some(bytes);
        self
    }
}
