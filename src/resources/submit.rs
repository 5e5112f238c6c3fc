//! How work on memory and modules gets onto a queue.

use std::sync::{Arc, Mutex};

use super::block::{Allocator, Block};
use super::capture::CapturedResources;
use super::loaded::LoadedModule;
use super::queue::Queue;
use super::uses::{self, Access};
use crate::error::Result;
use crate::sync::lock;

/// A queue, and the way in which the resources of its work are kept safe. Work that runs notes its
/// uses in them. Work that is captured holds them for its graph.
#[derive(Clone)]
pub(crate) struct Submitter {
    queue: Arc<Queue>,
    /// Present exactly if the queue is captured.
    captured: Option<Arc<Mutex<CapturedResources>>>,
}

impl Submitter {
    pub fn new(queue: Arc<Queue>) -> Submitter {
        let captured = if queue.is_captured() {
            Some(Arc::default())
        } else {
            None
        };
        Submitter { queue, captured }
    }

    #[inline]
    pub fn queue(&self) -> &Arc<Queue> {
        &self.queue
    }

    /// Lets `work` queue calls that use these blocks and modules, and no others.
    #[inline]
    pub fn submit<'a, R>(
        &self,
        blocks: impl Iterator<Item = (&'a Arc<Block>, Access)> + Clone,
        modules: &[Arc<LoadedModule>],
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if let Some(captured) = &self.captured {
            keep(&mut lock(captured), blocks, modules);
            return work();
        }
        let blocks = blocks.map(|(block, access)| (&block.uses, access));
        let modules = modules.iter().map(|module| (&module.uses, Access::Read));
        uses::track(&self.queue, blocks.chain(modules), work)
    }

    /// Room for the work that comes next. It is uninitialised, except in a capture.
    pub fn allocate(&self, allocator: &Arc<Allocator>, bytes: usize) -> Result<Arc<Block>> {
        match &self.captured {
            Some(captured) => lock(captured).allocate(allocator, bytes),
            None => allocator.pooled(Some(&self.queue), bytes),
        }
    }

    /// Hands over what the captured work uses.
    pub fn take_captured(&self) -> CapturedResources {
        match &self.captured {
            Some(captured) => std::mem::take(&mut lock(captured)),
            None => CapturedResources::default(),
        }
    }
}

fn keep<'a>(
    captured: &mut CapturedResources,
    blocks: impl Iterator<Item = (&'a Arc<Block>, Access)>,
    modules: &[Arc<LoadedModule>],
) {
    for (block, access) in blocks {
        captured.keep_block(block, access);
    }
    for module in modules {
        captured.keep_module(module);
    }
}
