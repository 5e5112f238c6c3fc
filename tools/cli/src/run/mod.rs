//! `hipkiln run`: any build under one jobserver, measured.

mod environment;
mod targets;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Context;
use hipkiln_engine::{Cache, Error};
use hipkiln_io::environment::get;
use hipkiln_jobs::{Form, Grant, Options, Pool, Slots, TemporaryFolder, parse_size};
use hipkiln_launcher::reach::{cmake, intercept, only_targets};
use hipkiln_measure::sample::{Child, Meter, displaced};
use rustix::process::{Resource, Rlimit};

use hipkiln_io::destination::Destination;
use hipkiln_io::output::tell;
use hipkiln_io::status::exit_like;
use hipkiln_measure::{report, show};
use hipkiln_tensile::{hook, logic};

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
    jobserver: Offer,
    /// Cache the work of Tensile, hipBLASLt's kernel generator, and make it reproducible
    #[arg(long)]
    tensile: bool,
    /// Lead every start of clang for HIP to `hipkiln cc`; false reaches only CMake's [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    intercept: Option<bool>,
    /// Also precompile this header of the project's, such as common.h [also HIPKILN_PRECOMPILE]
    #[arg(long, value_name = "NAME")]
    precompile: Vec<String>,
    /// Give the command nothing, and only measure it: the baseline
    #[arg(long, conflicts_with_all = ["only_targets", "jobserver", "tensile", "intercept", "precompile"])]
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
enum Offer {
    /// For any make, Ninja 1.13 and cargo
    Both,
    /// A path, which outlives closed descriptors. It ends make 4.3
    Fifo,
    /// Inherited descriptors, which Ninja does not use
    Pipe,
}

impl Args {
    fn limits(&self) -> Result<Options, Error> {
        let named = get("HIPKILN_MEMORY").filter(|_| self.memory.is_none());
        let named = named
            .map(|text| parse_size(&text.to_string_lossy()))
            .transpose();
        let mut limits = Options::default();
        limits.jobs = self.jobs.map(NonZeroUsize::get);
        limits.memory = self
            .memory
            .or(named.map_err(|cause| Error::Usage(format!("HIPKILN_MEMORY: {cause}")))?);
        Ok(limits)
    }

    fn form(&self) -> Form {
        match self.jobserver {
            Offer::Both => Form::Both,
            Offer::Fifo => Form::Fifo,
            Offer::Pipe => Form::Pipe,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let status = measure(&args)?;
    if status.signal().is_some() {
        // A core of ours would overwrite the command's.
        let _ = rustix::process::setrlimit(
            Resource::Core,
            Rlimit {
                current: Some(0),
                maximum: Some(0),
            },
        );
    }
    exit_like(status)
}

fn measure(args: &Args) -> anyhow::Result<ExitStatus> {
    let mut meter = Meter::start();
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let list = targets::resolve(&args.targets)?;
    let choices = args.choices.options(&list)?;
    if let (Some(choice), false) = (choices.first(), args.tensile) {
        return Err(Error::Usage(format!(
            "{choice} prunes a generator's logic; add --tensile"
        ))
        .into());
    }
    if !args.measure_only {
        targets::name(&mut command, &list);
    }
    let mut enforced = Vec::new();
    if args.only_targets {
        enforced = targets::amd_ids(&list);
        only_targets::enforce(&mut command, &enforced)?;
    }
    if hipkiln_jobs::dry_run() {
        // There is nothing to measure, and the command must hear that make is only asking.
        return Ok(not_started(args, &command.exec()));
    }
    let path = args
        .report
        .clone()
        .or(get("HIPKILN_REPORT").map(Into::into));
    let destination = path.as_deref().map(Destination::check).transpose()?;
    let pool = Pool::new(args.limits()?)?;
    let folder = TemporaryFolder::new("hipkiln-run-")
        .context("cannot make a temporary folder; name a writable place with TMPDIR")?;
    let markers = folder.path().join(only_targets::FOLDER);
    let _marker = if args.only_targets {
        let marker = only_targets::Marker::create(&markers, &enforced);
        Some(marker.with_context(|| format!("cannot write in {}", markers.display()))?)
    } else {
        None
    };
    let (mut journal, mut tensile) = (None, None);
    if !args.measure_only {
        serve(args, &mut command, &pool, folder.path())?;
        journal = Some(folder.path().join(environment::JOURNAL));
        tensile = hook::offer(&mut command, folder.path(), args.tensile.then_some(choices))?;
    } else if args.jobs.is_some() || args.memory.is_some() || !list.is_empty() {
        tell("hipkiln: with --measure-only, the build is only compared with -j, -t and --memory");
    }

    pool.check().map_err(Error::from)?;
    meter.ignore_running();
    let mut child = match Child::start(command) {
        Ok(child) => child,
        Err(error) => return Ok(not_started(args, &error)),
    };
    let status = meter.follow(&mut child, pool.jobs());
    let mut saved = meter.report(child.cost, &pool, journal.as_deref());
    saved.outside.targets = targets::amd_ids(&list);
    saved.outside.other_targets = targets::others(&saved.report.jobs, &list);
    saved.outside.command = report::recorded_command(&args.command);
    saved.outside.exit_status = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    if let Some(text) = displaced(&saved).filter(|_| !args.measure_only) {
        tell(format_args!("hipkiln: {text}"));
    }
    // Below another run, or a variable of the user's, this run does not know what was asked for.
    if args.only_targets || get(only_targets::VARIABLE).is_none() {
        if let Some(warning) = hipkiln_launcher::review_cut_outputs(&markers, &enforced) {
            tell(format_args!("hipkiln: {warning}"));
        }
    }
    show::text::brief(&saved)
        .iter()
        .for_each(|line| tell(format_args!("hipkiln: {line}")));
    let json =
        |out: &mut dyn Write| serde_json::to_writer(&mut *out, &saved).map(|()| writeln!(out))?;
    match destination.map_or(Ok(()), |destination| destination.write(json)) {
        Err(error) if status.success() => return Err(error),
        Err(error) => tell(format_args!(
            "hipkiln: error: {}",
            hipkiln_io::output::describe(&error)
        )),
        Ok(()) => {}
    }
    tensile.map(hook::Tensile::finish).transpose()?;
    Ok(status)
}

/// Gives the command the jobserver, the memory budget, the journal and the launcher.
fn serve(args: &Args, command: &mut Command, pool: &Pool, folder: &Path) -> anyhow::Result<()> {
    pool.warning()
        .inspect(|warning| tell(format_args!("hipkiln: {warning}")));
    if args.jobs.is_some() && pool.grant() == Grant::Jobserver {
        tell("hipkiln: the outer jobserver sets the limit, not -j");
    } else if Slots::inherited().is_none() {
        Slots::offer(command, &folder.join("slots"), pool.jobs())
            .with_context(|| format!("cannot write in {}", folder.display()))?;
    }
    let exe = std::env::current_exe().context("cannot find hipkiln's own path")?;
    environment::prepare(command, pool, args.form(), folder, &exe)?;
    if get("HIPKILN_REMOTE").is_some() {
        // Every launcher would otherwise go without any cache, and say so only in the build's log.
        Cache::locate(None)?;
    }
    if !args.precompile.is_empty() {
        let mut names = args.precompile.clone();
        names.extend(std::env::var("HIPKILN_PRECOMPILE"));
        command.env("HIPKILN_PRECOMPILE", names.join(","));
    }
    cmake::offer_to_cmake(command, &exe, args.intercept != Some(false));
    if !args.intercept.unwrap_or(intercept::IS_SUPPORTED) {
        // An outer run may have set it.
        command.env_remove(hipkiln_engine::INTERCEPT_VARIABLE);
    } else if let Err(error) = intercept::offer(command, &exe, folder) {
        tell(format_args!(
            "hipkiln: clang is not intercepted: {}",
            hipkiln_io::output::describe(&error)
        ));
    }
    Ok(())
}

/// Says why, and gives the status that a shell would.
fn not_started(args: &Args, error: &std::io::Error) -> ExitStatus {
    let (code, cure) = match error.kind() {
        std::io::ErrorKind::NotFound => (127, "check its name and PATH"),
        _ => (126, "check that it is a program that you may run"),
    };
    tell(format_args!(
        "hipkiln: error: cannot run {:?}: {error}; {cure}",
        args.command[0]
    ));
    ExitStatus::from_raw(code << 8)
}
