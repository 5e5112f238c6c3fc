//! `hipkiln fill`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_engine::resolve_targets;
use hipkiln_io::destination::Destination;
use hipkiln_io::environment;
use hipkiln_io::output::tell;
use hipkiln_jobs::parse_size;
use hipkiln_ondemand::{KernelList, fill};
use hipkiln_tensile::logic::{Choices, chosen_kernels};

use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    /// Programs or libraries that were built with --on-demand, or folders to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Generate only the kernels of this list, such as `record` writes [default: all]
    #[arg(long, value_name = "FILE")]
    kernels: Option<String>,
    /// Generate only for these GPUs [default: all that were built for]
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    /// The most jobs at once [default: the jobserver's, or else this machine's limit]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The memory that jobs may use together, such as 16G [default: HIPKILN_MEMORY, or what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Generate on the nodes of this Slurm allocation; --memory is then for each node
    #[arg(long)]
    slurm: bool,
    /// Save the costs as JSON [default: HIPKILN_REPORT]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Show no progress, only messages and the closing line
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten, next_help_heading = "The kernels of Tensile's to generate")]
    choices: Choices,
}

impl Args {
    fn request(&self) -> anyhow::Result<fill::Request<'_>> {
        let mut notes = Vec::new();
        let targets = resolve_targets(&self.targets.join(";"), "the target list", &mut notes)?;
        for note in notes {
            tell(format_args!("hipkiln: {note}"));
        }
        let mut limits = hipkiln_jobs::Options::default();
        limits.jobs = self.jobs.map(NonZeroUsize::get);
        limits.memory = self.memory;
        let exe = self.slurm.then(std::env::current_exe).transpose();
        Ok(fill::Request {
            paths: &self.paths,
            list: self.kernels.as_deref().map(KernelList::read).transpose()?,
            chooser: None,
            targets,
            limits,
            slurm: exe.context("cannot find this program, for the nodes to run")?,
        })
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if hipkiln_jobs::dry_run() {
        tell("hipkiln: make is only asking what would be done, so nothing is generated");
        return Ok(());
    }
    let default = environment::get("HIPKILN_REPORT").map(PathBuf::from);
    let path = args.report.clone().or(default);
    if let Some(path) = &path {
        Destination::check(path)?;
    }
    let mut request = args.request()?;
    // `-t` has its own effect, which also knows generic targets.
    let selection = args.choices.select(&[])?;
    let chooser = |folder: &Path| chosen_kernels(folder, &selection);
    if !args.choices.is_empty() {
        request.chooser = Some(&chooser);
    }
    if request.targets.is_empty() {
        request.targets = selection.targets().collect();
    }
    let report = fill::run(request, &mut *progress::for_stderr(args.quiet))?;
    if let Some(path) = path {
        report.save(path)?;
    }
    ensure!(
        report.count(|job| job.failed) == 0,
        "some kernels could not be generated; the others have been kept"
    );
    Ok(())
}
