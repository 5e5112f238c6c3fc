//! Caches the whole run of a generator that hipkiln does not know, as one job.
//!
//! The key is the command, its folder, its variables and its descriptors. Under it lie the records of earlier runs,
//! and one of them is replayed if every file that its run touched is as that run found it.

mod descriptors;
mod footprint;
mod printing;
mod record;
mod signals;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;
use std::{env, io};

use anyhow::Context;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::inputs::{Files, Inputs};
use hipkiln_engine::store::Store;
use hipkiln_engine::{Cache, Job};
use hipkiln_jobs::{Cost, TemporaryFolder, trace};

use self::descriptors::Descriptors;
use self::footprint::Footprint;
use self::printing::Relay;
use self::record::{NewRun, Record};
use super::results;
use super::tally::{self, Event, Outcome, Work};
use super::verify::is_drawn_for_verifying;
use hipkiln_io::output::tell;
use hipkiln_io::status::exit_like;

/// Any change to what a record holds, or to what a key covers, changes this.
const FORMAT: &str = "hipkiln: a generator's whole run, format 4";

/// These say how many jobs may run, and where to report. They are not in the key. A `*` stands for
/// any ending.
const LIMITS: &str = "MAKEFLAGS MFLAGS MAKELEVEL CARGO_MAKEFLAGS CMAKE_BUILD_PARALLEL_LEVEL \
    SLURM_* HIPKILN_BUDGET* HIPKILN_CACHE_SIZE HIPKILN_FOR_CARGO HIPKILN_JOBSERVER HIPKILN_JOURNAL \
    HIPKILN_LOG HIPKILN_MEMORY HIPKILN_SLOTS HIPKILN_TENSILE_SAMPLE HIPKILN_TENSILE_TALLY \
    HIPKILN_VERIFY";
/// The generator does not get these. They differ from one login to the next, hold credentials, or
/// would lead its compiles to the cache, whose files would then count among its own.
const WITHHELD: &str = "_ OLDPWD SHLVL COLUMNS LINES DISPLAY DBUS_* MAKE_TERM* SSH_* STY TERM* TMUX* \
    WINDOW WINDOWID XDG_SESSION_* AWS_* HIPKILN_REMOTE* HIPKILN_INTERCEPT";

const CANNOT_PRINT: &str = "cannot pass on what the generator printed";

/// The generator's command, and why it is run in this way.
#[derive(clap::Args)]
pub struct Args {
    /// Why its kernels are not cached one by one
    #[arg(long)]
    reason: String,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

/// Ends as the generator does.
pub fn run(args: Args) -> anyhow::Result<()> {
    let started = Instant::now();
    let cache = Cache::locate(env::var_os("HIPKILN_TENSILE").as_deref().map(Path::new))?;
    let variables: BTreeMap<_, _> = env::vars_os()
        .filter(|(name, _)| !is_among(name.as_bytes(), WITHHELD))
        .collect();
    let descriptors = Descriptors::inherited().context("cannot list the open descriptors")?;
    let key = key(&args.command, &variables, &descriptors)?;
    tally::record(&Event::Unknown(args.reason));

    match replay(&cache, key)? {
        Err(why) => tally::record(&Event::Missed(why)),
        Ok(seconds) => {
            tell("hipkiln: the generator's output comes from the cache");
            tally::record(&Event::Work(Work::Run, Outcome::Cached));
            let mut job = finished_job(started);
            job.cached = true;
            job.saved_cpu_seconds = seconds;
            journal(job);
            results::close(&cache);
            return Ok(());
        }
    }

    let (status, record) = generate(&args.command, &variables, descriptors)?;
    let mut job = finished_job(started);
    job.failed = !status.success();
    journal(job);
    if status.success() {
        match record.map(|record| record.store(&cache, key)) {
            Ok(Ok(())) => tally::record(&Event::Work(Work::Run, Outcome::Made)),
            Ok(Err(error)) => {
                tally::record(&Event::NotStored(hipkiln_io::output::describe(&error)))
            }
            Err(why) => tally::record(&Event::Declined(format!(
                "its run is not traced whole: {why}"
            ))),
        }
        results::close(&cache);
    }
    exit_like(status)
}

/// Replays an earlier run and gives its CPU seconds, or the reason why the newest will not do.
fn replay(store: &dyn Store, key: Digest) -> anyhow::Result<Result<f64, String>> {
    // A generator's output differs from run to run, so a hit cannot be compared with a fresh one.
    if is_drawn_for_verifying()? {
        return Ok(Err("HIPKILN_VERIFY is set".into()));
    }
    let record = match find(store, key) {
        Ok(record) => record,
        Err(why) => return Ok(Err(why)),
    };
    if let Err(error) = record.replay(store) {
        return Ok(Err(format!(
            "the cached files could not be written: {error}"
        )));
    }
    record.print(store).context(CANNOT_PRINT)?;
    record.events.iter().for_each(tally::record);
    Ok(Ok(record.cpu_seconds))
}

fn find(store: &dyn Store, key: Digest) -> Result<Record, String> {
    let inputs = Inputs::new(Files::default());
    let mut first_obstacle = None;
    for is_remote in [false, true] {
        let entries = if is_remote {
            store.remote_entries(key)
        } else {
            store.entries(key)
        };
        for entry in entries {
            match Record::open(store, &inputs, &entry) {
                Ok(record) => {
                    if is_remote {
                        // Without this entry, the next run only asks the remote tier again.
                        let _ = store.add_entry(key, entry);
                    }
                    return Ok(record);
                }
                Err(obstacle) => _ = first_obstacle.get_or_insert(obstacle),
            }
        }
    }
    let never = "no earlier run had this command, folder, variables and descriptors";
    Err(first_obstacle.unwrap_or(never.into()))
}

fn is_among(name: &[u8], list: &str) -> bool {
    list.split_whitespace()
        .any(|listed| match listed.strip_suffix('*') {
            Some(start) => name.starts_with(start.as_bytes()),
            None => name == listed.as_bytes(),
        })
}

fn key(
    command: &[OsString],
    variables: &BTreeMap<OsString, OsString>,
    descriptors: &Descriptors,
) -> anyhow::Result<Digest> {
    let keyed: Vec<_> = variables
        .iter()
        .filter(|(name, _)| !is_among(name.as_bytes(), LIMITS))
        .collect();
    let folder = env::current_dir()
        .context("cannot find the working folder")?
        .into_os_string();
    let parts = (command, folder, keyed, &descriptors.roles);
    Ok(Key::new(FORMAT).with_value(&parts).finish())
}

fn generate(
    words: &[OsString],
    variables: &BTreeMap<OsString, OsString>,
    descriptors: Descriptors,
) -> anyhow::Result<(ExitStatus, io::Result<NewRun>)> {
    let folder = TemporaryFolder::new_in(&tally::folder(), "hipkiln-generator-");
    let folder = folder.context("cannot make a temporary folder; name another TMPDIR")?;
    let own_tally = std::path::absolute(folder.path().join("tally"))?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(variables);
    command
        .env("HIPKILN_TENSILE", "")
        .env(tally::VARIABLE, &own_tally);
    // ROCm 7's own cache in the home folder would be an input that every run changes.
    command.env("TENSILE_DISABLE_HELPER_CACHE", "1");
    // Python then reads the sources, and not bytecode that holds their dates.
    command.env("PYTHONPYCACHEPREFIX", own_tally.with_file_name("bytecode"));

    let footprint = Footprint::new(own_files(own_tally.with_file_name("")), descriptors);
    let (status, record) = match launcher(variables) {
        // Such a program keeps state of its own, and may start a server that must outlive the run.
        Some(name) => (
            command.status()?,
            Err(io::Error::other(format!("{name} is set"))),
        ),
        None => run_traced(command, footprint)?,
    };
    let events = tally::read(&own_tally);
    events.iter().for_each(tally::record);
    Ok((status, record.map(|record| NewRun { events, ..record })))
}

fn run_traced(
    mut command: Command,
    mut footprint: Footprint,
) -> anyhow::Result<(ExitStatus, io::Result<NewRun>)> {
    let relay = Relay::new(&mut command, &footprint.descriptors)?;
    let traced = trace::run(
        &mut command,
        &mut footprint,
        signals::pass_on_to,
        signals::stop_passing_on,
    );
    let traced = traced.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let printed = relay.finish().context(CANNOT_PRINT)?;
    if let Some(gap) = traced.gap {
        return Ok((traced.status, Err(gap)));
    }
    let run = printed.and_then(|printed| {
        let (dependencies, outputs) = footprint.finish()?;
        Ok(NewRun {
            dependencies,
            outputs,
            printed,
            events: Vec::new(),
            cpu_seconds: Cost::of_children().cpu_seconds,
        })
    });
    Ok((traced.status, run))
}

fn launcher(variables: &BTreeMap<OsString, OsString>) -> Option<&'static str> {
    let is_set = |name: &&str| {
        variables
            .get(&OsString::from(name))
            .is_some_and(|it| !it.is_empty())
    };
    [
        "Tensile_CXX_COMPILER_LAUNCHER",
        "Tensile_ASM_COMPILER_LAUNCHER",
    ]
    .into_iter()
    .find(is_set)
}

/// The files through which the run gets its limits and its hook.
fn own_files(folder: PathBuf) -> Vec<PathBuf> {
    let named = [
        "HIPKILN_HOOK",
        "HIPKILN_BUDGET",
        "HIPKILN_SLOTS",
        "HIPKILN_JOURNAL",
    ];
    let mut files: Vec<PathBuf> = named
        .iter()
        .filter_map(env::var_os)
        .map(PathBuf::from)
        .collect();
    // One below /proc is a descriptor, whose number says nothing of what another process has there.
    let jobservers = hipkiln_jobs::jobserver_paths();
    files.extend(
        jobservers
            .into_iter()
            .filter(|path| !path.starts_with("/proc")),
    );
    files.push(folder);
    files.retain(|path| path.is_absolute());
    files
}

/// This process is the tracer, which a plain build does not have.
fn finished_job(started: Instant) -> Job {
    let mut job = Job::default();
    job.kind = "generate".into();
    job.module = "TensileCreateLibrary".into();
    job.wall_seconds = started.elapsed().as_secs_f64();
    job.overhead_seconds = Cost::own().cpu_seconds;
    job.cpu_seconds = job.overhead_seconds + Cost::of_children().cpu_seconds;
    job
}

fn journal(job: Job) {
    hipkiln_engine::events::journal::record_finished(std::process::id() as i32, job);
}
