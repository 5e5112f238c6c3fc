//! Stands in front of a compiler, and turns its compiles into jobs of the engine.

mod depfile;
mod line;
mod plan;
mod reason;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use hipkiln_jobs::Pool;

use self::line::CommandLine;
use self::reason::Reason;
use crate::action::{Action, Probe, Query};
use crate::cache::Cache;
use crate::context::Context;
use crate::digest::Key;
use crate::error::{Error, Result};
use crate::executor::{self, Executor, Finished, Options};
use crate::inputs::Remembered;
use crate::journal::Journal;
use crate::log::Log;
use crate::progress::{Event, Message, Progress};
use crate::reporter::Start;
use crate::variables::Variables;
use crate::{atomic, flags, module, paths};

/// What [`launch`] did with a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launched {
    /// The output has been written.
    Compiled,
    /// The source has errors, which have been reported as messages.
    Failed,
    /// The line was not fully understood: the caller must run the compiler itself.
    Declined,
}

type Outcome = std::result::Result<Launched, Reason>;

/// A line that the launcher takes.
struct Request {
    program: String,
    line: CommandLine,
    dir: String,
}

/// Does what `command`, a compiler and its arguments, would do, through the cache.
pub fn launch(command: &[OsString], progress: &mut dyn Progress) -> Result<Launched> {
    let (start, variables) = (Start::now(), Variables::of_process());
    let request = match variables.switch("HIPKILN_DISABLE")? {
        Some(true) => Err(Reason::Disabled),
        _ => understand(command, &variables),
    };
    let reason = match request
        .map(|request| run(&request, &variables, start, &mut Journal::named(progress)))
    {
        Ok(Ok(Ok(launched))) => return Ok(launched),
        Ok(Ok(Err(reason))) | Err(reason) => reason,
        // The compiler will say what is wrong in its own words.
        Ok(Err(Error::Toolchain(_))) => Reason::Refused,
        // The build that called us can do without us.
        Ok(Err(Error::Io(cause))) => {
            progress.event(Event::Note(&format!("compiling without the cache: {cause}")));
            Reason::Trouble(cause)
        }
        Ok(Err(error)) => return Err(error),
    };
    if let Ok(log) = Log::open(&variables) {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        log.write(format_args!("cc {}", words.join(" ")), format_args!("passed through: {reason}"));
    }
    Ok(Launched::Declined)
}

fn understand(command: &[OsString], variables: &Variables) -> std::result::Result<Request, Reason> {
    let words: Option<Vec<String>> =
        command.iter().map(|word| word.to_str().map(Into::into)).collect();
    let (Some([name, args @ ..]), Ok(dir)) = (words.as_deref(), paths::current_dir()) else {
        return Err(Reason::Malformed);
    };
    let args = flags::expand(args, &dir, &mut Vec::new()).map_err(|_| Reason::Malformed)?;
    let line = CommandLine::parse(&args, paths::file_name(name).contains("hipcc"))?;
    let is_file = std::fs::metadata(&line.source).is_ok_and(|source| source.is_file());
    match paths::which(name, variables.path(), &dir) {
        Some(program) if is_file => Ok(Request { program, line, dir }),
        _ => Err(Reason::Malformed),
    }
}

fn run(
    request: &Request,
    variables: &Variables,
    start: Start,
    progress: &mut dyn Progress,
) -> Result<Outcome> {
    let Request { line, dir, .. } = request;
    // Launchers run side by side, so each source has a history of its own.
    let mut options = Options::new(variables, &paths::join(dir, &line.source), None)?;
    let mut limits = hipkiln_jobs::Options::default();
    // The calling build has granted one job. More need tokens, or its own `-parallel-jobs`.
    limits.jobs_alone = Some(line.jobs.unwrap_or(1));
    let mut pool = Pool::new(variables.limits(limits)?)?;
    pool.use_slots();
    if let Some(text) = pool.warning() {
        progress.event(Event::Note(&format!("{text}, or start the build with `hipkiln run`")));
    }
    let cache = Cache::locate(None).map_err(|error| Error::Io(error.to_string()))?;
    cache.create()?;
    // Like the compiler itself, it keeps its temporary files in `TMPDIR`.
    let context =
        Context::new(variables, Some(Arc::new(cache)), std::env::temp_dir(), Remembered::new())?;
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let budget = variables.get("HIPKILN_BUDGET").map(PathBuf::from);
    if let Some(file) = budget.or_else(|| context.state.lock_file(&format!("budget-{machine}"))) {
        pool.share_budget(file);
    }

    let largest = Key::new("largest job").with(dir).finish();
    options.assumed_memory = context.state.get(largest);
    let (outcome, report) =
        executor::run(&context, &pool, progress, start, &options, |executor| {
            let outcome = compile(executor, request);
            let peak = executor.reporter.jobs.iter().map(|job| job.peak_rss_bytes).max();
            if let Some(peak) = peak.filter(|&peak| peak > context.state.get(largest).unwrap_or(0))
            {
                context.state.put(largest, &peak);
            }
            outcome
        })?;
    progress.event(Event::Done(&report));
    Ok(outcome)
}

fn compile(executor: &mut Executor, Request { program, line, dir }: &Request) -> Result<Outcome> {
    let (query, args) = (Query::Passes(line.suffix), line.args.clone());
    let answer = executor.ask(Probe { query, program: program.clone(), args, dir: dir.clone() })?;
    if let Some(how) = answer.unfamiliar {
        return Ok(Err(Reason::Steps(how)));
    }
    let context = executor.context;
    let bind = |pipeline| context.recipe(pipeline, dir);
    let last = match plan::jobs(&mut executor.graph, line, dir, answer.passes, bind) {
        Ok(last) => executor.graph.job(last).owner,
        Err(reason) => return Ok(Err(reason)),
    };
    let module = module::stem(&line.source);
    executor.reporter.message(&Message { module, targets: &[], text: &answer.text, failed: false });

    let (mut depfile, mut output) = (line.depfile.clone(), None);
    while let Some(Finished { job, result }) = executor.next()? {
        let text = result.as_ref().map_or_else(|text| text, |artifact| &artifact.text);
        let (targets, failed) = (job.label.target.as_slice(), result.is_err());
        executor.reporter.message(&Message { module, targets, text, failed });
        let Ok(artifact) = result else { continue };
        if let (Action::Compile(unit), Some(depfile)) = (&job.action, &mut depfile) {
            depfile.add(unit, &artifact.snapshot);
        }
        if job.owner == last {
            output = Some(artifact);
        }
    }
    let Some(bytes) = output.as_ref().and_then(|artifact| artifact.bytes()) else {
        if std::fs::metadata(&line.output).is_ok_and(|old| old.is_file()) {
            let _ = std::fs::remove_file(&line.output);
        }
        return Ok(Ok(Launched::Failed));
    };
    if let Some(depfile) = depfile {
        atomic::replace(depfile.path.as_ref(), &depfile.rule(&line.source))?;
    }
    atomic::replace(line.output.as_ref(), bytes)?;
    Ok(Ok(Launched::Compiled))
}
