//! Reads one journal as it grows, and says what its builds are doing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hipkiln_engine::events::journal::{Line, LineKind, SCRIPT_PREFIX};
use hipkiln_engine::{Job, format_seconds};
use hipkiln_io::output::{print, printable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// This is far more than one job takes.
const MOST_LINE_MIB: usize = 1;

pub struct Follower {
    path: PathBuf,
    file: BufReader<File>,
    /// What its printed lines begin with.
    label: String,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    /// The builds that have begun and not ended, by their process, with its pidfd if one was had.
    running: BTreeMap<i32, Option<OwnedFd>>,
    has_shown_a_build: bool,
}

impl Follower {
    pub fn open(path: &Path) -> io::Result<Follower> {
        Ok(Follower {
            path: path.into(),
            file: BufReader::new(File::open(path)?),
            label: script_label(path).unwrap_or_default(),
            partial: Vec::new(),
            running: BTreeMap::new(),
            has_shown_a_build: false,
        })
    }

    pub fn has_shown_a_build(&self) -> bool {
        self.has_shown_a_build
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Each becomes readable when a running build's process ends.
    pub fn pidfds(&self) -> impl Iterator<Item = &OwnedFd> {
        self.running.values().flatten()
    }

    /// Whether a later build has put another file in its place.
    pub fn is_replaced(&self) -> bool {
        let metadata = self.file.get_ref().metadata();
        metadata.is_ok_and(|file| file.nlink() == 0)
    }

    /// Shows what has been written so far by the builds that are still running.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let mut unfinished: BTreeMap<i32, Vec<Line>> = BTreeMap::new();
        while let Some(line) = self.next_line()? {
            match line.event {
                LineKind::Done => {
                    unfinished.remove(&line.pid);
                }
                LineKind::Counted => {}
                _ => unfinished.entry(line.pid).or_default().push(line),
            }
        }
        unfinished.retain(|&pid, _| !is_gone(pid));
        for line in unfinished.into_values().flatten() {
            self.show(line)?;
        }
        Ok(())
    }

    /// Shows the lines that are new.
    pub fn advance(&mut self) -> io::Result<()> {
        while let Some(line) = self.next_line()? {
            self.show(line)?;
        }
        Ok(())
    }

    /// Ends the builds whose process has gone.
    pub fn end_dead_builds(&mut self) -> io::Result<()> {
        let mut dead = Vec::new();
        for (&pid, pidfd) in &self.running {
            let is_dead = match pidfd {
                Some(pidfd) => is_readable(pidfd),
                None => is_gone(pid),
            };
            if is_dead {
                dead.push(pid);
            }
        }
        for pid in dead {
            // Its last line, which ends it properly, may not have been read yet.
            self.advance()?;
            if self.running.remove(&pid).is_some() {
                self.say("stopped before its end")?;
            }
        }
        Ok(())
    }

    /// The next line that is whole and understood, if one has been written yet.
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = (MOST_LINE_MIB << 20) - self.partial.len();
            let mut limited = self.file.by_ref().take(room as u64);
            let read = limited.read_until(b'\n', &mut self.partial)?;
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
        if line.event == LineKind::Done {
            self.running.remove(&line.pid);
            return self.say(line.summary.as_deref().unwrap_or("done"));
        }
        let Some(job) = line.job.filter(Job::ran) else {
            return Ok(());
        };
        let mut text = describe(&job, line.event);
        // A writer that counts its jobs also says when it is done.
        if let Some(status) = line.status {
            let build = self.running.entry(line.pid);
            build.or_insert_with(|| open_pidfd(line.pid).ok());
            text = format!("[{}/{}] {text}", status.done, status.total);
            if status.done < status.total {
                if let Some(left) = status.seconds_left {
                    text += &format!(", ETA {}", format_seconds(left));
                }
            }
        }
        self.say(&text)
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.has_shown_a_build = true;
        print(printable(&format!("{}{text}", self.label)))
    }
}

/// The package and the library of a build script's journal, which lies in `PACKAGE-HASH/out`.
fn script_label(journal: &Path) -> Option<String> {
    let name = journal.file_name()?.to_string_lossy();
    let library = name.strip_prefix(SCRIPT_PREFIX)?;
    let folder = journal.ancestors().nth(2)?;
    let folder = folder.file_name().unwrap_or_default().to_string_lossy();
    let (package, _hash) = folder.rsplit_once('-').unwrap_or((&folder, ""));
    Some(format!("{package}/{library}: "))
}

fn describe(job: &Job, event: LineKind) -> String {
    let outcome = if event == LineKind::Started {
        "started".into()
    } else if job.failed {
        "failed".into()
    } else {
        format_seconds(job.wall_seconds)
    };
    format!("{} {} {} ({outcome})", job.kind, job.module, job.target)
}

fn open_pidfd(pid: i32) -> rustix::io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid.max(0)).ok_or(Errno::SRCH)?;
    pidfd_open(pid, PidfdFlags::empty())
}

fn is_gone(pid: i32) -> bool {
    matches!(open_pidfd(pid), Err(Errno::SRCH))
}

fn is_readable(fd: &OwnedFd) -> bool {
    let mut asked = [PollFd::new(fd, PollFlags::IN)];
    poll(&mut asked, Some(&Timespec::default())) == Ok(1)
}
