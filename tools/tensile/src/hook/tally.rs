//! The file in which a generator's processes tell `hipkiln run` what they did, a line for each event.

use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

pub const VARIABLE: &str = "HIPKILN_TENSILE_TALLY";

/// The run's temporary folder, which holds the tally, and goes however its users end.
pub fn folder() -> PathBuf {
    let tally = std::env::var_os(VARIABLE).unwrap_or_default();
    match Path::new(&tally).parent() {
        Some(folder) if folder.is_dir() => folder.into(),
        _ => std::env::temp_dir(),
    }
}

/// Adds an event to the tally, if a run keeps one.
pub fn record(event: impl Display) {
    append(VARIABLE, event);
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
