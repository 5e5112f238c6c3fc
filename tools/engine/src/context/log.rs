//! The file that `HIPKILN_LOG` names: a line for each decision.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::base::variables::Variables;
use crate::clang::flags::{Meaning, meaning_of_name};
use crate::error::{Doing, Result};

/// The driver's and clang's own options that say which step runs.
const STEP_OPTIONS: [&str; 7] = [
    "-###",
    "-cc1",
    "-cc1as",
    "-emit-obj",
    "-emit-llvm-bc",
    "-emit-pch",
    "-include-pch",
];

/// The log. Without the variable it writes nothing.
#[derive(Default)]
pub struct Log(Option<File>);

impl Log {
    /// Opens the file for appending, if one is named.
    pub fn open(variables: &Variables) -> Result<Log> {
        let Some(path) = variables.undeclared("HIPKILN_LOG") else {
            return Ok(Log(None));
        };
        let file = OpenOptions::new().append(true).create(true).open(path);
        let file = file.doing("append to HIPKILN_LOG,", path)?;
        Ok(Log(Some(file)))
    }

    /// Whether it is worth working out a reason that only the log would show.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Appends `TIME PID SUBJECT: DECISION`.
    pub fn write(&self, subject: impl Display, decision: impl Display) {
        let Some(mut file) = self.0.as_ref() else {
            return;
        };
        let time = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs_f64();
        let text = format!("{subject}: {decision}");
        let text = text.trim_end().replace('\n', "\\n");
        let line = format!("{time:.3} {} {text}\n", std::process::id());
        // One write to a file opened for appending is never mixed with another process's. A log
        // on a full disk is no reason to fail a build.
        let _ = file.write_all(line.as_bytes());
    }
}

/// A command line as the log shows it.
///
/// Any argument may be a secret. So it has only the program, the names of files that exist, and the
/// options of a closed list that say what a compiler is to do. A `…` stands for the rest.
pub fn outline(program: &OsStr, args: &[impl AsRef<OsStr>], dir: &Path) -> String {
    let mut text = program.to_string_lossy().into_owned();
    for arg in args {
        let word = arg.as_ref().to_string_lossy();
        if is_mode(&word) || dir.join(arg.as_ref()).is_file() {
            text += &format!(" {word}");
        } else if !text.ends_with(" …") {
            text += " …";
        }
    }
    text
}

/// The [`outline`] of a command that is about to run.
pub(crate) fn outline_of(command: &Command) -> String {
    let args: Vec<&OsStr> = command.get_args().collect();
    let dir = command.get_current_dir().unwrap_or(Path::new(""));
    outline(command.get_program(), &args, dir)
}

fn is_mode(word: &str) -> bool {
    STEP_OPTIONS.contains(&word) || meaning_of_name(word).is_some_and(Meaning::chooses_output)
}
