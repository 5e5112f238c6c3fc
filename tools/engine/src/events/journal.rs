//! Appends a build's events to files that `hipkiln run` and `hipkiln watch` read.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;

use crate::events::progress::{Event, Progress, Status};
use crate::events::report::Job;
use crate::store::counts::Counts;

/// The format of a line. Keys may be added without changing it.
const VERSION: u32 = 1;

/// A [`Progress`] that records each event and passes it on.
pub struct Journal<'a> {
    inner: &'a mut dyn Progress,
    file: Option<File>,
    /// The writer's working folder.
    folder: Option<String>,
}

#[derive(Serialize)]
struct Record<'a> {
    version: u32,
    event: &'static str,
    pid: u32,
    /// Seconds since 1970.
    time: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<&'a Job>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Steps>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiles: Option<&'a Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<&'a str>,
}

#[derive(Serialize)]
struct Steps {
    done: usize,
    total: usize,
    seconds_left: Option<f64>,
}

impl<'a> Journal<'a> {
    /// Appends to `HIPKILN_JOURNAL`, if that is set.
    pub fn named(inner: &'a mut dyn Progress) -> Journal<'a> {
        // Cargo is not told of this variable: it changes no output, and differs in every run.
        match std::env::var_os("HIPKILN_JOURNAL").filter(|path| !path.is_empty()) {
            Some(path) => Journal::open(path.as_ref(), inner),
            None => Journal {
                inner,
                file: None,
                folder: None,
            },
        }
    }

    /// Starts afresh where `hipkiln watch` looks for the library `name` of a build script.
    pub fn of_script(out_dir: &Path, name: &str, inner: &'a mut dyn Progress) -> Journal<'a> {
        let path = out_dir.join(format!(".hipkiln-journal-{name}"));
        // A new file, rather than an emptied one, tells a watcher to read from the top.
        let _ = fs::remove_file(&path);
        Journal::open(&path, inner)
    }

    fn open(path: &Path, inner: &'a mut dyn Progress) -> Journal<'a> {
        let file = OpenOptions::new().append(true).create(true).open(path);
        if let Err(error) = &file {
            let note = format!(
                "no journal is kept: cannot write {}: {error}",
                path.display()
            );
            inner.event(Event::Note(&note));
        }
        Journal {
            inner,
            file: file.ok(),
            folder: crate::base::paths::current_dir().ok(),
        }
    }
}

impl Progress for Journal<'_> {
    fn event(&mut self, event: Event<'_>) {
        // One write to a file opened for appending is never mixed with another process's.
        let append = |file: &mut File| file.write_all(&lines(&event, self.folder.as_deref()));
        if let Some(Err(error)) = self.file.as_mut().map(append) {
            self.file = None;
            self.inner
                .event(Event::Note(&format!("the journal ends here: {error}")));
        }
        self.inner.event(event);
    }
}

fn lines(event: &Event, folder: Option<&str>) -> Vec<u8> {
    let time = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64();
    let pid = std::process::id();
    let compiles = if let Event::Counted(counts) = event {
        Some(*counts)
    } else {
        None
    };
    let dropped = if let Event::Dropped(targets) = event {
        Some(*targets)
    } else {
        None
    };
    let mut text = Vec::new();
    let mut add = |event, job: Option<&Job>, status: Option<&Status>, summary| {
        let status = status.map(|status| Steps {
            done: status.done,
            total: status.total,
            seconds_left: status.left.map(|left| left.as_secs_f64()),
        });
        let (version, folder) = (VERSION, folder.filter(|_| event == "finished"));
        let line = Record {
            version,
            event,
            pid,
            time,
            job,
            status,
            summary,
            compiles,
            dropped,
            folder,
        };
        serde_json::to_writer(&mut text, &line).expect("a line holds only text and numbers");
        text.push(b'\n');
    };
    match event {
        Event::Started(job, status) => add("started", Some(job), Some(status), None),
        Event::Finished(job, status) => add("finished", Some(job), Some(status), None),
        Event::Done(report) => {
            // Cached jobs have no events of their own.
            for job in report.jobs.iter().filter(|job| !job.ran()) {
                add("finished", Some(job), None, None);
            }
            add("done", None, None, Some(report.to_string()));
        }
        Event::Counted(_) => add("counted", None, None, None),
        Event::Dropped(_) => add("dropped", None, None, None),
        Event::NoteForRun(text) => add("note", None, None, Some((*text).into())),
        Event::Note(_) | Event::Message(_) => {}
    }
    text
}
