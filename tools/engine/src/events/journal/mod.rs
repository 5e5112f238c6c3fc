//! Journals: the files of events that `hipkiln run` and `hipkiln watch` read.
//!
//! Many processes append to one journal, and in hipkiln all of them do so through [`Writer`].

mod line;

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use self::line::{Line, LineKind, LineStatus, now};
use crate::base::paths::current_dir;
use crate::events::progress::{Event, Progress};
use crate::events::report::Job;

/// What the name of a build script's journal has before its library's name.
pub const SCRIPT_PREFIX: &str = ".hipkiln-journal-";

/// The journal that `HIPKILN_JOURNAL` names.
pub fn named_path() -> Option<PathBuf> {
    // Cargo is not told of this variable: it changes no output, and differs in every run.
    let path = std::env::var_os("HIPKILN_JOURNAL")?;
    if path.is_empty() {
        return None;
    }
    Some(path.into())
}

/// Tells the journal in `HIPKILN_JOURNAL` of a job that the process `pid` has just finished without
/// the executor. A failure is not reported, as it costs only the job's row in a report.
pub fn record_finished(pid: i32, job: Job) {
    let Some(path) = named_path() else { return };
    let mut line = Line::new(LineKind::Finished);
    line.pid = pid;
    line.job = Some(job);
    let mut text = Vec::new();
    line.add_to(&mut text);
    if let Ok(mut writer) = Writer::open(&path) {
        let _ = writer.append(&text);
    }
}

/// A journal that is open for appending.
pub struct Writer(File);

impl Writer {
    /// Makes the file if it is not there.
    pub fn open(path: &Path) -> io::Result<Writer> {
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        Ok(Writer(file))
    }

    /// Appends whole lines with one write, which is never mixed with another process's.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.0.write_all(lines)
    }
}

/// A [`Progress`] that records each event and passes it on.
pub struct Journal<'a> {
    inner: &'a mut dyn Progress,
    writer: Option<Writer>,
    /// This process's working folder.
    folder: Option<String>,
}

impl<'a> Journal<'a> {
    /// Appends to `HIPKILN_JOURNAL`, if that is set.
    pub fn named(inner: &'a mut dyn Progress) -> Journal<'a> {
        match named_path() {
            Some(path) => Journal::open(&path, inner),
            None => Journal::without_file(inner),
        }
    }

    /// Starts afresh where `hipkiln watch` looks for the library `name` of a build script.
    pub fn of_script(out_dir: &Path, name: &str, inner: &'a mut dyn Progress) -> Journal<'a> {
        let path = out_dir.join(format!("{SCRIPT_PREFIX}{name}"));
        // A new file, rather than an emptied one, tells a watcher to read from the top.
        let _ = fs::remove_file(&path);
        Journal::open(&path, inner)
    }

    fn open(path: &Path, inner: &'a mut dyn Progress) -> Journal<'a> {
        match Writer::open(path) {
            Ok(writer) => Journal {
                inner,
                writer: Some(writer),
                folder: current_dir().ok(),
            },
            Err(error) => {
                let path = path.display();
                let note = format!("no journal is kept: cannot write {path}: {error}");
                inner.event(Event::Note(&note));
                Journal::without_file(inner)
            }
        }
    }

    fn without_file(inner: &'a mut dyn Progress) -> Journal<'a> {
        Journal {
            inner,
            writer: None,
            folder: None,
        }
    }
}

impl Progress for Journal<'_> {
    fn event(&mut self, event: Event<'_>) {
        if let Some(writer) = &mut self.writer {
            if let Err(error) = writer.append(&lines(&event, self.folder.as_deref())) {
                self.writer = None;
                let note = format!("the journal ends here: {error}");
                self.inner.event(Event::Note(&note));
            }
        }
        self.inner.event(event);
    }
}

/// The text that an event adds to a journal.
fn lines(event: &Event, folder: Option<&str>) -> Vec<u8> {
    let mut text = Vec::new();
    let line = match *event {
        Event::Note(_) | Event::Message(_) => return text,
        Event::Started(job, status) => {
            let mut line = Line::new(LineKind::Started);
            line.job = Some(job.clone());
            line.status = Some(status.into());
            line
        }
        Event::Finished(job, status) => {
            let mut line = Line::new(LineKind::Finished);
            line.job = Some(job.clone());
            line.status = Some(status.into());
            line.folder = folder.map(String::from);
            line
        }
        Event::Done(report) => {
            add_cached_jobs(&report.jobs, folder, &mut text);
            let mut line = Line::new(LineKind::Done);
            line.summary = Some(report.to_string());
            line.overhead_seconds = Some(report.overhead_seconds);
            line
        }
        Event::Counted(counts) => {
            let mut line = Line::new(LineKind::Counted);
            line.compiles = Some(counts.clone());
            line
        }
        Event::Dropped(targets) => {
            let mut line = Line::new(LineKind::Dropped);
            line.dropped = targets.to_vec();
            line
        }
        Event::NoteForRun(note) => {
            let mut line = Line::new(LineKind::Note);
            line.summary = Some(note.into());
            line
        }
    };
    line.add_to(&mut text);
    text
}

/// Cached jobs have no events of their own, so they are recorded when the build ends.
fn add_cached_jobs(jobs: &[Job], folder: Option<&str>, text: &mut Vec<u8>) {
    let mut line = Line::new(LineKind::Finished);
    line.folder = folder.map(String::from);
    for job in jobs {
        if !job.ran() {
            line.job = Some(job.clone());
            line.add_to(text);
        }
    }
}
