//! The file that `HIPKILN_LOG` names: a line for each decision.

use std::fmt::{self, Display};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::error::{Doing, Result};
use crate::variables::Variables;

#[derive(Default)]
pub(crate) struct Log(Option<File>);

impl Log {
    pub fn open(variables: &Variables) -> Result<Log> {
        let Some(path) = variables.undeclared("HIPKILN_LOG") else { return Ok(Log(None)) };
        let file = OpenOptions::new().append(true).create(true).open(path);
        Ok(Log(Some(file.doing("append to HIPKILN_LOG,", path)?)))
    }

    /// Whether it is worth working out a reason that only the log would show.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Appends `TIME PID SUBJECT: DECISION`.
    pub fn write(&self, subject: impl Display, decision: impl Display) {
        let Some(mut file) = self.0.as_ref() else { return };
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let text = format!("{subject}: {decision}").trim_end().replace('\n', "\\n");
        // One write to a file opened for appending is never mixed with another process's. A log
        // on a full disk is no reason to fail a build.
        let _ = file.write_all(format!("{time:.3} {} {text}\n", std::process::id()).as_bytes());
    }
}

/// A command as a shell would take it.
pub(crate) struct Shell<'a>(pub &'a Command);

impl Display for Shell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [self.0.get_program()].into_iter().chain(self.0.get_args());
        for (index, word) in words.enumerate() {
            let word = word.to_string_lossy();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:@".contains(c);
            f.write_str(if index > 0 { " " } else { "" })?;
            if !word.is_empty() && word.chars().all(is_plain) {
                f.write_str(&word)?;
            } else {
                write!(f, "'{}'", word.replace('\'', r"'\''"))?;
            }
        }
        Ok(())
    }
}
