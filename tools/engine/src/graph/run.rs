//! One run of an action: what it is given, how it starts commands, and what it gives back.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use hipkiln_jobs::{Output, Runner};

use crate::base::digest::Digest;
use crate::base::{paths, scratch};
use crate::context::Context;
use crate::context::log::outline_of;
use crate::error::{Doing, Error, Result};
use crate::events::history::Breakdown;
use crate::events::label::Label;
use crate::inputs::{Moment, Snapshot};

pub struct Run<'a, 'r> {
    pub context: &'a Context<'a>,
    pub label: &'a Label,
    pub runner: &'a mut Runner<'r>,
    /// The folder in which the commands run.
    pub dir: &'a str,
    /// The paths of the outputs of the job's inputs.
    pub inputs: &'a [String],
    pub files: scratch::Files,
    pub start: Moment,
    /// Whether the result is only to be compared with another.
    pub is_verification: bool,
    /// What the commands have printed so far.
    pub text: String,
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
}

/// Lets a later run that has got half way find the output.
pub struct Alias {
    /// Covers all that the second half of the run depends on.
    pub key: Digest,
    /// What that half printed.
    pub text: String,
    /// A hash of the places that the text names.
    pub place: Digest,
    /// What that half costs.
    pub cpu_seconds: f64,
}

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

impl Run<'_, '_> {
    /// Adds a line about this job to the log.
    pub fn log(&self, decision: impl std::fmt::Display) {
        self.context.log.write(self.label, decision);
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
        let output = match result {
            Ok(output) => output,
            Err(error) => {
                self.text += &format!("cannot run {name} ({program}): {error}\n");
                return Err(self.failure(Cause::Accident));
            }
        };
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
    pub fn produced(&mut self, output: &str, snapshot: Arc<Snapshot>) -> Result<Produced> {
        let output = Some(std::fs::read(output).doing("read the tool's output", output)?);
        Ok(Produced {
            output,
            text: std::mem::take(&mut self.text),
            snapshot,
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
