//! Typed memory on a device.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::device::Device;
use super::memory::Memory;
use super::slice::{Slice, SliceMut, sliceable};
use super::stream::Stream;
use crate::backend::Raw;
use crate::error::Result;
use crate::resources::uses::Access;

/// Elements in a device's memory.
///
/// Dropping it never waits: its memory goes to the device's pool, and is used again only after the
/// work that is queued on it. Only an imported buffer waits for that work when it is dropped.
pub struct Buffer<T> {
    memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

sliceable!(Buffer);

impl Stream {
    /// A buffer of `len` zeros. Memory that this stream's earlier work used is taken first.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill(&mut buffer, T::zeroed())?;
        Ok(buffer)
    }

    /// As [`Stream::zeros`], without the cost of the fill.
    ///
    /// # Safety
    ///
    /// Each element must be written before anything reads it. In a capture that holds for every
    /// launch of the graph, as temporaries share memory: allocate a graph's inputs outside it.
    /// A write that has only been captured does not count until its graph is launched.
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        if self.device().context().is_checking() {
            let memory = &buffer.memory;
            // SAFETY: the range is the buffer's, which waits for this as for a write.
            let discard =
                || unsafe { self.queue().discard(memory.address(), len * size_of::<T>()) };
            self.submit(&[(memory, Access::Write)], discard)?;
        }
        Ok(buffer)
    }

    fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let memory = Memory::for_stream::<T>(self.device(), self.submitter(), len)?;
        Ok(Buffer::new(memory, len))
    }
}

impl Device {
    /// A buffer of `len` zeros, filled on the main stream.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.stream()?.zeros(len)
    }

    /// A buffer that holds a copy of `values`. It waits for that copy, and for no stream.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        Ok(Buffer::new(Memory::uploaded(self, values)?, values.len()))
    }

    /// Wraps memory that another library allocated, and will free.
    ///
    /// # Safety
    ///
    /// `address` holds `len` initialised elements on this device until the buffer is dropped.
    /// Meanwhile, the other library's own use of them must not overlap work queued through
    /// hipkiln.
    pub unsafe fn import_buffer<T: Pod>(&self, address: *mut T, len: usize) -> Buffer<T> {
        Buffer::new(Memory::imported(self, Raw(address.cast())), len)
    }
}

impl<T: Pod> Buffer<T> {
    fn new(memory: Memory, len: usize) -> Buffer<T> {
        Buffer {
            memory,
            len,
            element: PhantomData,
        }
    }

    /// Waits for the work that writes it, and copies it to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.device().stream()?.read(self, &mut values)?;
        Ok(values)
    }

    /// Its address on the device, which is null if it is empty. See [`crate::Stream::enqueue`].
    pub fn as_ptr(&self) -> *mut T {
        Slice::from(self).as_ptr().cast_mut()
    }
}
