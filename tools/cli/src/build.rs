//! `hipkiln build`, and the arguments that `plan` shares with it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hipkiln_build::{Build, Merge};
use hipkiln_io::output;
use hipkiln_jobs::parse_size;

use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    /// HIP or assembly sources; each becomes a module
    #[arg(value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// A manifest [default: kiln.toml, if no source is named]
    #[arg(short = 'f', long = "file", alias = "manifest", value_name = "FILE")]
    manifests: Vec<PathBuf>,
    /// Such as 'gfx90a;gfx1100' [default: HIPKILN_TARGETS, GPU_TARGETS…, then the manifest's]
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    /// The folder for MODULE/TARGET.co and MODULE.hipfb
    #[arg(short, long, value_name = "DIR", default_value = "kernels")]
    pub out: PathBuf,
    /// The most jobs at once [default: the jobserver's, or else this machine's limit]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The memory that jobs may use together, such as 16G [default: HIPKILN_MEMORY, or what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// The cache folder [default: HIPKILN_CACHE, or the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Neither read nor keep cached results
    #[arg(long, conflicts_with = "cache")]
    no_cache: bool,
    /// Precompile no headers [also HIPKILN_PCH=0]
    #[arg(long)]
    no_pch: bool,
    /// Also precompile this header of the project's, such as common.h [also HIPKILN_PRECOMPILE]
    #[arg(long, value_name = "NAME", conflicts_with = "no_pch")]
    precompile: Vec<String>,
    /// Also compile this share (0 to 1) of the hits and shortened compiles plainly, and fail if a result differs [default: HIPKILN_VERIFY]
    #[arg(long, value_name = "SHARE", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    verify: Option<f64>,
    #[command(flatten)]
    merge: MergeArg,
    /// After a failure, build all else that can be built
    #[arg(short, long)]
    keep_going: bool,
    /// Save the costs as JSON [default: HIPKILN_REPORT]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Show no progress, only messages and the closing line
    #[arg(short, long)]
    pub quiet: bool,
    /// Accept CUDA's header names and spellings, on every target
    #[arg(long)]
    cuda_spellings: bool,
    /// Flags for the compiler
    #[arg(last = true, value_name = "COMPILER-FLAGS")]
    flags: Vec<String>,
}

/// The arguments of `build` itself.
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    args: Args,
    /// Compile on the nodes of this Slurm allocation; --memory is then for each node
    #[arg(long)]
    slurm: bool,
    /// Also write the commands that clangd needs [default FILE: compile_commands.json]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "compile_commands.json")]
    compile_commands: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct MergeArg {
    /// Let targets share a compile, which changes their machine code
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "features")]
    merge_targets: Option<How>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    /// xnack+ with xnack-, and likewise sramecc
    #[value(alias = "xnack")]
    Features,
    /// Those, and families into generic targets, which need ROCm 6.4 to run
    Generic,
}

impl MergeArg {
    pub fn level(&self) -> Merge {
        match self.merge_targets {
            None => Merge::Off,
            Some(How::Features) => Merge::Features,
            Some(How::Generic) => Merge::Generic,
        }
    }
}

impl Args {
    pub fn describe(&self) -> Build {
        let mut build = Build::new();
        build.files(&self.sources);
        build.targets(self.targets.join(";"));
        build.merge_targets(self.merge.level());
        build.use_cache(!self.no_cache);
        build.use_pch(!self.no_pch);
        build.keep_going(self.keep_going);
        build.cuda_spellings(self.cuda_spellings);
        let default = Path::new("kiln.toml");
        if self.sources.is_empty() && self.manifests.is_empty() && default.exists() {
            build.manifest(default);
        }
        for manifest in &self.manifests {
            build.manifest(manifest);
        }
        for name in &self.precompile {
            build.precompile(name);
        }
        for flag in &self.flags {
            build.flag(flag);
        }
        if let Some(jobs) = self.jobs {
            build.jobs(jobs.get());
        }
        if let Some(bytes) = self.memory {
            build.memory(bytes);
        }
        if let Some(folder) = &self.cache {
            build.cache(folder);
        }
        if let Some(share) = self.verify {
            build.verify(share);
        }
        if let Some(path) = &self.report {
            build.report(path);
        }
        build
    }
}

pub fn run(command: Command) -> anyhow::Result<()> {
    if hipkiln_jobs::dry_run() {
        output::tell("hipkiln: make is only asking what would be done, so nothing is built");
        return Ok(());
    }
    let args = command.args;
    let mut build = args.describe();
    if let Some(path) = command.compile_commands {
        build.compile_commands(path);
    }
    if command.slurm {
        let exe = std::env::current_exe();
        build.slurm(exe.context("cannot find this program, for the nodes to run")?);
    }
    build.run(&args.out, &mut *progress::for_stderr(args.quiet))?;
    Ok(())
}
