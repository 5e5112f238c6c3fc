//! A job's temporary files, and the commands that use them.

use std::cell::RefCell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::Ordering;

use hipkiln_jobs::Output;

use super::{Engine, Failure};
use crate::Result;
use crate::error::Doing;

/// Longer arguments go into a response file. Linux takes no single one over 128 KiB.
const LONGEST_LINE: usize = 96 << 10;

/// The files go when this is dropped.
pub(crate) struct Scratch<'a> {
    folder: &'a str,
    number: u64,
    given: RefCell<Vec<String>>,
}

impl Engine<'_> {
    pub fn scratch(&self) -> Scratch<'_> {
        let number = self.scratches.fetch_add(1, Ordering::Relaxed);
        Scratch { folder: &self.scratch, number, given: RefCell::default() }
    }
}

impl Scratch<'_> {
    /// An absolute path that no other job uses.
    pub fn path(&self, name: &str) -> String {
        let path = format!("{}/{}-{name}", self.folder, self.number);
        self.given.borrow_mut().push(path.clone());
        path
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<String> {
        let path = self.path(name);
        std::fs::write(&path, bytes).doing("write", &path)?;
        Ok(path)
    }

    /// A command for a driver, whose own temporary files then land here too.
    pub fn command(&self, program: &str, args: Vec<String>, dir: &str) -> Result<Command> {
        let mut command = self.step(program, args, dir)?;
        command.env("TMPDIR", self.folder).env("PWD", dir);
        Ok(command)
    }

    /// A command for a tool that reads response files.
    pub fn step(&self, program: &str, mut args: Vec<String>, dir: &str) -> Result<Command> {
        if args.iter().map(|arg| arg.len() + 9).sum::<usize>() > LONGEST_LINE {
            // What selects the tool must stay on the line.
            let kept =
                if args[0] == "-flavor" { 2 } else { usize::from(args[0].starts_with("-cc1")) };
            let quote =
                |arg: String| format!("\"{}\"\n", arg.replace('\\', "\\\\").replace('"', "\\\""));
            let text: String = args.drain(kept..).map(quote).collect();
            args.push(format!("@{}", self.write("arguments", text)?));
        }
        let mut command = Command::new(program);
        command.args(args).current_dir(dir);
        Ok(command)
    }

    /// What a command printed, if it succeeded.
    pub fn outcome(
        result: io::Result<Output>,
        program: &str,
    ) -> std::result::Result<String, Failure> {
        let name = crate::paths::file_name(program);
        let output = result.map_err(|error| Failure::Exit {
            text: format!("cannot run {name} ({program}): {error}\n"),
            out_of_memory: false,
        })?;
        // clang's closing count names the target, which would make one message look like many.
        let is_count = |line: &str| line.contains(" generated when compiling for ");
        let text = String::from_utf8_lossy(&output.text);
        let mut text: String = text.split_inclusive('\n').filter(|line| !is_count(line)).collect();
        if output.status.success() {
            return Ok(text);
        }
        if text.is_empty() || output.status.signal().is_some() {
            text += &format!("{name} ended with {}\n", output.status);
        }
        Err(Failure::Exit { text, out_of_memory: output.out_of_memory() })
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        for path in self.given.get_mut() {
            // What stays goes with the whole folder, when the build ends.
            if std::fs::remove_file(&path)
                .is_err_and(|error| error.kind() == io::ErrorKind::IsADirectory)
            {
                let _ = std::fs::remove_dir_all(path);
            }
        }
    }
}
