//! A memory budget that unrelated processes share, as locks on the bytes of an empty file.
//!
//! Byte 0 is a gate, held while choosing, and each later byte stands for a MiB. The kernel does the
//! waiting, and frees the locks of a process that dies.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use crate::lock::{Contended, Lock};
use crate::signals;

const GATE: i64 = 0;

/// Takes `need` of the `total` MiB.
fn lock_range(path: &Path, need: i64, total: i64, contended: Contended) -> io::Result<Lock> {
    let lock = Lock::open(path)?;
    lock.acquire(GATE, 1, contended)?;
    let mut start = 1;
    while let Some(end) = lock.conflict(start, need)? {
        start = end.max(start + 1);
        if start + need > total + 1 {
            start = 1;
            break;
        }
    }
    // The gate stays locked during the wait, so that small jobs cannot overtake a large one for ever.
    lock.acquire(start, need, contended)?;
    lock.release(GATE, 1)?;
    Ok(lock)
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

    pub fn total_bytes(&self) -> u64 {
        (self.total as u64) << 20
    }

    /// Whether `bytes` are reserved. If not, the queue is woken when they are.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<bool> {
        let Some(path) = self.path.clone() else { return Ok(true) };
        let (need, total) = ((bytes.div_ceil(1 << 20) as i64).clamp(1, self.total), self.total);
        if let Some(pending) = &self.pending {
            let Ok(granted) = pending.try_recv() else { return Ok(false) };
            (self.granted, self.pending) = (Some(granted), None);
        }
        self.granted.take_if(|(size, _)| *size < need);
        if self.granted.is_none() {
            match lock_range(&path, need, total, Contended::Fail) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // A lock cannot be polled for, so a thread sleeps on it.
                    let (grant, pending) = mpsc::channel();
                    std::thread::Builder::new().spawn(move || {
                        let _ = grant
                            .send((need, lock_range(&path, need, total, Contended::Wait).ok()));
                        signals::wake();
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
