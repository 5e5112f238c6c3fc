//! A memory budget that unrelated processes share, as locks on the bytes of an empty file.
//!
//! Byte 0 is a gate, held while choosing, and each later byte stands for a MiB. The kernel does the
//! waiting, and frees the locks of a process that dies.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::{env, io};

use crate::lock::{Contended, Lock};
use crate::signals;
use crate::size::parse_size;

const FILE_VARIABLE: &str = "HIPKILN_BUDGET";
const SIZE_VARIABLE: &str = "HIPKILN_MEMORY";
pub(crate) const HELD_VARIABLE: &str = "HIPKILN_BUDGET_HELD";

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
    // The gate stays locked during the wait, so that small jobs cannot overtake a large one for
    // ever.
    lock.acquire(start, need, contended)?;
    lock.release(GATE, 1)?;
    Ok(lock)
}

/// A budget that is shared through a file.
#[derive(Clone)]
pub(crate) struct Budget {
    pub file: PathBuf,
    pub bytes: u64,
}

impl Budget {
    /// The budget of the `hipkiln run` above us. Its size is `otherwise` if that is not stated.
    pub fn inherited(otherwise: impl FnOnce() -> u64) -> Option<Budget> {
        let file = env::var_os(FILE_VARIABLE).filter(|file| !file.is_empty())?;
        let bytes = env::var(SIZE_VARIABLE)
            .ok()
            .and_then(|text| parse_size(&text).ok());
        Some(Budget {
            file: file.into(),
            bytes: bytes.unwrap_or_else(otherwise),
        })
    }
}

/// Whether an ancestor holds a reservation while it waits for this process.
pub(crate) fn ancestor_holds() -> bool {
    env::var_os(HELD_VARIABLE).is_some_and(|value| value == "1")
}

/// One task's part of a shared budget, which is freed when this is dropped.
#[derive(Default)]
pub(crate) struct Reservation {
    /// There is none where locks do not work.
    _lock: Option<Lock>,
    /// A clone of [`Share::borrowed`], for the task that runs on the caller's reservation.
    _borrowed: Option<Arc<()>>,
}

/// One queue's part in a shared budget.
pub(crate) struct Share {
    file: Option<PathBuf>,
    /// In MiB, like the sizes below.
    total: i64,
    /// Present if the caller holds a reservation while it waits for us. That reservation is in use
    /// for as long as this has a clone.
    borrowed: Option<Arc<()>>,
    /// Granted for the next task, with its size.
    granted: Option<(i64, Reservation)>,
    pending: Option<Receiver<(i64, Reservation)>>,
}

impl Share {
    pub fn new(budget: Option<Budget>, caller_holds: bool) -> Share {
        let total = budget
            .as_ref()
            .map_or(0, |budget| budget.bytes >> 20)
            .max(1) as i64;
        Share {
            file: budget.map(|budget| budget.file),
            total,
            borrowed: caller_holds.then(Arc::default),
            granted: None,
            pending: None,
        }
    }

    pub fn total_bytes(&self) -> u64 {
        (self.total as u64) << 20
    }

    /// Whether `bytes` are reserved for [`Share::take`]. If not, the queue is woken to ask again.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<bool> {
        let Some(file) = self.file.clone() else {
            return Ok(true);
        };
        let total = self.total;
        let need = (bytes.div_ceil(1 << 20) as i64).clamp(1, total);
        // Like the implicit token, the caller's reservation carries one task at a time. Without
        // that, a caller that holds the whole budget would wait for us while we wait for it.
        if let Some(borrowed) = self
            .borrowed
            .as_ref()
            .filter(|it| Arc::strong_count(it) == 1)
        {
            let reservation = Reservation {
                _lock: None,
                _borrowed: Some(borrowed.clone()),
            };
            self.granted = Some((total, reservation));
            return Ok(true);
        }
        if let Some(pending) = &self.pending {
            let Ok(granted) = pending.try_recv() else {
                return Ok(false);
            };
            self.granted = Some(granted);
            self.pending = None;
        }
        self.granted.take_if(|(size, _)| *size < need);
        if self.granted.is_some() {
            return Ok(true);
        }
        let reserve = move |contended| lock_range(&file, need, total, contended);
        let grant = move |lock: io::Result<Lock>| {
            (
                need,
                Reservation {
                    _lock: lock.ok(),
                    _borrowed: None,
                },
            )
        };
        match reserve(Contended::Fail) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => {
                self.granted = Some(grant(result));
                return Ok(true);
            }
        }
        // A borrower must not wait in the kernel. The bytes may be its caller's, and it would keep
        // the gate locked against everyone until it ends. Its running task wakes the queue instead.
        if self.borrowed.is_none() {
            // A lock cannot be polled for, so a thread sleeps on it.
            let (sender, pending) = mpsc::channel();
            std::thread::Builder::new().spawn(move || {
                let _ = sender.send(grant(reserve(Contended::Wait)));
                signals::wake();
            })?;
            self.pending = Some(pending);
        }
        Ok(false)
    }

    /// The reservation, for the task that starts now to hold.
    pub fn take(&mut self) -> Reservation {
        self.granted
            .take()
            .map(|(_, reservation)| reservation)
            .unwrap_or_default()
    }

    /// Frees what was granted, or will be, to a task that is not going to start soon.
    pub fn cancel(&mut self) {
        self.granted = None;
        self.pending = None;
    }
}
