//! The memory and the modules that captured work uses, which its graph keeps alive.

use std::collections::HashMap;
use std::sync::Arc;

use super::block::{Allocator, Block};
use super::loaded::LoadedModule;
use super::pool::size_class;
use super::uses::Access;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct CapturedResources {
    /// Each block with its strongest access, by its [`key`].
    blocks: HashMap<usize, (Arc<Block>, Access)>,
    /// The keys of the blocks that were allocated during the capture, by size class.
    temporaries: HashMap<usize, Vec<usize>>,
    pub modules: Vec<Arc<LoadedModule>>,
}

fn key(block: &Arc<Block>) -> usize {
    Arc::as_ptr(block).addr()
}

impl CapturedResources {
    pub(super) fn keep_block(&mut self, block: &Arc<Block>, access: Access) {
        let entry = self.blocks.entry(key(block));
        let (_, strongest) = entry.or_insert_with(|| (block.clone(), access));
        *strongest = access.max(*strongest);
    }

    pub(super) fn keep_module(&mut self, module: &Arc<LoadedModule>) {
        if !self.modules.iter().any(|known| Arc::ptr_eq(known, module)) {
            self.modules.push(module.clone());
        }
    }

    /// A block that an earlier temporary of this capture has left, or else a new one.
    ///
    /// A dropped buffer from before the capture is not used again, as every launch may read it. A
    /// new block holds zeros: the work that is to write it may never run, while its buffer can be
    /// read at once.
    pub(super) fn allocate(
        &mut self,
        allocator: &Arc<Allocator>,
        bytes: usize,
    ) -> Result<Arc<Block>> {
        let temporaries = self.temporaries.entry(size_class(bytes)).or_default();
        for key in temporaries.iter().rev() {
            let (block, _) = &self.blocks[key];
            let has_no_buffer = Arc::strong_count(block) == 1;
            if has_no_buffer && block.pooled_bytes() >= bytes {
                return Ok(block.clone());
            }
        }
        let block = allocator.zeroed(bytes)?;
        temporaries.push(key(&block));
        self.keep_block(&block, Access::Write);
        Ok(block)
    }

    pub fn take_blocks(&mut self) -> Vec<(Arc<Block>, Access)> {
        std::mem::take(&mut self.blocks).into_values().collect()
    }
}
