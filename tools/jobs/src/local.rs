//! Decides when a task may start on this machine, and holds its token and memory while it runs.

use std::io;
use std::time::{Duration, Instant};

use crate::budget::Share;
use crate::capacity::Capacity;
use crate::jobserver::{Jobserver, Token};
use crate::limits::format_size;
use crate::lock::Lock;

/// A wait that lasts this long is reported to the user.
pub(crate) const REPORT_AFTER: Duration = Duration::from_secs(5);

/// Whether a task may start, or what it waits for.
pub(crate) enum Admission {
    /// It is counted as running, and must hold this part of a shared budget until it ends.
    Granted(Option<Lock>),
    /// One of this queue's own tasks must end first.
    Full,
    /// The shared budget has no room.
    NeedsMemory,
    NeedsToken,
}

/// What one queue uses of this machine.
pub(crate) struct Local<'a> {
    server: &'a Jobserver,
    capacity: Capacity,
    share: Share,
    /// One for each running task but the first, which runs on the implicit token.
    tokens: Vec<Token<'a>>,
}

impl<'a> Local<'a> {
    pub fn new(server: &'a Jobserver, capacity: Capacity, share: Share) -> Local<'a> {
        Local { server, capacity, share, tokens: Vec::new() }
    }

    pub fn running(&self) -> usize {
        self.capacity.running()
    }

    /// Takes what a task of this size needs, if all of it can be had without waiting.
    pub fn admit(&mut self, memory: u64) -> io::Result<Admission> {
        if !self.capacity.fits(memory) {
            return Ok(Admission::Full);
        }
        // Memory comes first, so that no token is held while waiting for it.
        if !self.share.reserve(memory)? {
            return Ok(Admission::NeedsMemory);
        }
        if self.running() > 0 {
            match self.server.try_acquire()? {
                Some(token) => self.tokens.push(token),
                None => return Ok(Admission::NeedsToken),
            }
        }
        self.capacity.enter(memory);
        Ok(Admission::Granted(self.share.take()))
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
