//! Starts commands, collects what they print and measures them.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::MemfdFlags;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process_group, test_kill_process_group,
};

use crate::cost::Cost;
use crate::peak::Peak;
use crate::reap::reap;
use crate::trace::{self, Observation, Recorder, Scope};
use crate::wakeup::Wakeup;
use crate::watchdog::Watchdog;
use crate::{exhaustion, signals};

/// How long children get to end after TERM, before KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// More than this of a command's output is cut off.
const OUTPUT_LIMIT: u64 = 16 << 20;

/// How a command ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output and standard error, interleaved.
    pub text: Vec<u8>,
    /// What it did to files. It is empty unless the command was to be observed.
    pub observation: Observation,
}

impl Output {
    /// Whether it was killed as the kernel kills for memory, or said that it had run out.
    pub fn out_of_memory(&self) -> bool {
        !self.status.success()
            && (self.status.signal() == Some(libc::SIGKILL)
                || self.status.code() == Some(128 + libc::SIGKILL)
                || exhaustion::is_reported_in(&String::from_utf8_lossy(&self.text)))
    }
}

/// Which processes a command's signals go to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Process,
    /// The same, and its standard error is a pipe that nobody reads.
    QuietProcess,
    /// The command gets a process group of its own, so that its children are reached too.
    Group,
}

struct Ended {
    status: ExitStatus,
    usage: libc::rusage,
    peak: Peak,
    observation: Observation,
}

/// The processes of one queue that are running now.
#[derive(Default)]
pub(crate) struct Children(Mutex<Running>);

#[derive(Default)]
struct Running {
    /// As `kill` takes them: negative for a process group. The watchdog has the same slots.
    ids: Vec<Option<i32>>,
    /// Started with the first command, so that a build with nothing to do starts no process.
    watchdog: Option<Watchdog>,
    stopped_by: Option<i32>,
    /// Made when a task first has to wait for something other than a child.
    on_stop: Option<Arc<Wakeup>>,
}

impl Running {
    /// Returns the slot.
    fn add(&mut self, id: i32) -> usize {
        let slot = self
            .ids
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.ids.len());
        if slot == self.ids.len() {
            self.ids.push(None);
        }
        self.set(slot, Some(id));
        // The queue may have been stopped while the command was starting.
        if let Some(signal) = self.stopped_by {
            kill(id, signal);
        }
        slot
    }

    fn set(&mut self, slot: usize, id: Option<i32>) {
        self.ids[slot] = id;
        if let Some(watchdog) = &self.watchdog {
            watchdog.set(slot, id);
        }
    }
}

impl Children {
    fn lock(&self) -> MutexGuard<'_, Running> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `signal` to every child, and lets no more start.
    pub fn stop(&self, signal: i32) {
        let mut running = self.lock();
        running.stopped_by = Some(signal);
        for &id in running.ids.iter().flatten() {
            kill(id, signal);
        }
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

    /// Runs a command to its end.
    pub fn run(
        &self,
        command: &mut Command,
        reach: Reach,
        observed: Option<Scope>,
    ) -> io::Result<(Output, Cost)> {
        {
            let mut running = self.lock();
            if running.stopped_by.is_some() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            if running.watchdog.is_none() {
                running.watchdog = Some(Watchdog::start()?);
            }
        }
        let mut log = log_file()?;
        let start = Instant::now();
        if reach == Reach::Group {
            command.process_group(0);
        }
        let mut errors = OwnedFd::from(log.try_clone()?);
        if reach == Reach::QuietProcess {
            (_, errors) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        }
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(errors.try_clone()?);
        let ended = match observed {
            Some(scope) => self.run_observed(command, reach, scope, [log.as_fd(), errors.as_fd()]),
            None => self.run_plainly(command, reach),
        };
        // The command would otherwise keep both copies open for as long as its owner keeps it.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let Ended {
            status,
            usage,
            peak,
            observation,
        } = ended?;
        let mut cost = Cost::from_usage(&usage);
        cost.wall_seconds = start.elapsed().as_secs_f64();
        cost.peak_rss_bytes = peak.bytes(&usage);

        let mut text = Vec::new();
        log.rewind()?;
        log.take(OUTPUT_LIMIT).read_to_end(&mut text)?;
        Ok((
            Output {
                status,
                text,
                observation,
            },
            cost,
        ))
    }

    /// Lists a child that has just started, and returns its slot.
    fn add(&self, pid: Pid, reach: Reach) -> usize {
        let id = pid.as_raw_nonzero().get();
        self.lock()
            .add(if reach == Reach::Group { -id } else { id })
    }

    fn run_plainly(&self, command: &mut Command, reach: Reach) -> io::Result<Ended> {
        let pid = Pid::from_child(&command.spawn()?);
        let slot = self.add(pid, reach);
        let peak = Peak::observe(pid);
        let (status, usage) = self.wait(pid, slot, reach)?;
        Ok(Ended {
            status,
            usage,
            peak,
            observation: Observation::default(),
        })
    }

    /// The tracer itself waits for what is left of a group, and ends it.
    fn run_observed(
        &self,
        command: &mut Command,
        reach: Reach,
        scope: Scope,
        outputs: [BorrowedFd; 2],
    ) -> io::Result<Ended> {
        let mut recorder = Recorder::new(scope, command.get_current_dir())?;
        let slot = OnceLock::new();
        let mut peak = None;
        let started = |id| {
            let pid = Pid::from_raw(id).expect("it is a child's id");
            slot.get_or_init(|| self.add(pid, reach));
            peak = Some(Peak::observe(pid));
        };
        let ended = || self.lock().set(*slot.get().expect("it has started"), None);
        let input = File::open("/dev/null")?;
        let mut streams = None;
        if reach != Reach::Group {
            streams = Some([input.as_fd(), outputs[0], outputs[1]]);
        }
        let traced = trace::run_with(command, streams, &mut recorder, started, ended)?;
        let mut observation = recorder.observation;
        observation.gap = traced.gap.map(|gap| gap.to_string());
        let peak = peak.expect("it has started");
        Ok(Ended {
            status: traced.status,
            usage: traced.usage,
            peak,
            observation,
        })
    }

    /// Waits for a child, reaps it and frees its slot.
    fn wait(&self, pid: Pid, slot: usize, reach: Reach) -> io::Result<(ExitStatus, libc::rusage)> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let ended =
            rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options));
        // A signal that is sent to every process may end the child before the queue is stopped.
        let stopping = self.is_stopped() || signals::caught().is_some();
        if ended.is_ok() && reach == Reach::Group && stopping {
            // The group stays listed until it is empty, in case this process is killed meanwhile.
            let reaped = reap(pid);
            end_group(pid);
            self.lock().set(slot, None);
            return reaped;
        }
        // It is unlisted before it is reaped, so that a signal never meets a reused id.
        self.lock().set(slot, None);
        ended?;
        reap(pid)
    }
}

/// Ends what is left of a stopped group whose leader has been reaped.
///
/// The members get time to act on TERM, since a make among them has tokens to return. They are not
/// our children, so their end can only be polled for. A group's id is not reused while it has a
/// member, and it gets no signal once it has been seen to be empty.
fn end_group(group: Pid) {
    let deadline = Instant::now() + GRACE;
    let _ = kill_process_group(group, Signal::TERM);
    while test_kill_process_group(group).is_ok() {
        if Instant::now() >= deadline {
            let _ = kill_process_group(group, Signal::KILL);
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn kill(id: i32, signal: i32) {
    // SAFETY: kill touches no memory. A listed id is still that of our child or of its group.
    unsafe { libc::kill(id, signal) };
}

/// A place for a command's output. Unlike a pipe, it never fills, and no daemon keeps it open.
pub(crate) fn log_file() -> io::Result<File> {
    let log = File::from(rustix::fs::memfd_create("output", MemfdFlags::CLOEXEC)?);
    rustix::fs::fcntl_setfl(&log, rustix::fs::OFlags::APPEND)?;
    Ok(log)
}
