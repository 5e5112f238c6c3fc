//! The time and memory that commands use.

use serde::{Deserialize, Serialize};

/// What some commands used, by the kernel's own accounting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// Time from start to end.
    pub wall_seconds: f64,
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The largest resident size that any one process reached.
    ///
    /// It is an estimate for a command that stayed smaller than the large process that started it.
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
        Cost::of(libc::RUSAGE_SELF)
    }

    /// What the children that this process has reaped used. The wall time is zero.
    pub fn of_children() -> Cost {
        Cost::of(libc::RUSAGE_CHILDREN)
    }

    fn of(who: i32) -> Cost {
        // SAFETY: all zeroes is a valid rusage, and getrusage writes only into it.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        Cost::from_usage(&usage)
    }

    /// The kernel's account of a process, as `wait4` gives it. The wall time is zero.
    pub fn from_usage(usage: &libc::rusage) -> Cost {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Cost {
            wall_seconds: 0.0,
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_rss_bytes: usage.ru_maxrss as u64 * 1024,
            major_faults: usage.ru_majflt as u64,
        }
    }
}
