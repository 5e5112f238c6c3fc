//! What keeps queued work safe: resources remember which streams use them, and since when.
//!
//! A stream's time is cut into *epochs* by the events recorded on it, and none is recorded until
//! someone has to wait. So a launch that repeats a use within an epoch takes no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use crate::backend::Raw;
use crate::device::Context;
use crate::{Result, lock};

/// A driver's stream.
pub(crate) struct Queue {
    pub context: Arc<Context>,
    pub raw: Raw,
    owned: bool,
    /// Work belongs to the epoch that is current just after it is queued.
    epoch: AtomicU64,
    /// The work of the epochs up to this one is known to be done.
    done: AtomicU64,
}

/// No two queues share an epoch, so one names its queue too.
fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Queue>> {
        Ok(Queue::from_raw(context, context.driver.new_stream()?, true))
    }

    pub fn from_raw(context: &Arc<Context>, raw: Raw, owned: bool) -> Arc<Queue> {
        let context = context.clone();
        Arc::new(Queue { context, raw, owned, epoch: new_epoch().into(), done: 0.into() })
    }

    /// Orders the stream after others that use `resources`, runs `work`, and notes the new uses.
    #[inline]
    pub fn submit<'a, R>(
        self: &Arc<Queue>,
        resources: impl Iterator<Item = (&'a Uses, Access)> + Clone,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        for (uses, access) in resources.clone() {
            uses.order(self, access)?;
        }
        // Work that fails may still have queued a part of itself.
        let result = work();
        let epoch = self.epoch.load(Acquire);
        resources.for_each(|(uses, access)| uses.note(self, epoch, access));
        result
    }

    /// Marks the end of the work so far.
    pub fn mark(self: &Arc<Queue>, timed: bool) -> Result<Mark> {
        // Another thread may have begun a still later epoch, which this mark does not end.
        let next = new_epoch();
        let epoch = self.epoch.fetch_max(next, AcqRel).min(next - 1);
        // SAFETY: the stream lives as long as this queue.
        let raw = unsafe { self.context.driver.record(self.raw, timed)? };
        Ok(Mark { queue: self.clone(), epoch, raw })
    }

    /// Later work waits for `mark`, which must be of the same back end.
    pub fn order_after(&self, mark: &Mark) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { self.context.driver.order_after(self.raw, mark.raw) }
    }

    pub fn synchronize(self: &Arc<Queue>) -> Result<()> {
        self.mark(false)?.wait()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: nothing else holds the stream, and drivers let it finish its work.
            _ = unsafe { self.context.driver.drop_stream(self.raw) };
        }
    }
}

/// A driver's event: a point in a queue.
pub(crate) struct Mark {
    pub queue: Arc<Queue>,
    pub raw: Raw,
    epoch: u64,
}

impl Mark {
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event lives as long as this mark.
        let done = unsafe { self.queue.context.driver.is_done(self.raw)? };
        if done {
            self.queue.done.fetch_max(self.epoch, AcqRel);
        }
        Ok(done)
    }

    pub fn wait(&self) -> Result<()> {
        if self.queue.context.polls.load(Relaxed) {
            while !self.is_done()? {
                std::thread::yield_now();
            }
        } else {
            // SAFETY: the event lives as long as this mark.
            unsafe { self.queue.context.driver.sleep_until(self.raw)? };
            self.queue.done.fetch_max(self.epoch, AcqRel);
        }
        Ok(())
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the event.
        _ = unsafe { self.queue.context.driver.drop_event(self.raw) };
    }
}

/// Reads may overlap each other. A write overlaps nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The work that may still use a resource: for each stream, its last use and its last write.
#[derive(Default)]
pub(crate) struct Uses {
    all: Mutex<Vec<Use>>,
    /// The latest use: its epoch, doubled, and one more for a write.
    latest: AtomicU64,
}

struct Use {
    queue: Arc<Queue>,
    last: u64,
    last_write: u64,
}

impl Use {
    /// Whether it may still be running, and `access` may not overlap it.
    fn blocks(&self, access: Access) -> bool {
        let epoch = if access == Access::Write { self.last } else { self.last_write };
        epoch > self.queue.done.load(Acquire)
    }
}

impl Uses {
    /// Waits until the calling thread may access the resource.
    pub fn wait(&self, access: Access) -> Result<()> {
        let uses = lock(&self.all);
        let blocking = uses.iter().filter(|found| found.blocks(access));
        let queues: Vec<_> = blocking.map(|found| found.queue.clone()).collect();
        drop(uses);
        queues.iter().try_for_each(Queue::synchronize)
    }

    /// Makes `queue` wait for the uses on other streams that `access` may not overlap.
    #[inline]
    pub fn order(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        if self.repeats(queue.epoch.load(Acquire), access) {
            return Ok(());
        }
        let uses = lock(&self.all);
        let is_ours = |found: &Use| Arc::ptr_eq(&found.queue, queue);
        // A write clears the list, so a stream that is on it already comes after the last write.
        if access == Access::Read && uses.iter().any(is_ours) {
            return Ok(());
        }
        let mut blocking = uses.iter().filter(|found| !is_ours(found) && found.blocks(access));
        blocking.try_for_each(|found| queue.order_after(&found.queue.mark(false)?))
    }

    #[inline]
    fn note(&self, queue: &Arc<Queue>, epoch: u64, access: Access) {
        if self.repeats(epoch, access) {
            return;
        }
        let mut uses = lock(&self.all);
        self.latest.store(epoch * 2 + u64::from(access == Access::Write), Release);
        let is_ours = |found: &Use| Arc::ptr_eq(&found.queue, queue);
        // A write comes after all other uses, so waiting for it covers them.
        uses.retain(|found| {
            is_ours(found) || access == Access::Read && found.blocks(Access::Write)
        });
        let last_write = if access == Access::Write { epoch } else { 0 };
        match uses.iter_mut().find(|found| is_ours(found)) {
            Some(ours) => {
                ours.last = ours.last.max(epoch);
                ours.last_write = ours.last_write.max(last_write);
            }
            None => uses.push(Use { queue: queue.clone(), last: epoch, last_write }),
        }
    }

    /// Whether the latest use already covers this one.
    #[inline]
    fn repeats(&self, epoch: u64, access: Access) -> bool {
        let latest = self.latest.load(Acquire);
        latest == epoch * 2 + 1 || latest == epoch * 2 && access == Access::Read
    }
}
