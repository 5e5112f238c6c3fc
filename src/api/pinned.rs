//! Host memory that a device can copy while the host does something else.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use bytemuck::Pod;

use super::device::Device;
use super::memory::Memory;
use super::slice::{Slice, SliceMut, sliceable};
use crate::backend::checker::{Caller, Identity};
use crate::error::Result;
use crate::resources::uses::Access;

/// Page-locked elements on the host, for [`crate::Stream::copy`].
///
/// It knows which copies use it. Reading it, writing it and dropping it wait for them.
pub struct Pinned<T> {
    memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

sliceable!(Pinned);

impl Device {
    /// Pinned memory of `len` zeros, for copies to and from this device.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        let memory = Memory::pinned::<T>(self, len)?;
        let pinned = Pinned {
            memory,
            len,
            element: PhantomData,
        };
        // SAFETY: the memory is new, and has room for `len` elements.
        unsafe { pinned.elements().cast::<T>().write_bytes(0, len) };
        Ok(pinned)
    }
}

impl<T: Pod> Pinned<T> {
    /// Waits for the work that writes it, and gives the elements.
    pub fn read(&self) -> Result<&[T]> {
        self.memory.block.uses.wait(Access::Read)?;
        Caller::without_stream().take_mistake(Some(Identity::of(&self.memory.block)))?;
        // SAFETY: no write is queued, and none can be while this borrow lasts.
        Ok(unsafe { &*self.elements() })
    }

    /// Waits for all work that uses it, and gives the elements to change.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.memory.block.uses.wait(Access::Write)?;
        // SAFETY: no use is queued, and none can be while this borrow lasts.
        Ok(unsafe { &mut *self.elements() })
    }

    fn elements(&self) -> *mut [T] {
        let start = NonNull::new(self.memory.address().0.cast()).unwrap_or(NonNull::dangling());
        ptr::slice_from_raw_parts_mut(start.as_ptr(), self.len)
    }
}
