//! One run of an action: what it is given, how it starts commands, and what it gives back.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use hipkiln_jobs::trace::{Observation, Scope};
use hipkiln_jobs::{Output, Runner};

use crate::base::digest::Digest;
use crate::base::{paths, scratch};
use crate::context::Context;
use crate::context::log::outline_of;
use crate::error::{Doing, Error, Result};
use crate::events::history::Breakdown;
use crate::events::label::Label;
use crate::inputs::{Moment, Observed, Roots, Snapshot};
use crate::store::Entry;

pub struct Run<'a, 'r> {
    pub context: &'a Context<'a>,
    pub label: &'a Label,
    pub runner: &'a mut Runner<'r>,
    /// The folder in which the commands run.
    pub dir: &'a str,
    /// The paths of the outputs of the job's inputs.
    pub inputs: &'a [String],
    /// The job's key.
    pub key: Digest,
    /// Its temporary files.
    pub files: scratch::Files,
    pub start: Moment,
    /// Whether the result is only to be compared with another.
    pub is_verification: bool,
    /// What the commands have printed so far.
    pub text: String,
    /// What they have done to files since [`Run::observe`].
    pub observation: Observation,
    /// Is called once, when the job has [reached its milestone](super::Job::has_milestone).
    pub milestone: &'a dyn Fn(),
}

/// What a run gave.
#[derive(Default)]
pub struct Produced {
    /// `None` for a helper that failed a guard. The text then says why.
    pub output: Option<Vec<u8>>,
    pub text: String,
    /// What it read, besides the files in its key.
    pub snapshot: Arc<Snapshot>,
    /// A reason not to cache it that only the run could find.
    pub uncacheable: Option<String>,
    /// Whether the output names a folder that the key leaves out.
    pub names_place: bool,
    /// Files to store with the output, which lists their hashes.
    pub attachments: Vec<String>,
    /// A second key under which to store the output.
    pub alias: Option<Alias>,
    /// The shortcuts that the run took.
    pub breakdown: Breakdown,
    /// Something that the user should hear once.
    pub note: Option<String>,
}

/// Lets a later run that has got half way find the output.
pub struct Alias {
    /// Covers all that the second half of the run depends on.
    pub key: Digest,
    /// What that half printed.
    pub text: String,
    /// A hash of the places that the text names.
    pub place: Option<Digest>,
    /// What that half depended on.
    pub snapshot: Arc<Snapshot>,
    /// The folders that the key and the snapshot leave out.
    pub roots: Roots,
    /// Whether it is the only key, as the job's own dependencies are not all known.
    pub stands_alone: bool,
    /// What that half costs.
    pub cpu_seconds: f64,
}

/// A stored output that a run has found under an [`Alias`].
pub struct Aliased {
    /// The output.
    pub output: Vec<u8>,
    /// What was stored with it.
    pub entry: Entry,
    /// Its dependencies, which hold.
    pub snapshot: Arc<Snapshot>,
}

/// Why a run gave nothing.
pub enum Failure {
    /// A command failed, and the job printed this.
    Exit { text: String, cause: Cause },
    /// The build cannot go on.
    Fatal(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The tool rejected its input, and would do so again.
    Rejected,
    OutOfMemory,
    /// It crashed, was killed, could not start or could not write.
    Accident,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Fatal(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Fatal(error.into())
    }
}

impl<'a> Run<'a, '_> {
    /// Adds a line about this job to the log.
    pub fn log(&self, decision: impl std::fmt::Display) {
        self.context.log.write(self.label, decision);
    }

    /// Starts afresh to observe what the commands do to files.
    pub fn observe(&mut self, scope: Scope) {
        self.observation = Observation::default();
        match self.obstacle_to_observing() {
            Some(why) => self.observation.gap = Some(why.into()),
            None => self.runner.observed = Some(scope),
        }
    }

    /// Ends that, and returns what they have done.
    pub fn stop_observing(&mut self) -> Observation {
        self.runner.observed = None;
        std::mem::take(&mut self.observation)
    }

    /// Ends it too, for a job without roots, and returns what that has depended on.
    pub fn dependencies(&mut self, covered: impl Fn(&str) -> bool) -> Arc<Snapshot> {
        let observation = self.stop_observing();
        let observed = Observed::new(&observation, |path, _| {
            self.is_scratch(path) || covered(path)
        });
        self.context
            .inputs
            .snapshot(&observed, self.dir, Roots::NONE)
    }

    /// Why the commands cannot be observed. Of a node, that only shows in trying.
    pub fn obstacle_to_observing(&self) -> Option<&'a str> {
        match self.runner.node() {
            Some(_) => None,
            None => self.context.obstacle_to_observing(),
        }
    }

    /// Whether a path is in the scratch folder, where all is the job's own or is in its key.
    pub fn is_scratch(&self, path: &str) -> bool {
        self.context.scratch.holds(path)
    }

    /// Looks up the key of an [`Alias`]. The job waits for the remote tier, as it has nothing else
    /// to do.
    pub fn find_alias(
        &self,
        key: Digest,
        roots: &Roots,
        suits: impl Fn(&Entry) -> bool,
    ) -> Option<Aliased> {
        let context = self.context;
        let store = &*context.store;
        let open = |entry: Entry| {
            let digest = entry.output?;
            if !suits(&entry) || context.rejected.contains(digest) {
                return None;
            }
            let snapshot = context
                .inputs
                .check(store, entry.dependencies, self.dir, roots)
                .ok()?;
            Some(Aliased {
                output: store.blob(digest)?,
                entry,
                snapshot,
            })
        };
        let local = store.entries(key).into_iter().find_map(open);
        local.or_else(|| store.remote_entries(key).into_iter().find_map(open))
    }

    /// Starts a command by `start`, and adds what it prints to the text.
    pub fn execute(
        &mut self,
        command: &mut Command,
        start: impl FnOnce(&mut Runner, &mut Command) -> io::Result<Output>,
    ) -> std::result::Result<(), Failure> {
        if self.context.log.is_on() {
            self.log(format_args!("run {}", outline_of(command)));
        }
        let result = start(self.runner, command);
        let program = command.get_program().to_string_lossy();
        let name = paths::file_name(&program);
        let mut output = match result {
            Ok(output) => output,
            Err(error) => {
                self.text += &format!("cannot run {name} ({program}): {error}\n");
                return Err(self.failure(Cause::Accident));
            }
        };
        self.observation
            .extend(std::mem::take(&mut output.observation));
        let printed = String::from_utf8_lossy(&output.text);
        for line in printed.split_inclusive('\n') {
            // clang's closing count names the target, which would make one message look like many.
            if !line.contains(" generated when compiling for ") {
                self.text += line;
            }
        }
        if output.status.success() {
            return Ok(());
        }
        if printed.is_empty() || output.status.signal().is_some() {
            self.text += &format!("{name} ended with {}\n", output.status);
        }
        let cause = if output.out_of_memory() {
            Cause::OutOfMemory
        } else if output.status.code() == Some(1) && !printed.contains("error in backend: IO") {
            Cause::Rejected
        } else {
            Cause::Accident
        };
        Err(self.failure(cause))
    }

    pub fn failure(&mut self, cause: Cause) -> Failure {
        Failure::Exit {
            text: std::mem::take(&mut self.text),
            cause,
        }
    }

    /// The result of a run whose last command wrote `output`.
    pub fn produced(&mut self, output: &str) -> Result<Produced> {
        let output = Some(std::fs::read(output).doing("read the tool's output", output)?);
        Ok(Produced {
            output,
            text: std::mem::take(&mut self.text),
            ..Produced::default()
        })
    }
}

/// The line of a tool's messages that says most.
pub fn first_cause(text: &str) -> &str {
    let line = text
        .lines()
        .find(|line| line.contains("error: ") || line.contains("warning: "));
    line.or(text.lines().next()).unwrap_or_default()
}
