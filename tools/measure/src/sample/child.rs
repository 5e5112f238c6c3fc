//! The command: started on our terminal, sent our signals, and reaped with its orphans.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{io, mem, ptr};

use hipkiln_jobs::Cost;
use rustix::process::{Signal, getpid, getsid};

const PASSED_ON: [i32; 6] = [
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

/// While this lives, signals are held back and read by [`Child::wait`]. It needs a process of one
/// thread.
pub struct Child {
    pid: i32,
    signals: Blocked,
    /// What all the processes that have been reaped used, with their descendants.
    pub cost: Cost,
}

struct Blocked {
    set: libc::sigset_t,
    before: libc::sigset_t,
}

impl Blocked {
    fn new() -> Blocked {
        // SAFETY: all zeroes is a valid sigset_t, and these calls write only into the two sets.
        unsafe {
            let mut blocked = Blocked {
                set: mem::zeroed(),
                before: mem::zeroed(),
            };
            libc::sigemptyset(&mut blocked.set);
            for signal in PASSED_ON.into_iter().chain([libc::SIGCHLD]) {
                libc::sigaddset(&mut blocked.set, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &blocked.set, &mut blocked.before);
            // Left ignored by our parent, it would make the kernel discard statuses and costs.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            blocked
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        set_mask(&self.before);
    }
}

fn set_mask(mask: &libc::sigset_t) {
    // SAFETY: it only reads a set that the system filled in.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
}

impl Child {
    pub fn start(mut command: Command) -> io::Result<Child> {
        // Orphans become our children, so that their cost is not lost to init.
        rustix::process::set_child_subreaper(Some(getpid()))?;
        let signals = Blocked::new();
        let mask = signals.before;
        let prepare = move || {
            set_mask(&mask);
            // KILL cannot be passed on, and the jobserver would die with us.
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::TERM,
            ))?)
        };
        // SAFETY: the closure makes two system calls, which are safe between fork and exec.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Child {
            pid: child.id() as i32,
            signals,
            cost: Cost::default(),
        })
    }

    /// Sleeps until a signal or for `limit`, and gives the status once the command has ended.
    pub fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        // SAFETY: all zeroes is valid for both, and sigtimedwait writes only into `info`.
        let (signal, info) = unsafe {
            let (mut time, mut info): (libc::timespec, libc::siginfo_t) = mem::zeroed();
            (time.tv_sec, time.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
            (
                libc::sigtimedwait(&self.signals.set, &mut info, &time),
                info,
            )
        };
        if signal == libc::SIGCHLD {
            return self.reap();
        }
        // A terminal signals the whole process group, except that it hangs up on the leader alone.
        let leader = || getsid(None) == Ok(getpid());
        if signal > 0 && (info.si_code != libc::SI_KERNEL || signal == libc::SIGHUP && leader()) {
            // SAFETY: kill touches no memory. The id is still our child's, as it is not reaped.
            unsafe { libc::kill(self.pid, signal) };
        }
        None
    }

    fn reap(&mut self) -> Option<ExitStatus> {
        let mut ended = None;
        loop {
            let mut status = 0;
            // SAFETY: all zeroes is a valid rusage, and wait4 writes only into it and `status`.
            let (pid, usage) = unsafe {
                let mut usage: libc::rusage = mem::zeroed();
                (
                    libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage),
                    usage,
                )
            };
            if pid <= 0 {
                return ended;
            }
            for time in [usage.ru_utime, usage.ru_stime] {
                self.cost.cpu_seconds += time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
            }
            self.cost.peak_rss_bytes = self.cost.peak_rss_bytes.max(usage.ru_maxrss as u64 * 1024);
            self.cost.major_faults += usage.ru_majflt as u64;
            ended = ended.or((pid == self.pid).then(|| ExitStatus::from_raw(status)));
        }
    }
}
