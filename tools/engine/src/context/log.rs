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

#[derive(Default)]
pub struct Log(Option<File>);

impl Log {
    pub fn open(variables: &Variables) -> Result<Log> {
        let Some(path) = variables.undeclared("HIPKILN_LOG") else {
            return Ok(Log(None));
        };
        let file = OpenOptions::new().append(true).create(true).open(path);
        Ok(Log(Some(file.doing("append to HIPKILN_LOG,", path)?)))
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
        let text = format!("{subject}: {decision}")
            .trim_end()
            .replace('\n', "\\n");
        // One write to a file opened for appending is never mixed with another process's. A log
        // on a full disk is no reason to fail a build.
        let _ = file.write_all(format!("{time:.3} {} {text}\n", std::process::id()).as_bytes());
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

pub fn outline_of(command: &Command) -> String {
    let args: Vec<_> = command.get_args().collect();
    outline(
        command.get_program(),
        &args,
        command.get_current_dir().unwrap_or(Path::new("")),
    )
}

fn is_mode(word: &str) -> bool {
    let steps = [
        "-###",
        "-cc1",
        "-cc1as",
        "-emit-obj",
        "-emit-llvm-bc",
        "-emit-pch",
        "-include-pch",
    ];
    steps.contains(&word) || meaning_of_name(word).is_some_and(Meaning::chooses_output)
}
