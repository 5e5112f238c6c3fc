//! Stands in front of a compiler, and turns its compiles into jobs of the engine.

mod compilation;
mod depfile;
mod device_link;
mod plan;
mod reason;
mod remembered;
mod unit_id;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use hipkiln_jobs::Pool;

use self::compilation::{CommandLine, Program};
use self::plan::Folder;
use self::reason::Reason;
use crate::rewrite::{is_configure_probe_line, names_stream};
use hipkiln_engine::INTERCEPT_VARIABLE;
use hipkiln_engine::actions::CompileShortcuts;
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;
use hipkiln_engine::context::log::{Log, outline};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::reporter::Start;
use hipkiln_engine::executor::{self, Options};
use hipkiln_engine::store::cache::Cache;
use hipkiln_engine::store::cache::Table;
use hipkiln_engine::store::counts::Counts;
use hipkiln_engine::store::sampler::Sampler;

/// For each folder, the most memory that one job has needed.
const LARGEST_JOB: Table<u64> = Table::new("largest job");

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
    /// Whether the build has started the compiler itself, and knows nothing of the launcher.
    is_intercepted: bool,
}

/// Does what `command`, a compiler and its arguments, would do, through the cache.
pub fn launch(command: &[OsString], progress: &mut dyn Progress) -> Result<Launched> {
    let (start, variables) = (Start::now(), Variables::of_process());
    let request = match variables.switch("HIPKILN_DISABLE")? {
        Some(true) => Err(Reason::Disabled),
        _ => understand(command, &variables),
    };
    if let Err(reason @ (Reason::Disabled | Reason::NotHip | Reason::ConfigureProbe)) = &request {
        return Ok(decline(command, &variables, reason));
    }
    let progress = &mut Journal::named(progress);
    let cache = Cache::locate(None).and_then(|cache| cache.create().map(|()| Arc::new(cache)));
    let outcome = match (request, &cache) {
        (Err(reason), _) => Err(reason),
        (Ok(_), Err(error)) => Err(Reason::Trouble(error.to_string())),
        (Ok(request), Ok(cache)) => {
            match run(&request, &variables, Some(cache.clone()), start, progress) {
                Err(error) if error.is_io() => Err(Reason::Trouble(error.to_string())),
                outcome => outcome?,
            }
        }
    };
    let (launched, counts) = match outcome {
        Ok(counts) if counts.failed > 0 => (Launched::Failed, counts),
        Ok(counts) => (Launched::Compiled, counts),
        Err(reason) => {
            if let Reason::Trouble(cause) = &reason {
                progress.event(Event::Note(&format!(
                    "compiling without the cache: {cause}"
                )));
            }
            let is_counted = reason != Reason::NotHip;
            let passed = is_counted.then(|| (reason.kind(), 1)).into_iter().collect();
            (
                decline(command, &variables, &reason),
                Counts {
                    passed,
                    ..Counts::default()
                },
            )
        }
    };
    if counts.total() > 0 {
        progress.event(Event::Counted(&counts));
        let _ = cache.map(|cache| cache.add_counts(&counts));
    }
    Ok(launched)
}

/// Runs a line as [`launch`] would, but without the cache. The error says why it would not be taken.
pub fn try_line(command: &[OsString]) -> std::result::Result<(), String> {
    let variables = Variables::of_process();
    let request = understand(command, &variables).map_err(|reason| reason.to_string())?;
    match run(&request, &variables, None, Start::now(), &mut |_: Event| {}) {
        Ok(Ok(counts)) if counts.failed > 0 => Err("the compile fails".into()),
        Ok(Ok(_)) => Ok(()),
        Ok(Err(reason)) => Err(reason.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

fn decline(command: &[OsString], variables: &Variables, reason: &Reason) -> Launched {
    if let (Ok(log), [program, args @ ..]) = (Log::open(variables), command) {
        if !log.is_on() {
            return Launched::Declined;
        }
        let line = outline(program, args, "".as_ref());
        // An option's value may be a secret.
        let why = if let Reason::Option(_) = reason {
            reason.kind()
        } else {
            reason.to_string()
        };
        log.write(
            format_args!("cc {line}"),
            format_args!("passed through: {why}"),
        );
    }
    Launched::Declined
}

fn understand(command: &[OsString], variables: &Variables) -> std::result::Result<Request, Reason> {
    // A line that cannot be read may still be plain C++, which is not counted.
    let unreadable = || {
        let is_hip = |word: &OsString| {
            ["hip", "offload-arch"]
                .iter()
                .any(|sign| word.to_string_lossy().contains(sign))
        };
        if command.iter().any(is_hip) {
            Reason::Malformed
        } else {
            Reason::NotHip
        }
    };
    let words: Option<Vec<String>> = command
        .iter()
        .map(|word| word.to_str().map(Into::into))
        .collect();
    let (Some([name, args @ ..]), Ok(dir)) = (words.as_deref(), paths::current_dir()) else {
        return Err(unreadable());
    };
    let args = flags::expand_for_compiler(args, &dir).map_err(|_| unreadable())?;
    if is_configure_probe_line(&args, &dir) {
        return Err(Reason::ConfigureProbe);
    }
    // Whatever starts the line will say that there is no such program.
    let program = paths::which(name, variables.path(), &dir).ok_or_else(unreadable)?;
    let line = CommandLine::parse(&args, Program::at(&program))?;
    if line.args.iter().any(|arg| names_stream(arg)) {
        return Err(Reason::Option("a pipe for an input".into()));
    }
    // Like the driver, it goes by `PWD` if that is one of this folder's names.
    let is_this_folder =
        |pwd: &&str| pwd.starts_with('/') && paths::canonical(pwd).as_ref() == Some(&dir);
    let logical = variables
        .get("PWD")
        .filter(is_this_folder)
        .unwrap_or(&dir)
        .into();
    // The library that intercepts clang leaves its variable empty.
    let is_intercepted = std::env::var_os(INTERCEPT_VARIABLE).is_some_and(|value| value.is_empty());
    Ok(Request {
        program,
        line,
        folder: Folder { logical, real: dir },
        is_intercepted,
    })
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
    let mut options = Options::new(
        &paths::join(dir, &line.source),
        Sampler::for_verifying(variables, None)?,
    );
    let mut limits = hipkiln_jobs::Options::default();
    // The calling build has granted one job. More need tokens, or its own `-parallel-jobs`.
    limits.jobs_alone = Some(line.jobs.unwrap_or(1));
    let mut pool = Pool::new(variables.limits(limits)?)?;
    pool.use_slots();
    if let Some(text) = pool.warning() {
        progress.event(Event::Note(&format!(
            "{text}, or start the build with `hipkiln run`"
        )));
    }
    let context = remembered::load(variables, cache, &request.program)?;
    let machine = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let budget = variables.get("HIPKILN_BUDGET").map(PathBuf::from);
    if let Some(file) = budget.or_else(|| context.state.lock_file(&format!("budget-{machine}"))) {
        pool.share_budget(file);
    }

    options.assumed_memory = context.state.get(&LARGEST_JOB, dir);
    let (outcome, report) = executor::run(
        &context,
        &pool,
        progress,
        start,
        &options,
        &mut CompileShortcuts::default(),
        |executor| {
            let outcome = work::work(executor, request);
            let peak = executor
                .reporter
                .jobs
                .iter()
                .map(|job| job.peak_rss_bytes)
                .max()
                .unwrap_or(0);
            // It is read again, as another launcher may have raised it meanwhile.
            if peak > 0 && peak > context.state.get(&LARGEST_JOB, dir).unwrap_or(0) {
                context.state.put(&LARGEST_JOB, dir, &peak);
            }
            let source = paths::join(&request.folder.logical, &line.source);
            remembered::save(
                &context,
                &request.program,
                &[dir, &request.folder.logical, paths::parent(&source)],
            );
            match outcome {
                // The compiler will say what is wrong in its own words.
                Err(Error::Toolchain(_)) => Ok(Err(Reason::Refused)),
                other => other,
            }
        },
    )?;
    progress.event(Event::Done(&report));
    Ok(outcome)
}
