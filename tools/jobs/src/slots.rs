//! A second limit on the compiles below a `hipkiln run`, for builds that leave its jobserver.
//!
//! A client of a jobserver runs one job without a token, trusting that its caller holds one for it.
//! Below `make -j20` or an old Ninja nobody does. The client cannot tell, and if it waited for a
//! token instead, it would wait for ever when its own callers hold them all. So each compile also
//! takes one of as many slots as the run has jobs. Where the jobserver is obeyed, one is always
//! free.
//!
//! This cannot deadlock, because a slot is held only while a command runs, and that command is not
//! told of the slots. A slot is a lock on one byte of a file, so a process that dies frees it.
//! Byte 0 is a gate, behind which those that wait take turns.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::{env, fs, io, thread};

use crate::lock::{Contended, Lock};
use crate::signals;

const VARIABLE: &str = "HIPKILN_SLOTS";
const GATE: i64 = 0;

/// The slots of a `hipkiln run`, one for each compile that may run at once.
#[derive(Clone)]
pub struct Slots {
    file: PathBuf,
    count: i64,
}

/// The right to run one compile, until this is dropped. It is empty where locks do not work.
#[derive(Default)]
pub struct Slot(Option<(Arc<Lock>, i64)>);

impl Drop for Slot {
    fn drop(&mut self) {
        // Closing the file is not enough, as threads that wait for other slots may share it.
        if let Some((lock, place)) = &self.0 {
            let _ = lock.release(*place, 1);
        }
    }
}

impl Slots {
    /// Makes `count` slots in a new file, for all that runs below `command`.
    pub fn offer(command: &mut Command, file: &Path, count: usize) -> io::Result<()> {
        fs::File::create(file)?.set_len(count as u64)?;
        command.env(VARIABLE, std::path::absolute(file)?);
        Ok(())
    }

    /// The slots of the run above this process, unless it has ended.
    pub fn inherited() -> Option<Slots> {
        let file = PathBuf::from(env::var_os(VARIABLE)?);
        let count = file.metadata().ok()?.len() as i64;
        (count > 0).then_some(Slots { file, count })
    }

    /// Keeps a command that runs on a slot from waiting for another.
    pub fn hide_from(command: &mut Command) {
        command.env_remove(VARIABLE);
    }

    /// Sleeps until a slot is free.
    pub fn wait(&self) -> Slot {
        self.take(Contended::Wait).unwrap_or_default()
    }

    fn take(&self, contended: Contended) -> io::Result<Slot> {
        let lock = Arc::new(Lock::open(&self.file)?);
        lock.acquire(GATE, 1, contended)?;
        let free = (1..=self.count).find(|&place| lock.acquire(place, 1, Contended::Fail).is_ok());
        let slot = match (free, contended) {
            (Some(place), _) => Ok(Slot(Some((lock.clone(), place)))),
            (None, Contended::Fail) => Err(io::ErrorKind::WouldBlock.into()),
            (None, Contended::Wait) => self.first_to_be_freed(&lock),
        };
        lock.release(GATE, 1)?;
        slot
    }

    /// The kernel can only wait for one given lock, so a thread sleeps on each. Those that are
    /// granted theirs later find no receiver, and so give it back at once.
    fn first_to_be_freed(&self, lock: &Arc<Lock>) -> io::Result<Slot> {
        let (sender, granted) = mpsc::channel();
        for place in 1..=self.count {
            let lock = lock.clone();
            let sender = sender.clone();
            thread::Builder::new().stack_size(64 << 10).spawn(move || {
                if lock.acquire(place, 1, Contended::Wait).is_ok() {
                    let _ = sender.send(Slot(Some((lock, place))));
                }
            })?;
        }
        drop(sender);
        granted.recv().map_err(io::Error::other)
    }
}

/// One queue's request for the slot of its next task.
pub(crate) struct SlotRequest {
    slots: Option<Slots>,
    pending: Option<Receiver<Slot>>,
}

impl SlotRequest {
    pub fn new(slots: Option<Slots>) -> SlotRequest {
        SlotRequest {
            slots,
            pending: None,
        }
    }

    /// A slot, if one can be had without waiting. If not, the queue is woken to ask again.
    pub fn take(&mut self) -> io::Result<Option<Slot>> {
        let Some(slots) = self.slots.clone() else {
            return Ok(Some(Slot::default()));
        };
        if let Some(pending) = &self.pending {
            let Ok(slot) = pending.try_recv() else {
                return Ok(None);
            };
            self.pending = None;
            return Ok(Some(slot));
        }
        match slots.take(Contended::Fail) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return Ok(Some(result.unwrap_or_default())),
        }
        let (sender, pending) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _ = sender.send(slots.wait());
            signals::wake();
        })?;
        self.pending = Some(pending);
        Ok(None)
    }

    /// Frees the slot that was granted, or will be, to a task that now waits for something else.
    pub fn cancel(&mut self) {
        self.pending = None;
    }
}
