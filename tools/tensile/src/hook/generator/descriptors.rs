//! The descriptors that a run inherits. They lead to data that no path of its own names.
//!
//! What it writes to standard output and standard error is [kept](super::printing). A run that
//! uses any other descriptor, apart from the jobserver's, is not cached.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use serde::Serialize;

/// A device and an inode.
type Identity = (u64, u64);

fn identity(found: &Metadata) -> Identity {
    (found.dev(), found.ino())
}

fn open_as(process: &str, number: i32) -> Option<Identity> {
    fs::metadata(format!("/proc/{process}/fd/{number}"))
        .ok()
        .as_ref()
        .map(identity)
}

/// What a descriptor is to the run. This is part of the key.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Role {
    /// It is `/dev/null`.
    Empty,
    /// An output that only shows its text.
    Terminal,
    /// An output that is kept.
    Kept,
    /// Standard error, where it is the same file as standard output.
    Joined,
    /// The run must not use it.
    Watched,
}

#[derive(Clone)]
pub struct Descriptors {
    pub roles: BTreeMap<i32, Role>,
    watched: BTreeMap<i32, Identity>,
    jobservers: Vec<Identity>,
}

impl Descriptors {
    pub fn inherited() -> io::Result<Descriptors> {
        let mut jobservers = Vec::new();
        for found in hipkiln_jobs::jobserver_paths()
            .iter()
            .flat_map(fs::metadata)
        {
            if found.file_type().is_fifo() {
                jobservers.push(identity(&found));
            }
        }
        let null = identity(&fs::metadata("/dev/null")?);
        let mut roles = BTreeMap::new();
        let mut watched = BTreeMap::new();
        for entry in fs::read_dir("/proc/self/fd")? {
            let Ok(number) = entry?.file_name().to_string_lossy().parse() else {
                continue;
            };
            let Some(file) = open_as("self", number) else {
                continue;
            };
            // SAFETY: the call only inspects the number.
            let is_our_own = unsafe { libc::fcntl(number, libc::F_GETFD) } & libc::FD_CLOEXEC != 0;
            if is_our_own || jobservers.contains(&file) {
                continue;
            }
            let role = match number {
                1 if io::stdout().is_terminal() => Role::Terminal,
                2 if io::stderr().is_terminal() => Role::Terminal,
                2 if open_as("self", 1) == Some(file) => Role::Joined,
                1 | 2 => Role::Kept,
                _ if file == null => Role::Empty,
                _ => Role::Watched,
            };
            roles.insert(number, role);
            if role == Role::Watched {
                watched.insert(number, file);
            }
        }
        Ok(Descriptors {
            roles,
            watched,
            jobservers,
        })
    }

    /// At most two ranges, which hold the numbers of all that are watched.
    pub fn watched_ranges(&self) -> Vec<RangeInclusive<u32>> {
        let mut ranges = Vec::new();
        if self.watched.contains_key(&0) {
            ranges.push(0..=0);
        }
        let others: Vec<u32> = self
            .watched
            .range(1..)
            .map(|(&number, _)| number as u32)
            .collect();
        if let (Some(&first), Some(&last)) = (others.first(), others.last()) {
            ranges.push(first..=last);
        }
        ranges
    }

    /// Fails if a thread's descriptor is still the watched one of that number.
    pub fn check_use(&self, thread: libc::pid_t, number: i32) -> io::Result<()> {
        match self.watched.get(&number) {
            Some(&file) if open_as(&thread.to_string(), number) == Some(file) => Err(used(number)),
            _ => Ok(()),
        }
    }

    /// Fails unless it is harmless for a thread to follow `link`, which is `/proc/PROCESS/…/fd/N`.
    pub fn check_link(&self, thread: libc::pid_t, link: &Path) -> io::Result<()> {
        let own = link
            .strip_prefix("/proc/self")
            .or(link.strip_prefix("/proc/thread-self"));
        let found = match own {
            Ok(rest) => fs::metadata(Path::new(&format!("/proc/{thread}")).join(rest)),
            Err(_) => fs::metadata(link),
        };
        let Ok(found) = found else { return Ok(()) };
        for (&number, &file) in &self.watched {
            if file == identity(&found) {
                return Err(used(number));
            }
        }
        // Any other pipe or device was opened within the run, or is one of its two outputs.
        let is_stream = found.file_type().is_fifo() || found.file_type().is_char_device();
        if self.jobservers.contains(&identity(&found)) || own.is_ok() && is_stream {
            return Ok(());
        }
        Err(io::Error::other("it reached a file through /proc"))
    }
}

fn used(number: i32) -> io::Error {
    match number {
        0 => io::Error::other("it used its standard input"),
        _ => io::Error::other(format!(
            "it used the descriptor {number}, which it inherited"
        )),
    }
}
