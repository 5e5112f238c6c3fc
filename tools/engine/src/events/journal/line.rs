//! A line of a journal, for those who write it and those who read it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::events::progress::Status;
use crate::events::report::Job;
use crate::store::counts::Counts;

/// The format of a line. Keys may be added without changing it.
const VERSION: u32 = 1;

/// One event of a running build. Its [`LineKind`] decides which of the optional keys it has.
#[derive(Serialize, Deserialize)]
pub struct Line {
    version: u32,
    /// What has happened.
    pub event: LineKind,
    /// The process that it speaks of.
    pub pid: i32,
    /// When it was written, in seconds since 1970.
    pub time: f64,
    /// The job that has started or finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// How far the build has come, if it counts its jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<LineStatus>,
    /// A build's closing line, or the text of a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// What a build that has ended spent outside its jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead_seconds: Option<f64>,
    /// What became of a launcher's command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiles: Option<Counts>,
    /// The targets that a launcher took off its command line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<String>,
    /// The working folder of the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

/// What a [`Line`] tells of.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    /// A job has begun.
    Started,
    /// A job has ended, or was found in the cache.
    Finished,
    /// A whole build has ended.
    Done,
    /// A launcher has dealt with its command line.
    Counted,
    /// A launcher has taken targets off its command line.
    Dropped,
    /// A build has left something for `hipkiln run` to say.
    Note,
    /// An event of a later release.
    #[serde(other)]
    Other,
}

/// A [`Status`] as a journal spells it.
#[derive(Serialize, Deserialize)]
pub struct LineStatus {
    /// The jobs that have ended.
    pub done: usize,
    /// The jobs known so far.
    pub total: usize,
    /// The expected time to the end.
    pub seconds_left: Option<f64>,
}

impl From<Status> for LineStatus {
    fn from(status: Status) -> LineStatus {
        LineStatus {
            done: status.done,
            total: status.total,
            seconds_left: status.left.map(|left| left.as_secs_f64()),
        }
    }
}

impl Line {
    /// A line of this process and this moment, with none of the optional keys.
    pub(super) fn new(event: LineKind) -> Line {
        Line {
            version: VERSION,
            event,
            pid: std::process::id() as i32,
            time: now(),
            job: None,
            status: None,
            summary: None,
            overhead_seconds: None,
            compiles: None,
            dropped: Vec::new(),
            folder: None,
        }
    }

    /// Gives nothing for a line that is damaged, or of another version.
    pub fn parse(text: &[u8]) -> Option<Line> {
        let line: Line = serde_json::from_slice(text).ok()?;
        if line.version != VERSION || !is_possible_time(line.time) {
            return None;
        }
        if !is_possible_time(line.overhead_seconds.unwrap_or_default()) {
            return None;
        }
        if let Some(job) = &line.job {
            if !job.times().into_iter().all(is_possible_time) {
                return None;
            }
        }
        Some(line)
    }

    /// Adds it to `text`, with its newline.
    pub(super) fn add_to(&self, text: &mut Vec<u8>) {
        serde_json::to_writer(&mut *text, self).expect("a line holds only text and numbers");
        text.push(b'\n');
    }
}

/// The present time as a line gives it, in seconds since 1970.
pub fn now() -> f64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs_f64()
}

/// A report that took in any other time could not be read again.
fn is_possible_time(seconds: f64) -> bool {
    (0.0..1e11).contains(&seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_written_as_it_was_read() {
        for keys in [
            r#""event":"started","pid":7,"time":1.5,"status":{"done":0,"total":1,"seconds_left":null}"#,
            r#""event":"dropped","pid":7,"time":1.5,"dropped":["gfx90a"],"folder":"/a""#,
            r#""event":"note","pid":7,"time":1.5,"summary":"text""#,
        ] {
            let text = format!("{{\"version\":1,{keys}}}\n");
            let mut written = Vec::new();
            Line::parse(text.as_bytes()).unwrap().add_to(&mut written);
            assert_eq!(String::from_utf8(written).unwrap(), text);
        }
    }
}
