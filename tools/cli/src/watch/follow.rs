//! Reads one journal as it grows, and says what its builds are doing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hipkiln_build::format_seconds;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::find::PREFIX;
use crate::journal::{Kind, Line};
use crate::output::{print, printable};

pub struct Follower {
    file: File,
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
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let label = match (name(path).strip_prefix(PREFIX), path.ancestors().nth(2).map(name)) {
            (Some(library), Some(folder)) => {
                let package = folder.rsplit_once('-').map_or(&*folder, |(package, _hash)| package);
                format!("{package}/{library}: ")
            }
            _ => String::new(),
        };
        let (partial, running, shown) = Default::default();
        Ok(Follower { file: File::open(path)?, label, partial, running, shown })
    }

    /// Whether a later build has put another file in its place.
    pub fn is_replaced(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Shows what has been written so far by the builds that are still running.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let lines = self.read()?;
        let mut open: BTreeMap<i32, Vec<Line>> = BTreeMap::new();
        for line in lines {
            match line.event {
                Kind::Done => drop(open.remove(&line.pid)),
                _ => open.entry(line.pid).or_default().push(line),
            }
        }
        open.retain(|&pid, _| !matches!(death_of(pid), Err(Errno::SRCH)));
        open.into_values().flatten().try_for_each(|line| self.show(line))
    }

    pub fn advance(&mut self) -> io::Result<()> {
        self.read()?.into_iter().try_for_each(|line| self.show(line))
    }

    /// The builds whose process has gone.
    pub fn gone(&self) -> Vec<i32> {
        let gone = |pid: i32, death: &Option<OwnedFd>| match death {
            Some(death) => super::is_readable(death),
            None => matches!(death_of(pid), Err(Errno::SRCH)),
        };
        self.running.iter().filter(|(pid, death)| gone(**pid, death)).map(|(pid, _)| *pid).collect()
    }

    /// Ends a build whose process has gone, if its last words do not.
    pub fn bury(&mut self, pid: i32) -> io::Result<()> {
        self.advance()?;
        match self.running.remove(&pid) {
            Some(_) => self.say("stopped before its end"),
            None => Ok(()),
        }
    }

    fn read(&mut self) -> io::Result<Vec<Line>> {
        self.file.read_to_end(&mut self.partial)?;
        let whole = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let text: Vec<u8> = self.partial.drain(..whole).collect();
        Ok(text.split(|&byte| byte == b'\n').filter_map(Line::parse).collect())
    }

    fn show(&mut self, line: Line) -> io::Result<()> {
        if line.event == Kind::Done {
            self.running.remove(&line.pid);
            return self.say(line.summary.as_deref().unwrap_or("done"));
        }
        let Some(job) = line.job.filter(|job| !job.cached) else { return Ok(()) };
        let outcome = match line.event {
            Kind::Started => "started".into(),
            _ if job.failed => "failed".into(),
            _ => format_seconds(job.wall_seconds),
        };
        let mut text = format!("{} {} {} ({outcome})", job.kind, job.module, job.target);
        // A writer that counts its jobs also says when it is done.
        if let Some(status) = line.status {
            self.running.entry(line.pid).or_insert_with(|| death_of(line.pid).ok());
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
    pidfd_open(Pid::from_raw(pid.max(0)).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}
