//! Starts commands, collects what they print and measures them.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::MemfdFlags;
use rustix::process::{Pid, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};

use crate::wakeup::Wakeup;

/// How long children get to end after TERM, before KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// More than this of a command's output is cut off.
const OUTPUT_LIMIT: u64 = 16 << 20;

/// What some commands used, by the kernel's own accounting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// Time from start to end.
    pub wall_seconds: f64,
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The largest resident size that any one process reached.
    pub peak_rss_bytes: u64,
    /// Page faults that had to wait for a disk.
    pub major_faults: u64,
}

impl Cost {
    /// Adds the cost of what ran afterwards.
    pub fn add(&mut self, later: Cost) {
        self.wall_seconds += later.wall_seconds;
        self.cpu_seconds += later.cpu_seconds;
        self.peak_rss_bytes = self.peak_rss_bytes.max(later.peak_rss_bytes);
        self.major_faults += later.major_faults;
    }

    /// What this process has used so far, without its children. The wall time is zero.
    pub fn own() -> Cost {
        // SAFETY: all zeroes is a valid rusage, and getrusage writes only into it.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        Cost::from_usage(&usage)
    }

    fn from_usage(usage: &libc::rusage) -> Cost {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Cost {
            wall_seconds: 0.0,
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_rss_bytes: usage.ru_maxrss as u64 * 1024,
            major_faults: usage.ru_majflt as u64,
        }
    }
}

/// How a command ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output and standard error, interleaved.
    pub text: Vec<u8>,
}

impl Output {
    /// Whether it was killed as the kernel kills for memory, or said that it had run out.
    pub fn out_of_memory(&self) -> bool {
        let says = |line: &str| {
            ["LLVM ERROR: out of memory", "MemoryError", "cc1plus: out of memory"]
                .iter()
                .any(|start| line.starts_with(start))
                || ["command: Killed", "std::bad_alloc", "terminated program cc1plus"]
                    .iter()
                    .any(|end| line.ends_with(end))
        };
        !self.status.success()
            && (self.status.signal() == Some(libc::SIGKILL)
                || self.status.code() == Some(128 + libc::SIGKILL)
                || String::from_utf8_lossy(&self.text).lines().any(says))
    }
}

/// The processes of one queue that are running now.
#[derive(Default)]
pub(crate) struct Children(Mutex<Running>);

#[derive(Default)]
struct Running {
    /// As `kill` takes them: negative for a process group.
    ids: Vec<i32>,
    stopped_by: Option<i32>,
    /// Made when a task first has to wait for something other than a child.
    on_stop: Option<Arc<Wakeup>>,
}

impl Children {
    fn lock(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `signal` to every child, and lets no more start.
    pub fn stop(&self, signal: i32) {
        let mut running = self.lock();
        running.stopped_by = Some(signal);
        running.ids.iter().for_each(|&id| kill(id, signal));
        if let Some(on_stop) = &running.on_stop {
            on_stop.set();
        }
    }

    /// A wake-up that is set once [`Children::stop`] has been called.
    pub fn stopped(&self) -> io::Result<Arc<Wakeup>> {
        let mut running = self.lock();
        if let Some(on_stop) = &running.on_stop {
            return Ok(on_stop.clone());
        }
        let on_stop = Arc::new(Wakeup::new()?);
        if running.stopped_by.is_some() {
            on_stop.set();
        }
        Ok(running.on_stop.insert(on_stop).clone())
    }

    pub fn is_stopped(&self) -> bool {
        self.lock().stopped_by.is_some()
    }

    /// Runs a command to its end. `sign` is negative if it leads a process group.
    pub fn run(&self, command: &mut Command, sign: i32) -> io::Result<(Output, Cost)> {
        if self.is_stopped() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mut log = log_file()?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let start = Instant::now();
        let pid = Pid::from_child(&command.spawn()?);
        let id = sign * pid.as_raw_nonzero().get();
        {
            let mut running = self.lock();
            running.ids.push(id);
            running.stopped_by.inspect(|&signal| kill(id, signal));
        }
        // It is unlisted before it is reaped, so that a signal never meets a reused id.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let ended =
            rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options));
        let stopped = {
            let mut running = self.lock();
            running.ids.retain(|&other| other != id);
            running.stopped_by.is_some()
        };
        ended?;
        if stopped && id < 0 {
            kill(id, libc::SIGTERM);
        }
        let (status, mut cost) = reap(pid)?;
        cost.wall_seconds = start.elapsed().as_secs_f64();

        let mut text = Vec::new();
        log.rewind()?;
        log.take(OUTPUT_LIMIT).read_to_end(&mut text)?;
        Ok((Output { status, text }, cost))
    }
}

fn kill(id: i32, signal: i32) {
    // SAFETY: kill touches no memory. The id is still our child's, as it has not been reaped.
    unsafe { libc::kill(id, signal) };
}

/// A place for a command's output. Unlike a pipe, it never fills, and no daemon keeps it open.
pub(crate) fn log_file() -> io::Result<File> {
    let log = File::from(rustix::fs::memfd_create("output", MemfdFlags::CLOEXEC)?);
    rustix::fs::fcntl_setfl(&log, rustix::fs::OFlags::APPEND)?;
    Ok(log)
}

pub(crate) fn reap(pid: Pid) -> io::Result<(ExitStatus, Cost)> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid rusage, and wait4 writes only into it and `status`.
    let (result, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::wait4(pid.as_raw_nonzero().get(), &mut status, 0, &mut usage), usage)
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((ExitStatus::from_raw(status), Cost::from_usage(&usage)))
}
