//! What keeps queued work safe: resources remember which streams use them, and since when.
//!
//! A stream's time is cut into *epochs* by the events recorded on it, and none is recorded until
//! someone has to wait. So a launch that repeats a use within an epoch takes no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use super::queue::Queue;
use crate::error::Result;
use crate::sync::lock;

/// Reads may overlap each other. A write overlaps nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The work that may still use a resource: for each stream, its last use and its last write.
#[derive(Default)]
pub(crate) struct Uses {
    all: Mutex<Vec<Use>>,
    /// The latest use as [`stamp`] gives it, or [`NO_STAMP`].
    latest: AtomicU64,
}

/// Epochs start at 1, so this matches no use, and sends the next claim the slow way.
const NO_STAMP: u64 = 0;

/// A use as one number. Its epoch names its queue too.
#[inline]
fn stamp(epoch: u64, access: Access) -> u64 {
    epoch * 2 + u64::from(access == Access::Write)
}

struct Use {
    queue: Arc<Queue>,
    last: u64,
    last_write: u64,
}

impl Use {
    /// Whether it may still be running, and `access` may not overlap it.
    fn blocks(&self, access: Access) -> bool {
        let epoch = match access {
            Access::Read => self.last_write,
            Access::Write => self.last,
        };
        !self.queue.has_finished(epoch)
    }

    fn is_on(&self, queue: &Arc<Queue>) -> bool {
        Arc::ptr_eq(&self.queue, queue)
    }
}

/// Orders `queue` after the other streams that use these resources, lets `work` queue its calls,
/// and notes the new uses.
#[inline]
pub(crate) fn track<'a, R>(
    queue: &Arc<Queue>,
    resources: impl Iterator<Item = (&'a Uses, Access)> + Clone,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    for (uses, access) in resources.clone() {
        uses.claim(queue, access)?;
    }
    // Work that fails may still have queued a part of itself.
    let mut result = work();
    for (uses, access) in resources {
        if let Err(error) = uses.claim(queue, access) {
            result = result.and(Err(error));
        }
    }
    result
}

impl Uses {
    /// The streams whose work may still be running, and must not overlap `access`.
    pub fn blocking(&self, access: Access) -> Vec<Arc<Queue>> {
        let mut queues = Vec::new();
        for found in lock(&self.all).iter() {
            if found.blocks(access) {
                queues.push(found.queue.clone());
            }
        }
        queues
    }

    /// Whether no stream may still be using the resource.
    pub fn is_idle(&self) -> bool {
        self.is_idle_but_for(None)
    }

    /// Whether no stream but `queue` may still be using the resource.
    pub fn is_idle_but_for(&self, queue: Option<&Arc<Queue>>) -> bool {
        for found in lock(&self.all).iter() {
            if queue.is_some_and(|queue| found.is_on(queue)) {
                continue;
            }
            if found.blocks(Access::Write) {
                return false;
            }
        }
        true
    }

    /// Waits until the calling thread may access the resource.
    pub fn wait(&self, access: Access) -> Result<()> {
        for queue in &self.blocking(access) {
            queue.synchronize()?;
        }
        Ok(())
    }

    /// Makes `queue` wait for the other streams' uses that `access` may not overlap, and notes its
    /// own use in its present epoch.
    ///
    /// This is called before work is queued and again after. Meanwhile another thread may have
    /// ended the epoch, or have written the other half of a split buffer from another stream.
    #[inline]
    pub fn claim(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let latest = self.latest.load(Acquire);
        let epoch = queue.epoch();
        // This stream's write in this epoch already comes after all other uses.
        if latest == stamp(epoch, Access::Write) {
            return Ok(());
        }
        // Its read in this epoch already comes after all writes, which is enough for a read.
        if access == Access::Read && latest == stamp(epoch, Access::Read) {
            return Ok(());
        }
        self.claim_anew(queue, access)
    }

    fn claim_anew(&self, queue: &Arc<Queue>, access: Access) -> Result<()> {
        let mut uses = lock(&self.all);
        let ordered = order_after_others(&uses, queue, access);
        if access == Access::Write && ordered.is_ok() {
            // This write comes after all other uses, so waiting for it covers them.
            uses.retain(|found| found.is_on(queue));
        } else {
            uses.retain(|found| found.is_on(queue) || found.blocks(Access::Write));
        }
        let epoch = note(&mut uses, queue, access);
        let latest = match ordered {
            Ok(()) => stamp(epoch, access),
            Err(_) => NO_STAMP,
        };
        self.latest.store(latest, Release);
        ordered
    }

    /// Takes it that all that is now on `queue` may read the resource, which nobody owns any more.
    pub fn assume_read(&mut self, queue: &Arc<Queue>) {
        note(&mut lock(&self.all), queue, Access::Read);
        *self.latest.get_mut() = NO_STAMP;
    }
}

/// Makes `queue` wait for the other streams' uses that `access` may not overlap.
fn order_after_others(uses: &[Use], queue: &Arc<Queue>, access: Access) -> Result<()> {
    // A write clears the list, so a stream that is on it already comes after the last write.
    if access == Access::Read && uses.iter().any(|found| found.is_on(queue)) {
        return Ok(());
    }
    for found in uses {
        if !found.is_on(queue) && found.blocks(access) {
            queue.order_after(&found.queue.mark(false)?)?;
        }
    }
    Ok(())
}

/// Adds a use to the list, and returns its epoch.
fn note(uses: &mut Vec<Use>, queue: &Arc<Queue>, access: Access) -> u64 {
    let last = queue.epoch();
    let last_write = if access == Access::Write { last } else { 0 };
    match uses.iter_mut().find(|found| found.is_on(queue)) {
        Some(ours) => {
            ours.last = last;
            ours.last_write = ours.last_write.max(last_write);
        }
        None => uses.push(Use {
            queue: queue.clone(),
            last,
            last_write,
        }),
    }
    last
}
