//! Untyped memory: where it comes from, and where it goes once nothing holds it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Context;
use super::pool::{Allocation, Pool};
use super::queue::Queue;
use super::queue_set::QueueSet;
use super::uses::{self, Access, Uses};
use crate::backend::{MemoryKind, Pattern, Raw};
use crate::error::Result;

/// Makes a device's blocks, each of which keeps it alive.
pub(crate) struct Allocator {
    context: Arc<Context>,
    /// Any of them may be using a block whose address the user has had.
    pub queues: QueueSet,
    pub pool: Pool,
}

/// An allocation, and the work that uses it.
pub(crate) struct Block {
    allocator: Arc<Allocator>,
    pub address: Raw,
    pub uses: Uses,
    source: Source,
    /// Whether the user has had its address, and so may have queued work that we do not know of.
    is_exposed: AtomicBool,
}

/// Where a block came from, and so what becomes of it.
enum Source {
    /// It has no bytes.
    Nothing,
    Pool {
        bytes: usize,
    },
    /// Pinned or managed, and freed by itself.
    Mapped(MemoryKind),
    Imported {
        is_given_back: AtomicBool,
    },
}

impl Allocator {
    pub fn new(context: &Arc<Context>) -> Allocator {
        Allocator {
            context: context.clone(),
            queues: QueueSet::new(context),
            pool: Pool::new(context),
        }
    }

    pub fn empty(self: &Arc<Self>) -> Arc<Block> {
        self.block(Raw::NULL, Uses::default(), Source::Nothing)
    }

    /// Uninitialised room on the device. Work on `queue` may still be using it, but no other.
    pub fn pooled(
        self: &Arc<Self>,
        queue: Option<&Arc<Queue>>,
        bytes: usize,
    ) -> Result<Arc<Block>> {
        let Allocation {
            address,
            bytes,
            uses,
        } = self.pool.take(queue, bytes)?;
        Ok(self.block(address, uses, Source::Pool { bytes }))
    }

    /// Idle room on the device that holds zeros, also beyond `bytes`, since a capture may use it
    /// again for a longer buffer.
    pub fn zeroed(self: &Arc<Self>, bytes: usize) -> Result<Arc<Block>> {
        let block = self.pooled(None, bytes)?;
        self.queues.with_idle(|queue| {
            // SAFETY: the range is the block's, which waits for the fill.
            let fill =
                || unsafe { queue.fill(block.address, block.pooled_bytes(), Pattern::Byte(0)) };
            uses::track(queue, [(&block.uses, Access::Write)].into_iter(), fill)?;
            queue.synchronize()
        })?;
        Ok(block)
    }

    /// Uninitialised room of a kind that the host can use in place.
    pub fn mapped(self: &Arc<Self>, kind: MemoryKind, bytes: usize) -> Result<Arc<Block>> {
        let address = self.context.driver.allocate(kind, bytes)?;
        Ok(self.block(address, Uses::default(), Source::Mapped(kind)))
    }

    /// Memory that someone else frees.
    pub fn imported(self: &Arc<Self>, address: Raw) -> Arc<Block> {
        let is_given_back = AtomicBool::new(false);
        self.block(address, Uses::default(), Source::Imported { is_given_back })
    }

    fn block(self: &Arc<Self>, address: Raw, uses: Uses, source: Source) -> Arc<Block> {
        Arc::new(Block {
            allocator: self.clone(),
            address,
            uses,
            source,
            is_exposed: AtomicBool::new(false),
        })
    }
}

impl Block {
    /// Its whole size if it is from the pool, and else 0.
    pub fn pooled_bytes(&self) -> usize {
        match self.source {
            Source::Pool { bytes } => bytes,
            _ => 0,
        }
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.source, Source::Mapped(_))
    }

    /// Notes that the user has an address in it.
    pub fn expose(&self) {
        self.is_exposed.store(true, Relaxed);
    }

    /// Ends the use of imported memory, and waits for its work. Its owner may free it next,
    /// whatever graph still holds the block.
    pub fn give_back(&self) {
        if let Source::Imported { is_given_back } = &self.source {
            is_given_back.store(true, Relaxed);
            _ = self.uses.wait(Access::Write);
        }
    }

    pub fn is_given_back(&self) -> bool {
        match &self.source {
            Source::Imported { is_given_back } => is_given_back.load(Relaxed),
            _ => false,
        }
    }

    fn return_to_pool(&mut self, bytes: usize) {
        let mut uses = std::mem::take(&mut self.uses);
        if *self.is_exposed.get_mut() {
            for queue in &self.allocator.queues.registered() {
                uses.assume_read(queue);
            }
        }
        self.allocator.pool.put(Allocation {
            address: self.address,
            bytes,
            uses,
        });
    }

    fn free(&mut self, kind: MemoryKind) {
        // After a failed wait the work may still be running, and a leak is the safe choice.
        if self.uses.wait(Access::Write).is_err() {
            return;
        }
        let driver = &self.allocator.context.driver;
        // SAFETY: this driver allocated it as that kind, and nothing uses it any more.
        _ = unsafe { driver.free(kind, self.address) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match self.source {
            Source::Pool { bytes } => self.return_to_pool(bytes),
            Source::Mapped(kind) => self.free(kind),
            Source::Nothing | Source::Imported { .. } => {}
        }
    }
}
