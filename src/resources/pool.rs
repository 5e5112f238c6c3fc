//! A device's spare memory, which is used again in stream order.
//!
//! A dropped buffer's memory comes here at once, together with the work that still uses it. That
//! work's own stream can have it again straight away, as what it queues next runs later. Any other
//! stream gets it only when the work is known to be done, so that reuse never makes a stream wait.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::context::Context;
use super::queue::{Mark, Queue};
use super::uses::{Access, Uses};
use crate::backend::{Backend, MemoryKind, Raw};
use crate::error::{ErrorKind, Result};
use crate::sync::lock;

/// What the pool may keep of the system's own memory. Linux seldom refuses an allocation, so
/// there would be no failure to empty the pool on, only a killed process.
const SYSTEM_LIMIT: usize = 256 << 20;

/// Memory that no buffer owns.
pub(super) struct Allocation {
    pub address: Raw,
    pub bytes: usize,
    pub uses: Uses,
}

pub(crate) struct Pool {
    context: Arc<Context>,
    free_lists: Mutex<FreeLists>,
}

#[derive(Default)]
struct FreeLists {
    by_size: BTreeMap<usize, Vec<Allocation>>,
    bytes: usize,
    /// At most one for each stream, by which the pool learns that its work is done.
    marks: Vec<Mark>,
}

/// Rounds up by at most an eighth, so that buffers of similar sizes can share memory.
pub(super) fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl Pool {
    pub(super) fn new(context: &Arc<Context>) -> Pool {
        Pool {
            context: context.clone(),
            free_lists: Mutex::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        lock(&self.free_lists).bytes
    }

    /// Frees all its memory, after waiting for the work on it, and returns the first error.
    pub fn release_all(&self) -> Result<()> {
        self.release(|_| true)
    }

    /// At least `bytes` that no stream uses, except perhaps `queue`.
    pub(super) fn take(&self, queue: Option<&Arc<Queue>>, bytes: usize) -> Result<Allocation> {
        let class = size_class(bytes);
        if let Some(allocation) = self.reuse(queue, class) {
            return Ok(allocation);
        }
        // A stream that has failed keeps its memory, which is no reason to refuse this allocation.
        if self.is_over_limit() {
            _ = self.release(|allocation| allocation.uses.is_idle());
        }
        if self.is_over_limit() {
            _ = self.release_all();
        }
        let mut result = self.allocate(class);
        if is_out_of_memory(&result) {
            _ = self.release_all();
            result = self.allocate(class);
        }
        if is_out_of_memory(&result) && class > bytes {
            result = self.allocate(bytes);
        }
        result
    }

    /// Never waits.
    pub(super) fn put(&self, allocation: Allocation) {
        let mut lists = lock(&self.free_lists);
        // Only the host frees here. A GPU's driver would wait for the whole device.
        let is_host = self.context.info.backend == Backend::Host;
        let is_surplus = is_host && lists.bytes + allocation.bytes > SYSTEM_LIMIT;
        if is_surplus && allocation.uses.is_idle() {
            drop(lists);
            _ = self.free(allocation);
        } else {
            lists.add(allocation);
        }
    }

    fn reuse(&self, queue: Option<&Arc<Queue>>, class: usize) -> Option<Allocation> {
        let driver = &self.context.driver;
        let suits =
            |it: &Allocation| it.uses.is_idle_but_for(queue) && driver.is_reusable(it.address);
        let mut lists = lock(&self.free_lists);
        if let Some(allocation) = lists.take(class, suits) {
            return Some(allocation);
        }
        lists.poll(class);
        lists.take(class, suits)
    }

    fn allocate(&self, bytes: usize) -> Result<Allocation> {
        Ok(Allocation {
            address: self.context.driver.allocate(MemoryKind::Device, bytes)?,
            bytes,
            uses: Uses::default(),
        })
    }

    fn is_over_limit(&self) -> bool {
        let info = &self.context.info;
        let is_system_memory = info.backend == Backend::Host || info.properties.is_integrated;
        is_system_memory && self.bytes() > SYSTEM_LIMIT
    }

    /// Frees the chosen memory, and returns the first error.
    fn release(&self, is_chosen: impl Fn(&Allocation) -> bool) -> Result<()> {
        // Freeing waits, so the lock is given up first.
        let chosen = lock(&self.free_lists).take_all(is_chosen);
        let mut result = Ok(());
        for allocation in chosen {
            result = result.and(self.free(allocation));
        }
        result
    }

    fn free(&self, allocation: Allocation) -> Result<()> {
        // After a failed wait the work may still be running, and a leak is the safe choice.
        allocation.uses.wait(Access::Write)?;
        let driver = &self.context.driver;
        // SAFETY: this driver allocated it, and nothing uses it any more.
        unsafe { driver.free(MemoryKind::Device, allocation.address) }
    }
}

fn is_out_of_memory(result: &Result<Allocation>) -> bool {
    matches!(result, Err(error) if error.kind() == ErrorKind::OutOfMemory)
}

impl FreeLists {
    fn add(&mut self, allocation: Allocation) {
        self.bytes += allocation.bytes;
        let list = self.by_size.entry(allocation.bytes).or_default();
        list.push(allocation);
    }

    fn take(&mut self, class: usize, suits: impl Fn(&Allocation) -> bool) -> Option<Allocation> {
        let list = self.by_size.get_mut(&class)?;
        let index = list.iter().rposition(suits)?;
        self.bytes -= class;
        Some(list.swap_remove(index))
    }

    fn take_all(&mut self, is_chosen: impl Fn(&Allocation) -> bool) -> Vec<Allocation> {
        let all = std::mem::take(&mut self.by_size);
        self.bytes = 0;
        let mut chosen = Vec::new();
        for allocation in all.into_values().flatten() {
            if is_chosen(&allocation) {
                chosen.push(allocation);
            } else {
                self.add(allocation);
            }
        }
        self.marks.clear();
        chosen
    }

    /// Learns how far the streams have come that hold up memory of this size. It does not wait.
    fn poll(&mut self, class: usize) {
        self.marks.retain(is_pending);
        let Some(list) = self.by_size.get(&class) else {
            return;
        };
        for allocation in list {
            for queue in allocation.uses.blocking(Access::Write) {
                if self.marks.iter().any(|it| Arc::ptr_eq(&it.queue, &queue)) {
                    continue;
                }
                if let Ok(mark) = queue.mark(false) {
                    self.marks.push(mark);
                }
            }
        }
    }
}

/// Asking the driver about a mark also tells its queue how far it has come.
fn is_pending(mark: &Mark) -> bool {
    !mark.queue.has_finished(mark.epoch) && matches!(mark.is_done(), Ok(false))
}

impl Drop for Pool {
    fn drop(&mut self) {
        _ = self.release_all();
    }
}
