//! Typed memory on a device.

use std::marker::PhantomData;

use crate::backend::{Place, Raw};
use crate::memory::Memory;
use crate::slice::sliceable;
use crate::{Device, Pod, Result, Slice, SliceMut};

/// Elements in a device's memory. Dropping it waits for the work that uses it.
pub struct Buffer<T> {
    pub(crate) memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

sliceable!(Buffer);

impl Device {
    /// A buffer of `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::new(Memory::new::<T>(self, Place::Device, len)?, len);
        self.stream()?.fill(&mut buffer, T::zeroed())?;
        Ok(buffer)
    }

    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let len = values.len();
        let mut buffer = Buffer::new(Memory::new::<T>(self, Place::Device, len)?, len);
        self.stream()?.write(values, &mut buffer)?;
        Ok(buffer)
    }

    /// A buffer whose elements must be written before they are read.
    #[cfg(feature = "kernels")]
    pub(crate) unsafe fn unwritten<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer::new(Memory::new::<T>(self, Place::Device, len)?, len))
    }

    /// Wraps memory that another library allocated, and will free.
    ///
    /// # Safety
    ///
    /// `address` holds `len` initialised elements on this device until the buffer is dropped.
    /// Meanwhile, the other library's own use of them must not overlap work queued through hipkiln.
    pub unsafe fn import_buffer<T: Pod>(&self, address: *mut T, len: usize) -> Buffer<T> {
        Buffer::new(Memory::foreign(self, Raw(address.cast())), len)
    }
}

impl<T: Pod> Buffer<T> {
    fn new(memory: Memory, len: usize) -> Buffer<T> {
        Buffer { memory, len, element: PhantomData }
    }

    /// Waits for the work that writes it, and copies it to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.device().stream()?.read(self, &mut values)?;
        Ok(values)
    }

    /// Its address on the device, which is null if it is empty. See [`crate::Stream::enqueue`].
    pub fn as_ptr(&self) -> *mut T {
        self.memory.address.0.cast()
    }
}
