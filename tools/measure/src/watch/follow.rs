//! Reads one journal as it grows, and says what its builds are doing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hipkiln_engine::format_seconds;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::find::PREFIX;
use crate::journal::{Kind, Line};
use hipkiln_io::output::{print, printable};

/// Far more than one job takes.
const MOST_LINE_MIB: usize = 1;

pub struct Follower {
    path: PathBuf,
    file: BufReader<File>,
    /// What its lines begin with.
    label: String,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    /// The builds that have begun and not ended, each with what to `poll` for its death.
    pub running: BTreeMap<i32, Option<OwnedFd>>,
    /// Whether any build has been shown.
    pub shown: bool,
}

impl Follower {
    pub fn open(path: &Path) -> io::Result<Follower> {
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let label = match (
            name(path).strip_prefix(PREFIX),
            path.ancestors().nth(2).map(name),
        ) {
            (Some(library), Some(folder)) => {
                let package = folder
                    .rsplit_once('-')
                    .map_or(&*folder, |(package, _hash)| package);
                format!("{package}/{library}: ")
            }
            _ => String::new(),
        };
        let (partial, running, shown) = Default::default();
        let file = BufReader::new(File::open(path)?);
        Ok(Follower {
            path: path.into(),
            file,
            label,
            partial,
            running,
            shown,
        })
    }

    /// Whether a later build has put another file in its place.
    pub fn is_replaced(&self) -> bool {
        self.file
            .get_ref()
            .metadata()
            .is_ok_and(|file| file.nlink() == 0)
    }

    /// Shows what has been written so far by the builds that are still running.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let mut open: BTreeMap<i32, Vec<Line>> = BTreeMap::new();
        while let Some(line) = self.next_line()? {
            match line.event {
                Kind::Done => drop(open.remove(&line.pid)),
                Kind::Counted => {}
                _ => open.entry(line.pid).or_default().push(line),
            }
        }
        open.retain(|&pid, _| !matches!(death_of(pid), Err(Errno::SRCH)));
        open.into_values()
            .flatten()
            .try_for_each(|line| self.show(line))
    }

    pub fn advance(&mut self) -> io::Result<()> {
        while let Some(line) = self.next_line()? {
            self.show(line)?;
        }
        Ok(())
    }

    /// The builds whose process has gone.
    pub fn gone(&self) -> Vec<i32> {
        let gone = |pid: i32, death: &Option<OwnedFd>| match death {
            Some(death) => super::is_readable(death),
            None => matches!(death_of(pid), Err(Errno::SRCH)),
        };
        self.running
            .iter()
            .filter(|(pid, death)| gone(**pid, death))
            .map(|(pid, _)| *pid)
            .collect()
    }

    /// Ends a build whose process has gone, if its last words do not.
    pub fn bury(&mut self, pid: i32) -> io::Result<()> {
        self.advance()?;
        match self.running.remove(&pid) {
            Some(_) => self.say("stopped before its end"),
            None => Ok(()),
        }
    }

    /// The next line that is whole and understood, if one has been written yet.
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = (MOST_LINE_MIB << 20) - self.partial.len();
            let read = self
                .file
                .by_ref()
                .take(room as u64)
                .read_until(b'\n', &mut self.partial)?;
            if self.partial.ends_with(b"\n") {
                if let Some(line) = Line::parse(&std::mem::take(&mut self.partial)) {
                    return Ok(Some(line));
                }
            } else if read < room {
                return Ok(None);
            } else {
                return Err(io::Error::other(format!(
                    "{} is not a journal, as it has a line of over {MOST_LINE_MIB} MiB; name a \
                     cargo target folder or the file in HIPKILN_JOURNAL",
                    self.path.display()
                )));
            }
        }
    }

    fn show(&mut self, line: Line) -> io::Result<()> {
        if line.event == Kind::Done {
            self.running.remove(&line.pid);
            return self.say(line.summary.as_deref().unwrap_or("done"));
        }
        let Some(job) = line.job.filter(|job| job.ran()) else {
            return Ok(());
        };
        let outcome = match line.event {
            Kind::Started => "started".into(),
            _ if job.failed => "failed".into(),
            _ => format_seconds(job.wall_seconds),
        };
        let mut text = format!("{} {} {} ({outcome})", job.kind, job.module, job.target);
        // A writer that counts its jobs also says when it is done.
        if let Some(status) = line.status {
            self.running
                .entry(line.pid)
                .or_insert_with(|| death_of(line.pid).ok());
            text = format!("[{}/{}] {text}", status.done, status.total);
            if let Some(left) = status.seconds_left.filter(|_| status.done < status.total) {
                text += &format!(", ETA {}", format_seconds(left));
            }
        }
        self.say(&text)
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.shown = true;
        print(printable(&format!("{}{text}", self.label)))
    }
}

/// A descriptor that is readable once the process has ended.
fn death_of(pid: i32) -> rustix::io::Result<OwnedFd> {
    pidfd_open(
        Pid::from_raw(pid.max(0)).ok_or(Errno::SRCH)?,
        PidfdFlags::empty(),
    )
}
