//! Stands in front of a compiler, and turns its compiles into jobs of the engine.

mod depfile;
mod line;
mod plan;
mod reason;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_jobs::Pool;

use self::line::CommandLine;
use self::plan::Folder;
use self::reason::Reason;
use crate::action::{Action, Probe, Query};
use crate::cache::{Cache, LocalState};
use crate::context::Context;
use crate::counts::Counts;
use crate::digest::{Digest, Key};
use crate::error::{Error, Result};
use crate::executor::{self, Executor, Finished, Options};
use crate::journal::Journal;
use crate::label::Kind;
use crate::log::Log;
use crate::progress::{Event, Message, Progress};
use crate::report::Job;
use crate::reporter::{Reporter, Start};
use crate::variables::Variables;
use crate::{atomic, flags, module, paths};

/// Every launcher loads the remembered hashes, so they must stay few.
const MOST_HASHES: usize = 2000;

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

/// How the line is counted if it is taken, or else why it is not.
type Outcome = std::result::Result<Counts, Reason>;

/// A line that the launcher takes.
struct Request {
    program: String,
    line: CommandLine,
    folder: Folder,
}

/// Does what `command`, a compiler and its arguments, would do, through the cache.
pub fn launch(command: &[OsString], progress: &mut dyn Progress) -> Result<Launched> {
    let (start, variables) = (Start::now(), Variables::of_process());
    let request = match variables.switch("HIPKILN_DISABLE")? {
        Some(true) => Err(Reason::Disabled),
        _ => understand(command, &variables),
    };
    if let Err(reason @ (Reason::Disabled | Reason::NotHip)) = &request {
        return Ok(decline(command, &variables, reason));
    }
    let progress = &mut Journal::named(progress);
    let cache = Cache::locate(None).and_then(|cache| cache.create().map(|()| Arc::new(cache)));
    let outcome = match (request, &cache) {
        (Err(reason), _) => Err(reason),
        (Ok(_), Err(error)) => Err(Reason::Trouble(error.to_string())),
        (Ok(request), Ok(cache)) => {
            attempt(&request, &variables, Some(cache.clone()), start, progress)?
        }
    };
    let (launched, counts) = match outcome {
        Ok(counts) if counts.failed > 0 => (Launched::Failed, counts),
        Ok(counts) => (Launched::Compiled, counts),
        Err(reason) => {
            if let Reason::Trouble(cause) = &reason {
                progress.event(Event::Note(&format!("compiling without the cache: {cause}")));
            }
            let passed =
                (reason != Reason::NotHip).then(|| (reason.kind(), 1)).into_iter().collect();
            (decline(command, &variables, &reason), Counts { passed, ..Counts::default() })
        }
    };
    if counts.total() > 0 {
        progress.event(Event::Counted(&counts));
        let _ = cache.map(|cache| cache.add_counts(&counts));
    }
    Ok(launched)
}

/// Runs a line as [`launch`] would, but without the cache. The error says why it would not be taken.
pub(crate) fn try_line(command: &[OsString]) -> std::result::Result<(), String> {
    let variables = Variables::of_process();
    let request = understand(command, &variables).map_err(|reason| reason.to_string())?;
    match attempt(&request, &variables, None, Start::now(), &mut |_: Event| {}) {
        Ok(Ok(counts)) if counts.failed > 0 => Err("the compile fails".into()),
        Ok(Ok(_)) => Ok(()),
        Ok(Err(reason)) => Err(reason.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

fn decline(command: &[OsString], variables: &Variables, reason: &Reason) -> Launched {
    if let Ok(log) = Log::open(variables) {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
        log.write(format_args!("cc {}", words.join(" ")), format_args!("passed through: {reason}"));
    }
    Launched::Declined
}

/// Runs the line's jobs, and takes every error that the compiler could get past for a reason.
fn attempt(
    request: &Request,
    variables: &Variables,
    cache: Option<Arc<Cache>>,
    start: Start,
    progress: &mut dyn Progress,
) -> Result<Outcome> {
    match run(request, variables, cache, start, progress) {
        // The compiler will say what is wrong in its own words.
        Err(Error::Toolchain(_)) => Ok(Err(Reason::Refused)),
        Err(Error::Io(cause)) => Ok(Err(Reason::Trouble(cause))),
        other => other,
    }
}

fn understand(command: &[OsString], variables: &Variables) -> std::result::Result<Request, Reason> {
    // A line that cannot be read may still be plain C++, which is not counted.
    let unreadable = || {
        let is_hip = |word: &OsString| {
            ["hip", "offload-arch"].iter().any(|sign| word.to_string_lossy().contains(sign))
        };
        if command.iter().any(is_hip) { Reason::Malformed } else { Reason::NotHip }
    };
    let words: Option<Vec<String>> =
        command.iter().map(|word| word.to_str().map(Into::into)).collect();
    let (Some([name, args @ ..]), Ok(dir)) = (words.as_deref(), paths::current_dir()) else {
        return Err(unreadable());
    };
    let args = flags::expand(args, &dir, &mut Vec::new()).map_err(|_| unreadable())?;
    let line = CommandLine::parse(&args, paths::file_name(name).contains("hipcc"))?;
    let program = paths::which(name, variables.path(), &dir).ok_or(Reason::Malformed)?;
    // Like the driver, it goes by `PWD` if that is one of this folder's names.
    let is_this_folder =
        |pwd: &&str| pwd.starts_with('/') && paths::canonical(pwd).as_ref() == Some(&dir);
    let logical = variables.get("PWD").filter(is_this_folder).unwrap_or(&dir).into();
    Ok(Request { program, line, folder: Folder { logical, real: dir } })
}

fn run(
    request: &Request,
    variables: &Variables,
    cache: Option<Arc<Cache>>,
    start: Start,
    progress: &mut dyn Progress,
) -> Result<Outcome> {
    let (line, dir) = (&request.line, &request.folder.real);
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
    let hashes_key = Key::new("hashes").with(&request.program).finish();
    let hashes = LocalState(cache.clone()).get(hashes_key).unwrap_or_default();
    // Like the compiler itself, it keeps its temporary files in `TMPDIR`.
    let context = Context::new(variables, cache, std::env::temp_dir(), hashes)?;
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
            remember_hashes(&context, hashes_key, request);
            outcome
        })?;
    progress.event(Event::Done(&report));
    Ok(outcome)
}

/// Keeps the hashes of the headers that other compiles will read too, which spares each hit from
/// reading them. Those beside the source or the output are left out, as every compile has its own.
fn remember_hashes(context: &Context, key: Digest, Request { line, folder, .. }: &Request) {
    let files = &context.inputs.files;
    let source = paths::join(&folder.logical, &line.source);
    let own = [&folder.real, &*folder.logical, paths::parent(&source)];
    let (mut hashes, _) = files.to_remember();
    hashes.retain(|path, _| {
        path.starts_with('/') && !own.iter().any(|own| Path::new(path).starts_with(own))
    });
    if hashes.iter().any(|(path, hash)| files.remembered().get(path) != Some(hash)) {
        for (path, hash) in files.remembered() {
            if hashes.len() < MOST_HASHES {
                hashes.entry(path.clone()).or_insert(*hash);
            }
        }
        context.state.put(key, &hashes);
    }
}

fn compile(
    executor: &mut Executor,
    Request { program, line, folder }: &Request,
) -> Result<Outcome> {
    let query = Query::Line { suffix: line.suffix, names_output: line.output.is_some() };
    let (program, args, dir) = (program.clone(), line.args.clone(), folder.logical.to_string());
    let answer = executor.ask(Probe { query, program, args, dir })?;
    if let Some(how) = answer.unfamiliar {
        return Ok(Err(Reason::Steps(how)));
    }
    let is_file = |path: &String| std::fs::metadata(path).is_ok_and(|source| source.is_file());
    let mut sources =
        answer.plan.passes.iter().filter(|pass| pass.compiles()).map(|pass| &pass.source);
    if !sources.all(|source| is_file(source.as_ref().unwrap_or(&line.source))) {
        return Ok(Err(Reason::Malformed));
    }
    let context = executor.context;
    let bind = |pipeline| context.recipe(pipeline, &folder.logical);
    let outputs = match plan::jobs(&mut executor.graph, line, folder, answer.plan, bind) {
        Ok(outputs) => outputs,
        Err(reason) => return Ok(Err(reason)),
    };

    // Nothing is shown or written until it is certain that the compiler need not run after all.
    let mut finished = Vec::new();
    while let Some(job) = executor.next()? {
        if matches!(job.job.action, Action::Remainder(_)) && job.result.is_err() {
            return Ok(Err(Reason::LaterStepFailed));
        }
        finished.push(job);
    }
    let module = module::stem(&line.source);
    executor.reporter.message(&Message { module, targets: &[], text: &answer.text, failed: false });
    let has_failed = finished.iter().any(|finished| finished.result.is_err());
    deliver(&mut executor.reporter, line, outputs, finished, has_failed)?;
    Ok(Ok(count(&executor.reporter.jobs, has_failed)))
}

fn count(jobs: &[Job], has_failed: bool) -> Counts {
    let is_compile =
        |job: &&Job| [Kind::Compile, Kind::Assemble].iter().any(|kind| kind.name() == job.kind);
    let ran: Vec<&Job> = jobs.iter().filter(is_compile).filter(|job| !job.cached).collect();
    let mut counts = Counts::default();
    if has_failed {
        counts.failed = 1;
    } else if ran.is_empty() {
        counts.hits = 1;
    } else if ran.iter().any(|job| job.precompiled) {
        counts.precompiled = 1;
    } else {
        counts.plain = 1;
    }
    counts
}

/// Shows the messages, and writes the depfile and the outputs. Those that were not made are removed.
fn deliver(
    reporter: &mut Reporter,
    line: &CommandLine,
    mut outputs: Vec<Option<String>>,
    mut finished: Vec<Finished>,
    has_failed: bool,
) -> Result<()> {
    finished.sort_by_key(|finished| finished.job.owner);
    let (mut depfile, mut source) = (line.depfile.clone(), line.source.as_str());
    for Finished { job, result } in &finished {
        let text = result.as_ref().map_or_else(|text| text, |artifact| &artifact.text);
        let (module, targets) = (&job.label.module, job.label.target.as_slice());
        reporter.message(&Message { module, targets, text, failed: result.is_err() });
        if let (Action::Compile(unit), Some(depfile), Ok(artifact)) =
            (&job.action, &mut depfile, result)
        {
            depfile.add(unit, &artifact.snapshot);
            source = &unit.source;
        }
    }
    if let Some(depfile) = depfile.filter(|_| !has_failed) {
        atomic::replace(depfile.path.as_ref(), &depfile.rule(source))?;
    }
    for Finished { job, result } in &finished {
        let Some(bytes) = result.as_ref().ok().and_then(|artifact| artifact.bytes()) else {
            continue;
        };
        if let Some(path) = outputs.get_mut(job.owner).and_then(Option::take) {
            atomic::replace(path.as_ref(), bytes)?;
        }
    }
    for path in outputs.into_iter().flatten() {
        if std::fs::metadata(&path).is_ok_and(|old| old.is_file()) {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}
