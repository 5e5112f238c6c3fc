//! Locks on the bytes of a file, which the kernel frees when their process dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Some bytes of a file, locked until this is dropped.
pub struct Lock(File);

/// What to do when another holds the bytes.
#[derive(Clone, Copy)]
pub(crate) enum Contended {
    Wait,
    /// Fail with [`io::ErrorKind::WouldBlock`].
    Fail,
}

impl Lock {
    /// Waits until no one else holds the byte at `place`, which may lie past the file's end.
    pub fn wait(path: &Path, place: i64) -> io::Result<Lock> {
        Lock::byte(path, place, Contended::Wait)
    }

    pub(crate) fn byte(path: &Path, place: i64, contended: Contended) -> io::Result<Lock> {
        let lock = Lock::open(path)?;
        lock.acquire(place, 1, contended)?;
        Ok(lock)
    }

    /// A lock that holds no bytes yet.
    pub(crate) fn open(path: &Path) -> io::Result<Lock> {
        OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map(Lock)
    }

    pub(crate) fn acquire(&self, start: i64, length: i64, contended: Contended) -> io::Result<()> {
        let command = match contended {
            Contended::Wait => libc::F_OFD_SETLKW,
            Contended::Fail => libc::F_OFD_SETLK,
        };
        self.control(command, libc::F_WRLCK, start, length)
            .map(drop)
    }

    pub(crate) fn release(&self, start: i64, length: i64) -> io::Result<()> {
        self.control(libc::F_OFD_SETLK, libc::F_UNLCK, start, length)
            .map(drop)
    }

    /// If another holds some of these bytes, the first place after that lock.
    pub(crate) fn conflict(&self, start: i64, length: i64) -> io::Result<Option<i64>> {
        let other = self.control(libc::F_OFD_GETLK, libc::F_WRLCK, start, length)?;
        Ok((i32::from(other.l_type) != libc::F_UNLCK).then_some(other.l_start + other.l_len))
    }

    fn control(&self, command: i32, kind: i32, start: i64, length: i64) -> io::Result<libc::flock> {
        // SAFETY: all zeroes is a valid flock, and counts from the start of the file.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        range.l_type = kind as _;
        range.l_start = start;
        range.l_len = length;
        // SAFETY: the descriptor is open, and these commands take a pointer to a flock.
        while unsafe { libc::fcntl(self.0.as_raw_fd(), command, &mut range) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(range)
    }
}
