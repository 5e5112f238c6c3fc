//! `hipkiln run`: any build under one jobserver, measured.

use std::ffi::{OsStr, OsString};
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Context;
use hipkiln_build::Build;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::{Error, resolve_targets};
use hipkiln_io::destination::Destination;
use hipkiln_io::environment;
use hipkiln_io::output::{describe, tell};
use hipkiln_io::status::{code_of_failed_start, exit_like};
use hipkiln_jobs::{Form, Options, Pool, TemporaryFolder, parse_size};
use hipkiln_launcher::reach::{self, OnlyTargets};
use hipkiln_measure::report::{self, Saved};
use hipkiln_measure::sample::{Child, Meter, displaced};
use hipkiln_object::Target;
use hipkiln_ondemand::settings;
use hipkiln_tensile::{hook, logic};

use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    /// The jobserver's size [default: an outer jobserver's, or else this machine's limit]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Sets HIPKILN_TARGETS, GPU_TARGETS and the other usual variables
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    /// Drop all other targets from each HIP line that goes through `hipkiln cc`
    #[arg(long, requires = "targets")]
    only_targets: bool,
    /// The memory that jobs may use together, such as 16G [default: HIPKILN_MEMORY, or what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// How the jobserver is offered
    #[arg(long, value_name = "FORM", default_value = "both")]
    jobserver: JobserverForm,
    /// Cache the work of Tensile, hipBLASLt's kernel generator, and make it reproducible
    #[arg(long)]
    tensile: bool,
    /// Lead every start of clang for HIP to `hipkiln cc`; false reaches only CMake's [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    intercept: Option<bool>,
    /// Also precompile this header of the project's, such as common.h [also HIPKILN_PRECOMPILE]
    #[arg(long, value_name = "NAME")]
    precompile: Vec<String>,
    /// Hide the base folder or Spack's stage from compiles, so that they hit in any other [also HIPKILN_MAP_PATHS]
    ///
    /// The base folder is HIPKILN_BASE_DIR, or else the current one.
    #[arg(long)]
    map_paths: bool,
    /// Run every device pass, with no precompiled header, for all of clang's errors [also HIPKILN_ALL_PASSES]
    #[arg(long)]
    all_passes: bool,
    /// Leave device code to be generated at its first use, or by `fill` [also HIPKILN_ON_DEMAND]
    #[arg(long, value_name = "WHAT", num_args = 0..=1, require_equals = true, default_missing_value = "kernels", conflicts_with = "all_passes")]
    on_demand: Option<OnDemand>,
    /// As --on-demand, but generate the kernels of this list at once [also HIPKILN_KERNELS]
    #[arg(long, value_name = "FILE", conflicts_with = "all_passes")]
    kernels: Option<PathBuf>,
    /// Give the command nothing, and only measure it: the baseline
    #[arg(long, conflicts_with_all = ["only_targets", "jobserver", "tensile", "intercept", "precompile", "map_paths", "all_passes", "on_demand", "kernels"])]
    measure_only: bool,
    /// Save the costs as JSON [default: HIPKILN_REPORT]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The build to run
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(
        flatten,
        next_help_heading = "The logic that --tensile gives the generator"
    )]
    choices: logic::Choices,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum JobserverForm {
    /// For any make, Ninja 1.13 and cargo
    Both,
    /// A path, which outlives closed descriptors. It ends make 4.3
    Fifo,
    /// Inherited descriptors, which Ninja does not use
    Pipe,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OnDemand {
    /// Keep the front end's IR, and generate each kernel on its own
    Kernels,
    /// Keep the source, and compile each file as a whole
    Files,
}

impl Args {
    /// The targets of `-t`. No compiler is asked, as the build may bring its own.
    fn target_list(&self) -> Result<Vec<Target>, Error> {
        let mut notes = Vec::new();
        let targets = resolve_targets(&self.targets.join(";"), "the target list", &mut notes)?;
        if targets.is_empty() && !self.targets.is_empty() {
            // As for a build, an empty list leaves the choice to the variables.
            return Build::new().target_list(&mut progress::tell_news);
        }
        for note in notes {
            tell(format_args!("hipkiln: {note}"));
        }
        Ok(targets)
    }

    /// With `--tensile`, the options for pruning the generator's logic.
    fn tensile_choices(&self, list: &[Target]) -> anyhow::Result<Option<Vec<String>>> {
        let choices = self.choices.options(list)?;
        if self.tensile {
            return Ok(Some(choices));
        }
        if let Some(choice) = choices.first() {
            let cause = format!("{choice} prunes a generator's logic; add --tensile");
            return Err(Error::Usage(cause).into());
        }
        Ok(None)
    }

    fn report_destination(&self) -> anyhow::Result<Option<Destination>> {
        let default = environment::get("HIPKILN_REPORT").map(PathBuf::from);
        match self.report.clone().or(default) {
            Some(path) => Ok(Some(Destination::check(&path)?)),
            None => Ok(None),
        }
    }

    fn limits(&self) -> Result<Options, Error> {
        let mut limits = Options::default();
        limits.jobs = self.jobs.map(NonZeroUsize::get);
        limits.memory = self.memory;
        Variables::of_process().limits(limits)
    }

    fn offer(&self) -> reach::Offer<'_> {
        reach::Offer {
            form: match self.jobserver {
                JobserverForm::Both => Form::Both,
                JobserverForm::Fifo => Form::Fifo,
                JobserverForm::Pipe => Form::Pipe,
            },
            names_jobs: self.jobs.is_some(),
            intercept: self.intercept,
            precompile: &self.precompile,
            map_paths: self.map_paths,
            all_passes: self.all_passes,
            on_demand: self.on_demand.map(|what| match what {
                OnDemand::Kernels => settings::Form::Kernels,
                OnDemand::Files => settings::Form::Files,
            }),
            kernels: self.kernels.as_deref(),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    exit_like(measure(&args)?)
}

fn measure(args: &Args) -> anyhow::Result<ExitStatus> {
    let mut meter = Meter::start();
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let list = args.target_list()?;
    let choices = args.tensile_choices(&list)?;
    if !args.measure_only {
        reach::name_targets(&mut command, &list);
    }
    let mut only_targets = OnlyTargets::default();
    if args.only_targets {
        only_targets = OnlyTargets::enforce(&mut command, &list)?;
    }
    if hipkiln_jobs::dry_run() {
        // There is nothing to measure, and the command must hear that make is only asking.
        return Ok(not_started(&args.command[0], &command.exec()));
    }

    let destination = args.report_destination()?;
    let pool = Pool::new(args.limits()?)?;
    let folder = TemporaryFolder::new("hipkiln-run-")
        .context("cannot make a temporary folder; name a writable place with TMPDIR")?;
    only_targets.place_marker(folder.path())?;
    let mut journal = None;
    let mut tensile = None;
    if !args.measure_only {
        args.offer().make(&mut command, &pool, folder.path())?;
        journal = Some(reach::journal_in(folder.path()));
        tensile = hook::offer(&mut command, folder.path(), choices)?;
    } else if args.jobs.is_some() || args.memory.is_some() || !list.is_empty() {
        tell("hipkiln: with --measure-only, the build is only compared with -j, -t and --memory");
    }

    pool.check().map_err(Error::from)?;
    meter.ignore_running();
    let mut child = match Child::start(command) {
        Ok(child) => child,
        Err(error) => return Ok(not_started(&args.command[0], &error)),
    };
    let status = meter.follow(&mut child, pool.jobs());
    let mut saved = meter.report(child.cost, &pool, journal.as_deref());
    saved.outside.targets = reach::amd_ids(&list);
    saved.outside.other_targets = report::other_targets(&saved.report.jobs, &list);
    saved.outside.command = report::recorded_command(&args.command);
    saved.outside.exit_status = status.code().unwrap_or(128 + status.signal().unwrap_or(0));

    tell_closing_lines(args, &saved, &only_targets, folder.path());
    if let Some(destination) = destination {
        save(&saved, &destination, status)?;
    }
    if let Some(tensile) = tensile {
        tensile.finish(&saved.report.jobs, status.success())?;
    }
    Ok(status)
}

fn tell_closing_lines(args: &Args, saved: &Saved, only_targets: &OnlyTargets, folder: &Path) {
    let mut lines = Vec::new();
    if !args.measure_only {
        lines.extend(displaced(saved));
    }
    lines.extend(only_targets.review_outputs(folder));
    lines.extend(hipkiln_measure::show::text::brief(saved));
    for line in lines {
        tell(format_args!("hipkiln: {line}"));
    }
}

fn save(saved: &Saved, destination: &Destination, status: ExitStatus) -> anyhow::Result<()> {
    let result = destination.write(|out| {
        serde_json::to_writer(&mut *out, saved)?;
        writeln!(out)
    });
    match result {
        // The caller must still get the status of a command that has failed.
        Err(error) if !status.success() => {
            tell(format_args!("hipkiln: error: {}", describe(&error)));
            Ok(())
        }
        other => other,
    }
}

/// Says why, and gives the status that a shell would.
pub fn not_started(program: &OsStr, error: &io::Error) -> ExitStatus {
    let cure = match error.kind() {
        io::ErrorKind::NotFound => "check its name and PATH",
        _ => "check that it is a program that you may run",
    };
    tell(format_args!(
        "hipkiln: error: cannot run {program:?}: {error}; {cure}"
    ));
    ExitStatus::from_raw(code_of_failed_start(error) << 8)
}
