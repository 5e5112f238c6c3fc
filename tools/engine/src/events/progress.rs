//! What a build tells whoever is watching.

use std::fmt;
use std::time::Duration;

use hipkiln_object::Target;

use crate::events::report::{Job, Report};
use crate::store::counts::Counts;

/// Hears of a build as it goes. Any `FnMut(Event)` is one.
pub trait Progress {
    /// Called on the thread that started the build.
    fn event(&mut self, event: Event<'_>);
}

impl<F: FnMut(Event<'_>)> Progress for F {
    fn event(&mut self, event: Event<'_>) {
        self(event);
    }
}

/// Something that has happened in a build.
#[non_exhaustive]
pub enum Event<'a> {
    /// A line that the user should see.
    Note(&'a str),
    /// A job has begun.
    Started(&'a Job, Status),
    /// A job that was not in the cache has ended.
    Finished(&'a Job, Status),
    /// A compiler or generator has printed something, now or when its result was cached.
    Message(&'a Message<'a>),
    /// The build has ended, well or not.
    Done(&'a Report),
    /// The launcher has dealt with a line that has HIP sources.
    Counted(&'a Counts),
    /// The launcher has taken these targets off a line, as they are not the site's.
    Dropped(&'a [String]),
    /// A line that the `hipkiln run` above this build will show, once for all its builds.
    NoteForRun(&'a str),
}

/// How far a build has come. Only jobs that have to run are counted.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The jobs that have ended.
    pub done: usize,
    /// The jobs known so far. It grows when a generator has run.
    pub total: usize,
    /// The expected time to the end, once there is something to go by.
    pub left: Option<Duration>,
}

/// A tool's output, given once for all the targets that had it.
#[derive(Debug)]
pub struct Message<'a> {
    /// The module.
    pub module: &'a str,
    /// The targets.
    pub targets: &'a [Target],
    /// What was printed.
    pub text: &'a str,
    /// Whether the job failed.
    pub failed: bool,
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.failed {
            "failed"
        } else {
            "has messages"
        };
        let targets: Vec<String> = self.targets.iter().map(Target::to_string).collect();
        let targets = targets.join(", ");
        let text = self.text.trim_end();
        write!(f, "{} {verb} for {targets}:\n{text}", self.module)
    }
}
