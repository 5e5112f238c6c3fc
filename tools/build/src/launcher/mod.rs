//! Stands in front of a compiler, and turns its compiles into jobs of the engine.

mod line;
mod passes;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use hipkiln_jobs::{Cost, Options, Pool};

use self::line::Line;
use crate::cache::Cache;
use crate::digest::Key;
use crate::engine::{Engine, Session};
use crate::error::Doing;
use crate::inputs::Remembered;
use crate::journal::Journal;
use crate::setup::{current_dir, limits};
use crate::variables::Variables;
use crate::{Error, Event, Progress, Result, flags, paths};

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

/// Does what `command`, a compiler and its arguments, would do, through the cache.
pub fn launch(command: &[OsString], progress: &mut dyn Progress) -> Result<Launched> {
    let start = (Instant::now(), Cost::own());
    let variables = Variables::of_process();
    let Some((program, line, dir)) = understand(command, &variables) else {
        return Ok(Launched::Declined);
    };
    match in_session(program, &line, &dir, &variables, start, &mut Journal::named(progress)) {
        // The build that called us can do without a cache.
        Err(Error::Io(cause)) => {
            progress.event(Event::Note(&format!("compiling without the cache: {cause}")));
            Ok(Launched::Declined)
        }
        // The compiler will say what is wrong in its own words.
        Err(Error::Toolchain(_)) => Ok(Launched::Declined),
        result => result,
    }
}

fn understand(command: &[OsString], variables: &Variables) -> Option<(String, Line, String)> {
    let words: Vec<String> =
        command.iter().map(|word| word.to_str().map(Into::into)).collect::<Option<_>>()?;
    let (name, dir) = (words.first()?, current_dir().ok()?);
    let args = flags::expand(&words[1..], &dir, &mut Vec::new()).ok()?;
    let line = Line::parse(&args, paths::file_name(name).contains("hipcc"))?;
    let is_file = std::fs::metadata(&line.source).is_ok_and(|source| source.is_file());
    Some((paths::which(name, variables.path(), &dir).filter(|_| is_file)?, line, dir))
}

fn in_session(
    program: String,
    line: &Line,
    dir: &str,
    variables: &Variables,
    start: (Instant, Cost),
    progress: &mut dyn Progress,
) -> Result<Launched> {
    let mut options = Options::default();
    // The calling build has granted one job. More need tokens, or its own `-parallel-jobs`.
    options.jobs_alone = Some(line.jobs.unwrap_or(1));
    let mut pool = Pool::new(limits(options, variables)?)?;
    let cache = Arc::new(Cache::locate(None).map_err(|error| Error::Io(error.to_string()))?);
    cache.create()?;
    let of_machine = || {
        let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        cache.temporaries().join(format!("budget-{}", name.trim()))
    };
    pool.share_budget(variables.get("HIPKILN_BUDGET").map_or_else(of_machine, PathBuf::from));
    let scratch =
        tempfile::tempdir_in(cache.temporaries()).doing("write to", cache.temporaries())?;
    let engine =
        Engine::new(cache.clone(), variables, paths::text(scratch.path())?, Remembered::new());

    // Launchers run side by side, so each source has a history of its own.
    let project = paths::join(dir, &line.source);
    let mut session = Session::new(&engine, &pool, progress, &project, start);
    let largest = Key::new("largest job").with(dir).finish();
    session.assumed_memory = cache.record(largest);
    let result = passes::compile(&mut session, program, line, dir);
    let report = session.tally.report();
    let peak = report.jobs.iter().map(|job| job.peak_rss_bytes).max().filter(|&peak| peak > 0);
    if peak.is_some() && peak > cache.record(largest) {
        engine.or_note(cache.put_record(largest, &peak));
    }
    session.close();
    pool.check()?;
    session.tally.event(Event::Done(&report));
    result
}
