//! Turns the compiles of a line into jobs of the engine, and counts what became of the line.

mod compilation;
mod defer;
mod deliver;
mod depfile;
mod device_link;
mod passes;
mod plan;
mod reason;
mod remembered;
mod request;
mod uncacheable;
mod unit_id;
mod work;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_engine::actions::CompileShortcuts;
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::context::Context;
use hipkiln_engine::context::log::{Log, outline};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::reporter::Start;
use hipkiln_engine::executor::{self, Executor, Options};
use hipkiln_engine::store::cache::Cache;
use hipkiln_engine::store::counts::Counts;
use hipkiln_engine::store::sampler::Sampler;
use hipkiln_jobs::Pool;

pub(crate) use self::reason::Reason;
use self::reason::Stop;
use self::request::Request;
use crate::line::Invocation;

/// What [`launch`] did with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launched {
    /// The output has been written.
    Compiled,
    /// The source has errors, which have been reported as messages.
    Failed,
    /// The line was not fully understood: the caller must run the compiler itself.
    Declined,
}

/// What became of a line that the launcher has looked at.
enum Outcome {
    /// It was taken, and is counted so.
    Taken(Counts),
    Declined(Reason),
}

/// Does what the compiler would do, through the cache.
pub(crate) fn launch(
    invocation: &Invocation,
    has_other_cache: bool,
    variables: &Variables,
    progress: &mut dyn Progress,
) -> Result<Launched> {
    let start = Start::now();
    let request = Request::new(invocation, has_other_cache, variables);
    // These lines are not counted, so they need not pay for the cache or the journal.
    if let Err(reason @ (Reason::NotHip | Reason::ConfigureProbe)) = &request {
        log_declined(&invocation.command, variables, reason);
        return Ok(Launched::Declined);
    }
    let progress = &mut Journal::named(progress);
    let cache = open_cache();
    let outcome = match (request, &cache) {
        (Err(reason), _) => Outcome::Declined(reason),
        (Ok(_), Err(error)) => Outcome::Declined(Reason::Io(error.to_string())),
        (Ok(request), Ok(cache)) => {
            match run(&request, variables, Some(cache.clone()), start, progress) {
                Err(error) if error.is_io() => Outcome::Declined(Reason::Io(error.to_string())),
                outcome => outcome?,
            }
        }
    };
    let (launched, counts) = match outcome {
        Outcome::Taken(counts) if counts.failed > 0 => (Launched::Failed, counts),
        Outcome::Taken(counts) => (Launched::Compiled, counts),
        Outcome::Declined(reason) => {
            if let Reason::Io(cause) = &reason {
                let note = format!("compiling without the cache: {cause}");
                progress.event(Event::Note(&note));
            }
            log_declined(&invocation.command, variables, &reason);
            (Launched::Declined, reason.counts())
        }
    };
    if counts.total() > 0 {
        progress.event(Event::Counted(&counts));
        if let Ok(cache) = cache {
            // A count that is lost is no reason to fail a compile.
            let _ = cache.add_counts(&counts);
        }
    }
    Ok(launched)
}

/// Runs a compiler and its arguments as `hipkiln cc` would, but without the cache. The error says
/// why the line would not be taken.
pub fn try_line(command: &[OsString]) -> std::result::Result<(), String> {
    let variables = Variables::of_process();
    let invocation = Invocation::read(command, &variables);
    let request =
        Request::new(&invocation, false, &variables).map_err(|reason| reason.to_string())?;
    match run(&request, &variables, None, Start::now(), &mut |_: Event| {}) {
        Ok(Outcome::Taken(counts)) if counts.failed > 0 => Err("the compile fails".into()),
        Ok(Outcome::Taken(_)) => Ok(()),
        Ok(Outcome::Declined(reason)) => Err(reason.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

/// Says in the log, if there is one, why a compiler runs its line itself.
pub(crate) fn log_declined(command: &[OsString], variables: &Variables, reason: &Reason) {
    let Ok(log) = Log::open(variables) else {
        return;
    };
    if !log.is_on() {
        return;
    }
    let line = outline(&command[0], &command[1..], Path::new(""));
    let why = match reason {
        // An option's value may be a secret.
        Reason::Option(_) => reason.kind(),
        _ => reason.to_string(),
    };
    log.write(format!("cc {line}"), format!("passed through: {why}"));
}

fn open_cache() -> Result<Arc<Cache>> {
    let cache = Cache::locate(None)?;
    cache.create()?;
    Ok(Arc::new(cache))
}

fn run(
    request: &Request,
    variables: &Variables,
    cache: Option<Arc<Cache>>,
    start: Start,
    progress: &mut dyn Progress,
) -> Result<Outcome> {
    // Launchers run side by side, so each source has a history of its own.
    let source = paths::join(&request.folder.real, &request.compilation.source);
    let mut options = Options::new(&source, Sampler::for_verifying(variables, None)?);
    let mut pool = join_pool(request, variables, progress)?;
    let context = remembered::load(variables, cache, request.program)?;
    if let Some(file) = budget_file(variables, &context) {
        pool.share_budget(file);
    }
    options.assumed_memory = remembered::largest_job(&context, request);

    let (outcome, report) = executor::run(
        &context,
        &pool,
        progress,
        start,
        &options,
        &mut CompileShortcuts::default(),
        |executor| drive(executor, request),
    )?;
    progress.event(Event::Done(&report));
    Ok(outcome)
}

fn join_pool(
    request: &Request,
    variables: &Variables,
    progress: &mut dyn Progress,
) -> Result<Pool> {
    let mut limits = hipkiln_jobs::Options::default();
    // The calling build has granted one job. More need tokens, or its own `-parallel-jobs`.
    limits.jobs_alone = Some(request.compilation.jobs.unwrap_or(1));
    let mut pool = Pool::new(variables.limits(limits)?)?;
    pool.use_slots();
    if let Some(warning) = pool.warning() {
        let note = format!("{warning}, or start the build with `hipkiln run`");
        progress.event(Event::Note(&note));
    }
    Ok(pool)
}

/// The memory budget of the run above, or else the one of all this machine's users of the cache.
fn budget_file(variables: &Variables, context: &Context) -> Option<PathBuf> {
    if let Some(file) = variables.get("HIPKILN_BUDGET") {
        return Some(file.into());
    }
    let system = rustix::system::uname();
    let machine = system.nodename().to_string_lossy();
    context.state.lock_file(&format!("budget-{machine}"))
}

fn drive(executor: &mut Executor, request: &Request) -> Result<Outcome> {
    let result = work::work(executor, request);
    remembered::save(executor.context, request, &executor.reporter.jobs);
    match result {
        Ok(counts) => Ok(Outcome::Taken(counts)),
        Err(Stop::Decline(reason)) => Ok(Outcome::Declined(reason)),
        // The compiler will say what is wrong in its own words.
        Err(Stop::Error(Error::Toolchain(_))) => Ok(Outcome::Declined(Reason::Refused)),
        Err(Stop::Error(error)) => Err(error),
    }
}
