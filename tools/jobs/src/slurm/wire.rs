//! What a queue and a node's server say to each other, through `srun`: one JSON value a line.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cost::Cost;
use crate::trace::{Observation, Scope};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes first, with the paths that the node must see.
    Greet(Vec<String>),
    Run(CommandLine, Option<Scope>),
    Ask(Value),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready {
        version: String,
        cpus: usize,
        memory: u64,
        unseen: Option<usize>,
    },
    Ran {
        status: i32,
        text: String,
        cost: Cost,
        observation: Observation,
    },
    Answer(Value),
    Failed(String),
}

/// A request's number, its reply, and the CPU seconds that the server itself has used so far.
pub type Replied = (u64, Reply, f64);

/// A command.
#[derive(Serialize, Deserialize)]
pub struct CommandLine {
    program: String,
    args: Vec<String>,
    dir: String,
    /// What it adds to the environment, or takes from it.
    env: Vec<(String, Option<String>)>,
}

impl CommandLine {
    pub fn of(command: &Command) -> io::Result<CommandLine> {
        let text = |text: &OsStr| {
            let wrong = || io::Error::other(format!("{text:?} is not valid UTF-8"));
            text.to_str().map(str::to_owned).ok_or_else(wrong)
        };
        let setting =
            |(name, value): (_, Option<_>)| Ok((text(name)?, value.map(text).transpose()?));
        let dir = std::path::absolute(command.get_current_dir().unwrap_or(".".as_ref()))?;
        Ok(CommandLine {
            program: text(command.get_program())?,
            args: command.get_args().map(text).collect::<io::Result<_>>()?,
            dir: text(dir.as_os_str())?,
            env: command.get_envs().map(setting).collect::<io::Result<_>>()?,
        })
    }

    pub fn command(self) -> Command {
        let mut command = Command::new(self.program);
        command.args(self.args).current_dir(self.dir);
        for (name, value) in self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// Writes whole lines, from any thread.
pub struct LineWriter<W>(Mutex<W>);

impl<W: Write> LineWriter<W> {
    pub fn new(to: W) -> LineWriter<W> {
        LineWriter(Mutex::new(to))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write_all(&line)
    }

    /// Sends an empty line, unless another is on its way. For when half a line has arrived.
    ///
    /// Slurm forwards a line in pieces of 1 KiB, and TCP holds the later ones until the first is
    /// acknowledged. That takes 40 ms, unless some data is going back.
    pub fn acknowledge(&self) {
        // If the reader has gone, the next message will say so.
        let _ = self.0.try_lock().map(|mut to| to.write_all(b"\n"));
    }
}

/// Puts lines together again.
#[derive(Default)]
pub struct LineReader(Vec<u8>);

impl LineReader {
    /// Reads once, and returns the messages that are now whole, or `None` at the end.
    ///
    /// Other lines are skipped, as a site's task prolog may print some.
    pub fn read<T: DeserializeOwned>(&mut self, mut from: impl Read) -> Option<Vec<T>> {
        let mut piece = [0; 64 << 10];
        let piece = match from.read(&mut piece) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => &[],
            Ok(0) | Err(_) => return None,
            Ok(length) => &piece[..length],
        };
        let whole = piece
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map(|end| self.0.len() + end + 1);
        self.0.extend(piece);
        let lines: Vec<u8> = self.0.drain(..whole.unwrap_or(0)).collect();
        let lines = lines.split(|&byte| byte == b'\n');
        Some(
            lines
                .filter_map(|line| serde_json::from_slice(line).ok())
                .collect(),
        )
    }

    pub fn is_in_a_line(&self) -> bool {
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_and_other_output_is_skipped() {
        let mut reader = LineReader::default();
        let mut read = |piece: &str| reader.read::<Vec<u8>>(piece.as_bytes());
        assert_eq!(read("Welcome!\n[1]\n\n[2,"), Some(vec![vec![1]]));
        assert_eq!(read("3"), Some(vec![]));
        assert_eq!(read("]\n[4]\n[5"), Some(vec![vec![2, 3], vec![4]]));
        assert_eq!(read(""), None);
    }
}
