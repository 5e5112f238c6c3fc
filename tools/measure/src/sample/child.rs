//! The command: started on our terminal, sent our signals, and reaped with its orphans.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{io, mem};

use hipkiln_jobs::Cost;
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{getpid, getsid, set_child_subreaper, set_parent_process_death_signal};

const PASSED_ON: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// A running command. While this lives, our signals are held back, to be passed on to it. That
/// needs a process of one thread.
pub struct Child {
    pid: Pid,
    signals: BlockedSignals,
    /// What all the processes that have been reaped used, with their descendants.
    pub cost: Cost,
}

impl Child {
    /// Starts the command, with the signals that we had before.
    pub fn start(mut command: Command) -> io::Result<Child> {
        // Orphans become our children, so that their cost is not lost to init.
        set_child_subreaper(Some(getpid()))?;
        let signals = BlockedSignals::new()?;
        let mask = signals.mask_before;
        let prepare = move || {
            mask.thread_set_mask()?;
            // KILL cannot be passed on, and the jobserver would die with us.
            set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
            Ok(())
        };
        // SAFETY: the closure makes two system calls, which are safe between fork and exec.
        unsafe { command.pre_exec(prepare) };
        let child = command.spawn()?;
        Ok(Child {
            pid: Pid::from_raw(child.id() as i32),
            signals,
            cost: Cost::default(),
        })
    }

    /// Sleeps until a signal or for `limit`, and gives the status once the command has ended.
    pub(super) fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let info = self.signals.next(limit)?;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        if signal == Signal::SIGCHLD {
            return self.reap();
        }
        if !has_reached_the_command(signal, &info) {
            // The id is still our child's, as that is not reaped.
            let _ = signal::kill(self.pid, signal);
        }
        None
    }

    /// Reaps every child that has ended, and gives the command's status if it is among them.
    fn reap(&mut self) -> Option<ExitStatus> {
        let mut ended = None;
        loop {
            let mut status = 0;
            // SAFETY: all zeroes is a valid rusage.
            let mut usage: libc::rusage = unsafe { mem::zeroed() };
            // SAFETY: wait4 writes only into `status` and `usage`.
            let pid = unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage) };
            if pid <= 0 {
                return ended;
            }
            self.cost.add(Cost::from_usage(&usage));
            if pid == self.pid.as_raw() && ended.is_none() {
                ended = Some(ExitStatus::from_raw(status));
            }
        }
    }
}

/// A terminal signals the whole process group, except that it hangs up on the leader alone.
fn has_reached_the_command(signal: Signal, info: &siginfo) -> bool {
    if info.ssi_code != libc::SI_KERNEL {
        return false;
    }
    signal != Signal::SIGHUP || getsid(None) != Ok(getpid())
}

/// While this lives, CHLD and the signals that are passed on wait to be read from it.
struct BlockedSignals {
    pending: SignalFd,
    mask_before: SigSet,
}

impl BlockedSignals {
    fn new() -> io::Result<BlockedSignals> {
        let mut set = SigSet::from_iter(PASSED_ON);
        set.add(Signal::SIGCHLD);
        let blocked = BlockedSignals {
            pending: SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            mask_before: set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
        };
        // Left ignored by our parent, CHLD would make the kernel discard statuses and costs.
        // SAFETY: the default action is no handler, and so runs no code.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(blocked)
    }

    /// The next signal, if one arrives within `limit`.
    fn next(&self, limit: Duration) -> Option<siginfo> {
        let timeout = Timespec::try_from(limit).ok();
        let mut awaited = [PollFd::new(&self.pending, PollFlags::IN)];
        if poll(&mut awaited, timeout.as_ref()) == Ok(0) {
            return None;
        }
        self.pending.read_signal().ok()?
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        let _ = self.mask_before.thread_set_mask();
    }
}
