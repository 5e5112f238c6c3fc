//! What keeps queued work safe: resources remember which streams use them, and since when.
//!
//! A stream's time is cut into *epochs* by the events recorded on it, and none is recorded until
//! someone has to wait. So a launch that repeats a use within an epoch takes no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use crate::resources::queue::Queue;
use crate::{Result, lock};

/// Reads may overlap each other. A write overlaps nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
        !self.queue.has_finished(if access == Access::Write {
            self.last
        } else {
            self.last_write
        })
    }
}

impl Uses {
    /// The streams whose work may still be running, and must not overlap `access`.
    pub fn blocking(&self, access: Access) -> Vec<Arc<Queue>> {
        let uses = lock(&self.all);
        uses.iter()
            .filter(|found| found.blocks(access))
            .map(|found| found.queue.clone())
            .collect()
    }

    /// Whether no stream but `queue` may still be using the resource.
    pub fn is_idle_but_for(&self, queue: Option<&Arc<Queue>>) -> bool {
        let is_ours = |found: &Use| queue.is_some_and(|queue| Arc::ptr_eq(&found.queue, queue));
        lock(&self.all)
            .iter()
            .all(|found| is_ours(found) || !found.blocks(Access::Write))
    }

    /// Waits until the calling thread may access the resource.
    pub fn wait(&self, access: Access) -> Result<()> {
        self.blocking(access)
            .iter()
            .try_for_each(Queue::synchronize)
    }

    /// Makes `queue` wait for the other streams' uses that `access` may not overlap, and notes its
    /// own use in its present epoch.
    ///
    /// This is called before work is queued and again after. Meanwhile another thread may have
    /// ended the epoch, or have written the other half of a split buffer from another stream.
    #[inline]
    pub fn claim(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let (latest, epoch) = (self.latest.load(Acquire), queue.epoch());
        if latest == epoch * 2 + 1 || latest == epoch * 2 && access == Access::Read {
            return Ok(());
        }
        self.claim_anew(queue, access)
    }

    fn claim_anew(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let mut uses = lock(&self.all);
        let is_ours = |found: &Use| Arc::ptr_eq(&found.queue, queue);
        let mut ordered = Ok(());
        // A write clears the list, so a stream that is on it already comes after the last write.
        if access == Access::Write || !uses.iter().any(is_ours) {
            let mut others = uses
                .iter()
                .filter(|found| !is_ours(found) && found.blocks(access));
            ordered = others.try_for_each(|found| queue.order_after(&found.queue.mark(false)?));
        }
        // A write comes after all other uses, so waiting for it covers them.
        let covers = access == Access::Write && ordered.is_ok();
        uses.retain(|found| is_ours(found) || !covers && found.blocks(Access::Write));
        let epoch = note(&mut uses, queue, access);
        let latest = epoch * 2 + u64::from(access == Access::Write);
        self.latest
            .store(if ordered.is_ok() { latest } else { 0 }, Release);
        ordered
    }

    /// Takes it that all that is now on `queue` may read the resource, which nobody owns any more.
    pub fn assume_read(&mut self, queue: &Arc<Queue>) {
        note(&mut lock(&self.all), queue, Access::Read);
        *self.latest.get_mut() = 0;
    }
}

/// Returns the epoch of the use.
fn note(uses: &mut Vec<Use>, queue: &Arc<Queue>, access: Access) -> u64 {
    let last = queue.epoch();
    let last_write = if access == Access::Write { last } else { 0 };
    match uses
        .iter_mut()
        .find(|found| Arc::ptr_eq(&found.queue, queue))
    {
        Some(ours) => (ours.last, ours.last_write) = (last, ours.last_write.max(last_write)),
        None => uses.push(Use {
            queue: queue.clone(),
            last,
            last_write,
        }),
    }
    last
}
