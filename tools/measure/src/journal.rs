//! A line of a journal, as builds, launchers and Python workers append them.

use hipkiln_engine::{Counts, Job};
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
    /// The writer's working folder.
    pub folder: Option<String>,
    /// The targets that a launcher took off its line.
    #[serde(default)]
    pub dropped: Vec<String>,
    pub status: Option<Status>,
    pub summary: Option<String>,
    pub compiles: Option<Counts>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Started,
    Finished,
    Done,
    Counted,
    Note,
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
        let line: Line = serde_json::from_slice(text).ok()?;
        let costs = line
            .job
            .iter()
            .flat_map(|job| [job.cpu_seconds, job.saved_cpu_seconds, job.wall_seconds]);
        // A report with such a time could not be read again.
        let possible = costs
            .chain([line.time])
            .all(|time| (0.0..1e11).contains(&time));
        (line.version == 1 && possible).then_some(line)
    }
}
