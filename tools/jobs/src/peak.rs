//! Finds a child's peak memory when the kernel's figure is really this process's own.
//!
//! A child shares our memory until it calls `exec`, and the kernel counts that towards its
//! `ru_maxrss`. The figure is therefore the larger of the child's peak and ours. Above ours it is
//! exact. Otherwise it is only an upper bound, and taking it at its word would make a build of a
//! million small jobs run them one at a time. Two other measures then stand in, and the larger
//! wins:
//!
//! - Each private page that a process touches costs it a fault, so its faults bound those pages
//!   from above, however briefly it held them.
//! - One fault can also map a huge page, or several pages of a file. Those show in the high-water
//!   mark in `/proc`, which starts afresh at `exec` but is gone when the process ends. It is read
//!   at ever longer intervals, so that a job of an hour is looked at some thirty times.

use std::fs;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::cost::Cost;
use crate::limits::field;
use crate::wakeup;

/// While this process is smaller than this, the error is too small to be worth any wake-up.
const NEGLIGIBLE: u64 = 32 << 20;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// What was seen of a child that a large process started.
pub(crate) struct Peak {
    /// The kernel's figure may be ours if it is no higher than this.
    inherited: u64,
    sampled: u64,
}

impl Peak {
    /// Follows a child that has not been reaped, for as long as that can improve the figure.
    pub fn observe(pid: Pid) -> Peak {
        let own = own_high_water_mark();
        if own < NEGLIGIBLE {
            return Peak {
                inherited: 0,
                sampled: 0,
            };
        }
        // The kernel's counters are approximate, so two readings of our size differ a little.
        let mut peak = Peak {
            inherited: own + own / 16,
            sampled: 0,
        };
        // Before Linux 5.3 this fails, and the faults alone have to do.
        let Ok(exit) = pidfd_open(pid, PidfdFlags::empty()) else {
            return peak;
        };
        let start = Instant::now();
        while peak.sampled <= peak.inherited {
            let next = Instant::now() + SHORTEST_INTERVAL.max(start.elapsed() / 2);
            if wakeup::sleep(&[exit.as_fd()], Some(next)).unwrap_or(true) {
                break;
            }
            peak.sampled = peak.sampled.max(largest_in_tree(pid));
        }
        peak
    }

    /// The peak in bytes, given what the kernel reported when the child was reaped.
    pub fn bytes(&self, usage: &libc::rusage) -> u64 {
        let reported = usage.ru_maxrss as u64 * 1024;
        if reported > self.inherited {
            return reported;
        }
        let faults = (usage.ru_minflt + usage.ru_majflt) as u64;
        reported.min(self.sampled.max(faults * rustix::param::page_size() as u64))
    }
}

/// Reading `/proc` for every command costs a tenth of a small job. The kernel's cheap figure is as
/// good if it is negligible, or once it has been seen to be ours rather than our parent's.
fn own_high_water_mark() -> u64 {
    static IS_OURS: AtomicBool = AtomicBool::new(false);
    let reported = Cost::own().peak_rss_bytes;
    if reported < NEGLIGIBLE || IS_OURS.load(Ordering::Relaxed) {
        return reported;
    }
    let exact = high_water_mark("self");
    IS_OURS.store(exact >= reported, Ordering::Relaxed);
    exact
}

/// The highest mark of a process and its descendants.
fn largest_in_tree(root: Pid) -> u64 {
    let mut largest = 0;
    let mut unvisited = vec![root.as_raw_nonzero().to_string()];
    while let Some(pid) = unvisited.pop() {
        largest = largest.max(high_water_mark(&pid));
        if let Ok(children) = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")) {
            unvisited.extend(children.split_whitespace().map(String::from));
        }
    }
    largest
}

/// Zero if the process has ended.
fn high_water_mark(process: &str) -> u64 {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    field(&String::from_utf8_lossy(&status), "VmHWM:").unwrap_or(0) * 1024
}
