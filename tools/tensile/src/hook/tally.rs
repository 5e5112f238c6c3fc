//! The file in which a generator's processes tell `hipkiln run` what they did.
//!
//! Each event is a line of JSON. `tally.py` writes those of the Python side.

use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const VARIABLE: &str = "HIPKILN_TENSILE_TALLY";

/// Something that the run's closing lines count or mention.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A process has imported a generator.
    Met,
    /// A piece of a generator's work has come to this.
    Work(Work, Outcome),
    /// A cached or quickened result differed from the generator's own.
    Stale,
    /// The cache refused a result, for this cause.
    NotStored(String),
    /// The generator gets no cache, for this reason.
    Declined(String),
    /// The generator is cached as a whole run, for this reason.
    Unknown(String),
    /// A whole run was no hit, for this reason.
    Missed(String),
    /// The helper kernels were built in this many parts.
    Split(usize),
    /// The helper kernels were built whole, for this reason.
    NotSplit(String),
    /// This many kernels will be generated later, by these two programs.
    Deferred {
        kernels: usize,
        python: String,
        assembler: String,
    },
    /// In spite of `--on-demand`, every kernel was generated, for this reason.
    NotDeferred(String),
    /// This many helper kernels will be compiled later.
    HelpersDeferred(usize),
    /// They were compiled now, for this reason.
    HelpersNotDeferred(String),
    /// The generator was given the pruned logic in this folder.
    Pruned(String),
}

/// The kinds of work that are cached.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// The whole run of a generator.
    Run,
    /// A question to the assembler.
    Probe,
    /// The assembly text of a kernel.
    Text,
    Assembly,
    Link,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Made,
    Cached,
    /// It was cached, and a fresh result was the same.
    Checked,
    /// The generator does not read its result.
    Unneeded,
}

/// The events in a tally. A line that a full disk has cut short is left out.
pub fn read(path: &Path) -> Vec<Event> {
    let text = fs::read(path).unwrap_or_default();
    let mut events = Vec::new();
    for line in text.split(|&byte| byte == b'\n') {
        if let Ok(event) = serde_json::from_slice(line) {
            events.push(event);
        }
    }
    events
}

/// The run's temporary folder, which holds the tally, and goes however its users end.
pub fn folder() -> PathBuf {
    let tally = std::env::var_os(VARIABLE).unwrap_or_default();
    match Path::new(&tally).parent() {
        Some(folder) if folder.is_dir() => folder.into(),
        _ => std::env::temp_dir(),
    }
}

/// Adds an event to the tally, if a run keeps one.
pub fn record(event: &Event) {
    let line = serde_json::to_string(event).expect("an event holds only text and numbers");
    append(VARIABLE, line);
}

/// Appends a line to the file that a variable names, if it can. One write to a file that is opened
/// for appending is never mixed with another process's.
pub fn append(variable: &str, line: impl Display) {
    let line = line.to_string().replace('\n', " ") + "\n";
    let path = std::env::var_os(variable).unwrap_or_default();
    if let Ok(mut file) = OpenOptions::new().append(true).create(true).open(path) {
        let _ = file.write_all(line.as_bytes());
    }
}
