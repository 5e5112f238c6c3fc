//! One run of an action: what it is given, how it starts commands, and what it gives back.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::Arc;

use hipkiln_jobs::{Output, Runner};

use crate::base::{paths, scratch};
use crate::clang::recipe::Unit;
use crate::clang::{clock, flags};
use crate::context::Context;
use crate::context::log::outline_of;
use crate::error::{Doing, Error, Result};
use crate::events::label::Label;
use crate::inputs::{Moment, Snapshot};

/// Longer arguments go into a response file. Linux takes no single one over 128 KiB.
const LONGEST_LINE: usize = 96 << 10;

/// A tool's heap then grows in large steps and huge pages, which saves a twentieth of clang's time.
const MALLOC_SETTINGS: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:\
                               glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432";

/// While this names hipkiln, `hipkiln run` leads each start of clang for HIP to the launcher.
pub const INTERCEPT_VARIABLE: &str = "HIPKILN_INTERCEPT";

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
    /// Whether a compile has [the tripwire](crate::clang::clock) for the date and time.
    pub watches_clock: bool,
    /// What the commands have printed so far.
    pub text: String,
}

/// What a run gave.
#[derive(Default)]
pub struct Produced {
    /// `None` for a header that failed a guard. The text then says why.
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
        Failure::Fatal(Error::Io(error.to_string()))
    }
}

impl Run<'_, '_> {
    /// Runs a tool that starts no processes of its own.
    pub fn step(&mut self, program: &str, args: Vec<String>) -> std::result::Result<(), Failure> {
        let mut command = self.tool(program, args)?;
        self.execute(&mut command, |runner, command| runner.run(command))
    }

    /// As [`Run::step`], with the tool's standard output in a file. A shell opens that, since the
    /// tool may run on a node.
    pub fn step_into(
        &mut self,
        file: &str,
        program: &str,
        args: Vec<String>,
    ) -> std::result::Result<(), Failure> {
        let redirect = ["-c", r#"exec "$@" >"$0""#, file, program].map(String::from);
        let args = [redirect.into(), self.shortened(args)?].concat();
        let mut command = self.tool("/bin/sh", args)?;
        self.execute(&mut command, |runner, command| runner.run(command))
    }

    /// As [`Run::step`], for a tool whose work is useless once it prints a message. On this machine
    /// it then fails at once, as it writes to a pipe that nobody reads.
    pub fn step_until_message(
        &mut self,
        program: &str,
        args: Vec<String>,
    ) -> std::result::Result<(), Failure> {
        let mut command = self.tool(program, args)?;
        let break_stderr = || {
            let (_, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
            Ok(rustix::stdio::dup2_stderr(writer)?)
        };
        // SAFETY: the closure only makes system calls, which is safe between fork and exec.
        unsafe { command.pre_exec(break_stderr) };
        self.execute(&mut command, |runner, command| runner.run(command))
    }

    fn tool(&mut self, program: &str, args: Vec<String>) -> Result<Command> {
        let mut command = self.command(program, args)?;
        if self
            .context
            .variables
            .undeclared("GLIBC_TUNABLES")
            .is_none()
        {
            command.env("GLIBC_TUNABLES", MALLOC_SETTINGS);
        }
        Ok(command)
    }

    /// Runs a driver, with these further variables. Its own temporary files land in the scratch
    /// folder too.
    pub fn driver(
        &mut self,
        program: &str,
        args: Vec<String>,
        variables: &[(&str, &str)],
    ) -> std::result::Result<(), Failure> {
        let mut command = self.command(program, args)?;
        command
            .env("TMPDIR", self.context.scratch.folder()?)
            .env("PWD", self.dir);
        command
            .env_remove(INTERCEPT_VARIABLE)
            .envs(variables.iter().copied());
        self.execute(&mut command, |runner, command| runner.run_tree(command))
    }

    fn command(&mut self, program: &str, args: Vec<String>) -> Result<Command> {
        let mut command = Command::new(program);
        command.args(self.shortened(args)?).current_dir(self.dir);
        Ok(command)
    }

    fn shortened(&mut self, mut args: Vec<String>) -> Result<Vec<String>> {
        if args.iter().map(|arg| arg.len() + 9).sum::<usize>() > LONGEST_LINE {
            // What selects the tool must stay on the line.
            let kept = if args[0] == "-flavor" {
                2
            } else {
                usize::from(args[0].starts_with("-cc1"))
            };
            let text = flags::quote(&args.split_off(kept));
            args.push(format!("@{}", self.files.write("arguments", text)?));
        }
        Ok(args)
    }

    /// Starts a command by `start`, and adds what it prints to the text.
    pub fn execute(
        &mut self,
        command: &mut Command,
        start: impl FnOnce(&mut Runner, &mut Command) -> io::Result<Output>,
    ) -> std::result::Result<(), Failure> {
        if self.context.log.is_on() {
            self.context
                .log
                .write(self.label, format_args!("run {}", outline_of(command)));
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

    /// The options for that tripwire, if this run has it.
    pub fn clock_options(&self, unit: &Unit) -> Vec<String> {
        if self.watches_clock {
            clock::tripwire(unit.words())
        } else {
            Vec::new()
        }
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

/// The front end's options that make it list every file that it reads.
pub(super) fn depfile_options(path: &str) -> [&str; 5] {
    ["-dependency-file", path, "-MT", "x", "-sys-header-deps"]
}
