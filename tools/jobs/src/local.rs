//! Decides when a task may start on this machine, and holds its token and memory while it runs.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::budget::{Reservation, Share};
use crate::capacity::Capacity;
use crate::jobserver::{self, Jobserver, Token};
use crate::open_files;
use crate::size::format_size;
use crate::slots::{Slot, SlotRequest, Slots};

/// A wait that lasts this long is reported to the user.
pub(crate) const REPORT_AFTER: Duration = Duration::from_secs(5);

/// How many tasks are at work on this machine, in all the queues of this process.
static WORKING: AtomicUsize = AtomicUsize::new(0);

/// Whether a task may start, or what it waits for.
pub(crate) enum Admission {
    /// It is counted as running.
    Granted(Permit),
    /// One of this queue's own tasks must end first.
    Full,
    /// As `Full`, for a reason that the user should be told.
    Limited(String),
    /// The shared budget has no room.
    NeedsMemory,
    NeedsToken,
    /// Other processes hold all the slots of the run.
    NeedsSlot,
}

/// What a task holds until its work returns.
pub(crate) struct Permit {
    _memory: Reservation,
    _slot: Slot,
}

impl Permit {
    fn new(memory: Reservation, slot: Slot) -> Permit {
        WORKING.fetch_add(1, Ordering::SeqCst);
        Permit {
            _memory: memory,
            _slot: slot,
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        WORKING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// What one queue uses of this machine.
pub(crate) struct Local<'a> {
    server: &'a Jobserver,
    capacity: Capacity,
    share: Share,
    slot: SlotRequest,
    /// One for each running task but the first, which runs on the implicit token.
    tokens: Vec<Token<'a>>,
}

impl<'a> Local<'a> {
    pub fn new(
        server: &'a Jobserver,
        capacity: Capacity,
        share: Share,
        slots: Option<Slots>,
    ) -> Local<'a> {
        Local {
            server,
            capacity,
            share,
            slot: SlotRequest::new(slots),
            tokens: Vec::new(),
        }
    }

    pub fn running(&self) -> usize {
        self.capacity.running()
    }

    /// Takes what a task of this size needs, if all of it can be had without waiting.
    pub fn admit(&mut self, memory: u64) -> io::Result<Admission> {
        let admission = self.try_admit(memory)?;
        if !matches!(admission, Admission::NeedsSlot) {
            self.slot.cancel();
        }
        Ok(admission)
    }

    fn try_admit(&mut self, memory: u64) -> io::Result<Admission> {
        if !self.capacity.fits(memory) {
            return Ok(Admission::Full);
        }
        // Memory comes first, so that no token is held while waiting for it.
        if !self.share.reserve(memory)? {
            return Ok(Admission::NeedsMemory);
        }
        // A queue that is driven from inside another's loop finds the implicit token in use. The
        // outer queue can start nothing meanwhile, so each of its tasks that ends leaves a token
        // idle.
        let implicit_is_free =
            self.running() == 0 && WORKING.load(Ordering::SeqCst) <= jobserver::tokens_held();
        let mut token = None;
        if !implicit_is_free {
            token = self.server.try_acquire()?;
            if token.is_none() {
                return Ok(Admission::NeedsToken);
            }
            if let Err(limit) = open_files::allow(self.running() + 1) {
                if self.running() > 0 {
                    return Ok(self.out_of_files(limit));
                }
            }
        }
        // The slot comes last, so that whoever holds one is running, and will give it back.
        let Some(slot) = self.slot.take()? else {
            return Ok(Admission::NeedsSlot);
        };
        self.tokens.extend(token);
        self.capacity.enter(memory);
        Ok(Admission::Granted(Permit::new(self.share.take(), slot)))
    }

    /// Makes the present number of tasks the most that will run at once.
    fn out_of_files(&mut self, limit: u64) -> Admission {
        let running = self.running();
        self.capacity.limit_slots(running);
        Admission::Limited(format!(
            "waiting for jobs to end, as the limit of {limit} open files allows only {running} at once; \
             raise it with `ulimit -n`"
        ))
    }

    /// Frees any memory or slot that was reserved for a task that no longer waits.
    pub fn cancel(&mut self) {
        self.share.cancel();
        self.slot.cancel();
    }

    /// The token goes back even if another task waits, so that a server can shrink its pool.
    pub fn release(&mut self, memory: u64) {
        self.capacity.leave(memory);
        self.tokens.pop();
    }
}

/// Times a wait for memory that other processes hold, so that it is reported once.
#[derive(Default)]
pub(crate) struct MemoryWait {
    deadline: Option<Instant>,
    reported: bool,
}

impl MemoryWait {
    /// Notes whether the queue is in such a wait now, and returns the message once it is due.
    pub fn update(&mut self, waiting: bool, local: &Local) -> Option<String> {
        if !waiting || self.reported {
            self.deadline = None;
            return None;
        }
        let now = Instant::now();
        if now < *self.deadline.get_or_insert(now + REPORT_AFTER) {
            return None;
        }
        self.reported = true;
        Some(format!(
            "waiting for memory, as other processes hold the shared budget of {}; \
             let them finish, resume or end any that is stopped, \
             or raise the budget with `hipkiln run --memory` or HIPKILN_MEMORY",
            format_size(local.share.total_bytes())
        ))
    }

    /// When the queue must wake to report the wait.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
}
