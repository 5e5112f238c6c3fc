//! A line of a journal, as builds, launchers and Python workers append them.

use hipkiln_build::Job;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Line {
    version: u32,
    pub event: Kind,
    /// The process that wrote it.
    pub pid: i32,
    /// When it was written, in seconds since 1970.
    pub time: f64,
    pub job: Option<Job>,
    pub status: Option<Status>,
    pub summary: Option<String>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Started,
    Finished,
    Done,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Status {
    pub done: usize,
    pub total: usize,
    pub seconds_left: Option<f64>,
}

impl Line {
    /// Nothing for a line that is damaged, or of another version.
    pub fn parse(text: &[u8]) -> Option<Line> {
        serde_json::from_slice(text).ok().filter(|line: &Line| line.version == 1)
    }
}
