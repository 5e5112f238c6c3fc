//! A memory budget that unrelated processes share, as locks on the bytes of an empty file.
//!
//! Byte 0 is a gate, held while choosing, and each later byte stands for a MiB. The kernel does the
//! waiting, and frees the locks of a process that dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use crate::signals;

/// Some bytes of a file, locked until this is dropped.
pub struct Lock(File);

impl Lock {
    /// Waits until no one else holds the byte at `place`, which may lie past the file's end.
    pub fn wait(path: &Path, place: i64) -> io::Result<Lock> {
        let lock = Lock::open(path)?;
        lock.control(libc::F_OFD_SETLKW, libc::F_WRLCK, place, 1).map(|_| lock)
    }

    fn open(path: &Path) -> io::Result<Lock> {
        OpenOptions::new().write(true).create(true).truncate(false).open(path).map(Lock)
    }

    fn control(&self, command: i32, kind: i32, start: i64, length: i64) -> io::Result<libc::flock> {
        // SAFETY: all zeroes is a valid flock, and counts from the start of the file.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        (range.l_type, range.l_start, range.l_len) = (kind as _, start, length);
        // SAFETY: the descriptor is open, and these commands take a pointer to a flock.
        while unsafe { libc::fcntl(self.0.as_raw_fd(), command, &mut range) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(range)
    }

    /// Takes `need` of the `total` MiB, with `command` saying whether to wait for them.
    fn reserve(path: &Path, need: i64, total: i64, command: i32) -> io::Result<Lock> {
        let lock = Lock::open(path)?;
        lock.control(command, libc::F_WRLCK, 0, 1)?;
        let mut start = 1;
        while start + need <= total + 1 {
            let other = lock.control(libc::F_OFD_GETLK, libc::F_WRLCK, start, need)?;
            if i32::from(other.l_type) == libc::F_UNLCK {
                break;
            }
            start = (other.l_start + other.l_len).max(start + 1);
        }
        // With the gate shut behind it, a large job is not overtaken for ever.
        lock.control(
            command,
            libc::F_WRLCK,
            if start + need <= total + 1 { start } else { 1 },
            need,
        )?;
        lock.control(libc::F_OFD_SETLK, libc::F_UNLCK, 0, 1).map(|_| lock)
    }
}

/// One queue's part in a shared budget.
pub(crate) struct Share {
    path: Option<PathBuf>,
    total: i64,
    /// Granted for the next task, with its size. Nothing is locked where locks do not work.
    granted: Option<(i64, Option<Lock>)>,
    pending: Option<Receiver<(i64, Option<Lock>)>>,
}

impl Share {
    pub fn new(path: Option<PathBuf>, bytes: u64) -> Share {
        Share { path, total: (bytes >> 20).max(1) as i64, granted: None, pending: None }
    }

    /// Whether `bytes` are reserved. If not, the bell will ring when they are.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<bool> {
        let Some(path) = self.path.clone() else { return Ok(true) };
        let (need, total) = ((bytes.div_ceil(1 << 20) as i64).clamp(1, self.total), self.total);
        if let Some(pending) = &self.pending {
            let Ok(granted) = pending.try_recv() else { return Ok(false) };
            (self.granted, self.pending) = (Some(granted), None);
        }
        self.granted.take_if(|(size, _)| *size < need);
        if self.granted.is_none() {
            match Lock::reserve(&path, need, total, libc::F_OFD_SETLK) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // A lock cannot be polled for, so a thread sleeps on it.
                    let (grant, pending) = mpsc::channel();
                    std::thread::Builder::new().spawn(move || {
                        let _ = grant.send((
                            need,
                            Lock::reserve(&path, need, total, libc::F_OFD_SETLKW).ok(),
                        ));
                        signals::ring();
                    })?;
                    self.pending = Some(pending);
                }
                result => self.granted = Some((need, result.ok())),
            }
        }
        Ok(self.granted.is_some())
    }

    /// The reservation, for the task that starts now to hold.
    pub fn take(&mut self) -> Option<Lock> {
        self.granted.take().and_then(|(_, lock)| lock)
    }
}
