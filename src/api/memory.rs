//! What buffers, pinned and managed memory have in common.

use std::sync::Arc;

use bytemuck::Pod;

use super::device::Device;
use crate::backend::{MemoryKind, Raw};
use crate::error::{Result, fail};
use crate::resources::block::Block;
use crate::resources::context::Context;
use crate::resources::submit::Submitter;
use crate::resources::uses::Access;

/// The user's hold on a block, which graphs may hold too.
pub(crate) struct Memory {
    pub block: Arc<Block>,
    pub device: Device,
}

/// The memory that a pointer lets a kernel use.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub memory: &'a Memory,
    pub access: Access,
    pub address: Raw,
    pub bytes: usize,
    pub element_bytes: usize,
    /// The index of the argument that holds it, once that is known.
    pub argument: Option<usize>,
}

impl Memory {
    /// Room for `len` elements, which only `submitter`'s earlier work may still be using.
    pub fn for_stream<T>(device: &Device, submitter: &Submitter, len: usize) -> Result<Memory> {
        Memory::sized::<T>(device, len, |bytes| {
            submitter.allocate(device.allocator(), bytes)
        })
    }

    /// A copy of `values` on the device. It waits for that copy, and for no stream.
    pub fn uploaded<T: Pod>(device: &Device, values: &[T]) -> Result<Memory> {
        let allocator = device.allocator();
        let memory =
            Memory::sized::<T>(device, values.len(), |bytes| allocator.pooled(None, bytes))?;
        // SAFETY: both ranges are that long, and no stream uses the new one.
        allocator.queues.with_idle(|queue| unsafe {
            queue.copy_when_idle(Raw::from_ref(values), memory.address(), size_of_val(values))
        })?;
        Ok(memory)
    }

    /// Uninitialised room for `len` elements, of a kind that the host can use in place.
    pub fn mapped<T>(device: &Device, kind: MemoryKind, len: usize) -> Result<Memory> {
        Memory::sized::<T>(device, len, |bytes| device.allocator().mapped(kind, bytes))
    }

    /// Memory that someone else frees.
    pub fn imported(device: &Device, address: Raw) -> Memory {
        Memory {
            block: device.allocator().imported(address),
            device: device.clone(),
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
            0 => device.allocator().empty(),
            _ => allocate(bytes as usize).map_err(|error| error.about(subject()))?,
        };
        Ok(Memory {
            block,
            device: device.clone(),
        })
    }

    #[inline]
    pub fn address(&self) -> Raw {
        self.block.address
    }

    /// Refuses to be used on another device.
    #[inline]
    pub fn check_on(&self, context: &Context) -> Result<()> {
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

impl Drop for Memory {
    fn drop(&mut self) {
        self.block.give_back();
    }
}
