//! A device's spare memory, which is used again in stream order.
//!
//! A dropped buffer's memory comes here at once, together with the work that still uses it. That
//! work's own stream can have it again straight away, as what it queues next runs later. Any other
//! stream gets it only when the work is known to be done, so that reuse never makes a stream wait.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::api::device::Context;
use crate::backend::{Place, Raw};
use crate::resources::queue::{Mark, Queue};
use crate::resources::uses::{Access, Uses};
use crate::{Backend, Device, ErrorKind, Result, lock};

/// What the pool may keep of the system's own memory. Linux seldom refuses an allocation, so
/// there would be no failure to empty the pool on, only a killed process.
const SYSTEM_LIMIT: usize = 256 << 20;

/// Memory that no buffer owns.
pub(crate) struct Spare {
    pub address: Raw,
    pub bytes: usize,
    pub uses: Uses,
}

pub(crate) struct Pool {
    context: Arc<Context>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_size: BTreeMap<usize, Vec<Spare>>,
    bytes: usize,
    /// At most one for each stream, by which the pool learns that its work is done.
    marks: Vec<Mark>,
}

/// Rounds up by at most an eighth, so that buffers of similar sizes can share memory.
pub(crate) fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl Device {
    /// The bytes that the device could still give out. The pool's are not among them.
    pub fn free_bytes(&self) -> Result<u64> {
        self.context().driver.free_bytes()
    }

    /// The bytes of dropped buffers that are kept for new ones.
    pub fn pooled_bytes(&self) -> u64 {
        lock(&self.pool().state).bytes as u64
    }

    /// Gives the memory of dropped buffers back to the driver, after waiting for their work.
    pub fn trim(&self) -> Result<()> {
        self.pool().release(|_| true)
    }
}

impl Pool {
    pub fn new(context: &Arc<Context>) -> Pool {
        Pool {
            context: context.clone(),
            state: Mutex::default(),
        }
    }

    /// At least `bytes` that no stream uses, except perhaps `queue`.
    pub fn take(&self, queue: Option<&Arc<Queue>>, bytes: usize) -> Result<Spare> {
        let class = size_class(bytes);
        let suits = |spare: &Spare| {
            spare.uses.is_idle_but_for(queue) && self.context.driver.is_reusable(spare.address)
        };
        let mut state = lock(&self.state);
        if let Some(spare) = state.take(class, suits) {
            return Ok(spare);
        }
        state.poll(class);
        if let Some(spare) = state.take(class, suits) {
            return Ok(spare);
        }
        drop(state);

        // A stream that has failed keeps its memory, which is no reason to refuse this allocation.
        if self.is_over_limit() {
            _ = self.release(|spare| spare.uses.is_idle_but_for(None));
        }
        if self.is_over_limit() {
            _ = self.release(|_| true);
        }
        let allocate = |bytes| {
            let address = self.context.driver.allocate(Place::Device, bytes)?;
            Result::Ok(Spare {
                address,
                bytes,
                uses: Uses::default(),
            })
        };
        let is_full = |result: &Result<Spare>| {
            result
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::OutOfMemory)
        };
        let mut result = allocate(class);
        if is_full(&result) {
            _ = self.release(|_| true);
            result = allocate(class);
        }
        if is_full(&result) && class > bytes {
            allocate(bytes)
        } else {
            result
        }
    }

    /// Never waits.
    pub fn put(&self, spare: Spare) {
        let mut state = lock(&self.state);
        // A GPU's driver would wait for the whole device to free it.
        let is_surplus =
            self.context.info.backend == Backend::Host && state.bytes + spare.bytes > SYSTEM_LIMIT;
        if is_surplus && spare.uses.is_idle_but_for(None) {
            drop(state);
            _ = self.free(spare);
        } else {
            state.bytes += spare.bytes;
            state.by_size.entry(spare.bytes).or_default().push(spare);
        }
    }

    fn is_over_limit(&self) -> bool {
        let info = &self.context.info;
        (info.backend == Backend::Host || info.integrated) && lock(&self.state).bytes > SYSTEM_LIMIT
    }

    /// Frees the chosen memory, and returns the first error.
    fn release(&self, is_chosen: impl Fn(&Spare) -> bool) -> Result<()> {
        let (mut state, mut chosen) = (lock(&self.state), Vec::new());
        for spare in std::mem::take(&mut state.by_size).into_values().flatten() {
            if is_chosen(&spare) {
                state.bytes -= spare.bytes;
                chosen.push(spare);
            } else {
                state.by_size.entry(spare.bytes).or_default().push(spare);
            }
        }
        state.marks.clear();
        drop(state);
        let mut result = Ok(());
        for spare in chosen {
            result = result.and(self.free(spare));
        }
        result
    }

    fn free(&self, spare: Spare) -> Result<()> {
        // After a failed wait the work may still be running, and a leak is the safe choice.
        spare.uses.wait(Access::Write)?;
        // SAFETY: this driver allocated it, and nothing uses it any more.
        unsafe { self.context.driver.free(Place::Device, spare.address) }
    }
}

impl State {
    fn take(&mut self, class: usize, suits: impl Fn(&Spare) -> bool) -> Option<Spare> {
        let spares = self.by_size.get_mut(&class)?;
        let at = spares.iter().rposition(suits)?;
        self.bytes -= class;
        Some(spares.swap_remove(at))
    }

    /// Learns how far the streams have come that hold up memory of this size. It does not wait.
    fn poll(&mut self, class: usize) {
        let is_open = |mark: &Mark| !mark.queue.has_finished(mark.epoch);
        self.marks
            .retain(|mark| is_open(mark) && matches!(mark.is_done(), Ok(false)));
        for spare in self.by_size.get(&class).into_iter().flatten() {
            for queue in spare.uses.blocking(Access::Write) {
                if !self
                    .marks
                    .iter()
                    .any(|mark| Arc::ptr_eq(&mark.queue, &queue))
                {
                    self.marks.extend(queue.mark(false));
                }
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        _ = self.release(|_| true);
    }
}
