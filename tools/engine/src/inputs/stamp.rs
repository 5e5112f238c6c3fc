//! Tells from a file's times whether it may have changed.

use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::mount;

pub(super) const SECOND: i64 = 1_000_000_000;

/// Changes whenever a file does: no program can set `changed`, the inode's ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub(super) inode: u64,
    pub(super) size: u64,
    pub(super) modified: i64,
    pub(super) changed: i64,
    /// See [`mount::image`].
    pub(super) image: u64,
}

fn nanoseconds(seconds: i64, nanoseconds: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}

impl Stamp {
    pub fn of(file: &std::fs::Metadata) -> Stamp {
        Stamp {
            inode: file.ino(),
            size: file.len(),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
            image: 0,
        }
    }

    /// The stamp of a file that hipkiln has not written, and that may therefore be in an image.
    pub(super) fn of_input(path: &str, file: &std::fs::Metadata) -> Stamp {
        let image = if file.ctime_nsec() == 0 {
            mount::image(path, file.dev())
        } else {
            0
        };
        Stamp {
            image,
            ..Stamp::of(file)
        }
    }

    pub fn of_stat(file: &rustix::fs::Stat) -> Stamp {
        Stamp {
            inode: file.st_ino,
            size: file.st_size as u64,
            modified: nanoseconds(file.st_mtime, file.st_mtime_nsec as i64),
            changed: nanoseconds(file.st_ctime, file.st_ctime_nsec as i64),
            image: 0,
        }
    }

    pub(super) fn is_before(self, moment: Moment) -> bool {
        // A file system that keeps whole seconds may have rounded the time down.
        let rounding = if self.changed % SECOND == 0 {
            2 * SECOND
        } else {
            0
        };
        self.changed.saturating_add(rounding) < moment.clock
    }
}

/// A time with which stamps can be compared.
#[derive(Clone, Copy)]
pub struct Moment {
    pub(super) instant: Instant,
    /// By the coarse clock that stamps files, so no later edit gets an earlier stamp.
    clock: i64,
}

impl Moment {
    pub fn now() -> Moment {
        let time = clock_gettime(ClockId::RealtimeCoarse);
        Moment {
            instant: Instant::now(),
            clock: time.tv_sec * SECOND + time.tv_nsec,
        }
    }
}

/// Whether a folder, or a link to one, may have come to this path `since`. Its files look old.
pub(super) fn was_swapped(path: &str, since: Moment) -> bool {
    std::fs::symlink_metadata(path).is_ok_and(|entry| {
        let stamp = Stamp::of(&entry);
        // A new entry in a folder sets both its times, and a rename only the one.
        !stamp.is_before(since) && (entry.is_symlink() || stamp.changed != stamp.modified)
    })
}
