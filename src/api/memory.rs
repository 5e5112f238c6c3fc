//! Untyped memory.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::api::device::Context;
use crate::backend::{Pattern, Place, Raw};
use crate::error::fail;
use crate::resources::pool::Spare;
use crate::resources::queue::Queue;
use crate::resources::uses::{Access, Uses};
use crate::{Device, Result};

/// A buffer's hold on its block, which graphs may hold too.
pub struct Memory {
    pub(crate) block: Arc<Block>,
}

/// An allocation, and the work that uses it.
pub struct Block {
    pub(crate) device: Device,
    pub(crate) address: Raw,
    pub(crate) uses: Uses,
    pub(crate) source: Source,
    /// Whether the user has had its address, and so may have queued work that we do not know of.
    exposed: AtomicBool,
}

/// Where a block came from, and so what becomes of it.
pub(crate) enum Source {
    /// It has no bytes.
    Nothing,
    Pool {
        bytes: usize,
    },
    Pinned,
    Imported {
        is_gone: AtomicBool,
    },
}

impl Memory {
    /// Room for `len` elements on the device. Work on `queue` may still be using it, but no other.
    ///
    /// It is uninitialised, except in a capture. There the work that is to write it may never run,
    /// while its buffer can be read at once.
    pub(crate) fn pooled<T>(
        device: &Device,
        queue: Option<&Arc<Queue>>,
        len: usize,
    ) -> Result<Memory> {
        Memory::sized::<T>(device, len, |bytes| {
            let take = |queue| {
                let Spare {
                    address,
                    bytes,
                    uses,
                } = device.pool().take(queue, bytes)?;
                Ok(Block::new(device, address, uses, Source::Pool { bytes }))
            };
            match queue.and_then(|queue| queue.capture.as_ref()) {
                Some(capture) => capture.allocate(bytes, || take(None).and_then(Block::zeroed)),
                None => take(queue),
            }
        })
    }

    /// Uninitialised, page-locked room for `len` elements on the host.
    pub(crate) fn pinned<T>(device: &Device, len: usize) -> Result<Memory> {
        Memory::sized::<T>(device, len, |bytes| {
            let address = device.context().driver.allocate(Place::Pinned, bytes)?;
            Ok(Block::new(device, address, Uses::default(), Source::Pinned))
        })
    }

    /// Memory that someone else frees.
    pub(crate) fn imported(device: &Device, address: Raw) -> Memory {
        let source = Source::Imported {
            is_gone: false.into(),
        };
        Memory {
            block: Block::new(device, address, Uses::default(), source),
        }
    }

    fn sized<T>(
        device: &Device,
        len: usize,
        allocate: impl FnOnce(usize) -> Result<Arc<Block>>,
    ) -> Result<Memory> {
        const { assert!(align_of::<T>() <= 256, "drivers align memory to 256 bytes") };
        let bytes = len as u128 * size_of::<T>() as u128;
        let subject = || format!("cannot allocate {bytes} bytes on {device}");
        if bytes > isize::MAX as u128 / 2 {
            fail!(OutOfMemory, "{}: no memory is that large", subject());
        }
        let block = match bytes {
            0 => Block::new(device, Raw::NULL, Uses::default(), Source::Nothing),
            _ => allocate(bytes as usize).map_err(|error| error.about(subject()))?,
        };
        Ok(Memory { block })
    }
}

impl Deref for Memory {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.block
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // Its owner may free it next, whatever graph still holds the block.
        if let Source::Imported { is_gone } = &self.source {
            is_gone.store(true, Relaxed);
            _ = self.uses.wait(Access::Write);
        }
    }
}

impl Block {
    fn new(device: &Device, address: Raw, uses: Uses, source: Source) -> Arc<Block> {
        Arc::new(Block {
            device: device.clone(),
            address,
            uses,
            source,
            exposed: false.into(),
        })
    }

    /// Fills all of a block from the pool, since a capture may use it again for a longer buffer.
    fn zeroed(self: Arc<Block>) -> Result<Arc<Block>> {
        let Source::Pool { bytes } = self.source else {
            unreachable!("it is from the pool")
        };
        self.device.with_idle_queue(|queue| {
            // SAFETY: the range is the block's, which waits for the fill.
            queue.submit([(&self, Access::Write)].into_iter(), &[], || unsafe {
                queue.fill(self.address, bytes, Pattern::Byte(0))
            })?;
            queue.synchronize()
        })?;
        Ok(self)
    }

    /// Notes that the user has an address in it.
    pub(crate) fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }

    /// Refuses to be used on another device.
    #[inline]
    pub(crate) fn check_on(&self, context: &Context) -> Result<()> {
        if **self.device.context() != *context {
            fail!(
                Invalid,
                "the buffer is on {}, but is used on {context}",
                self.device
            );
        }
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match self.source {
            Source::Pool { bytes } => {
                let mut uses = std::mem::take(&mut self.uses);
                if *self.exposed.get_mut() {
                    self.device
                        .queues()
                        .iter()
                        .for_each(|queue| uses.assume_read(queue));
                }
                self.device.pool().put(Spare {
                    address: self.address,
                    bytes,
                    uses,
                });
            }
            // After a failed wait the work may still be running, and a leak is the safe choice.
            Source::Pinned if self.uses.wait(Access::Write).is_ok() => {
                // SAFETY: this driver pinned it, and nothing uses it any more.
                _ = unsafe {
                    self.device
                        .context()
                        .driver
                        .free(Place::Pinned, self.address)
                };
            }
            _ => {}
        }
    }
}
