//! Ordinary memory as a kernel sees it: itself on the host, and a copy on a GPU.

use std::marker::PhantomData;

use super::host_memory;
use crate::{Backend, Buffer, Device, Pod, Result};

/// It must be dropped, not forgotten, and its buffer must stay in it: the drop ends the borrow.
pub(super) struct Mapped<'a, T> {
    pub buffer: Buffer<T>,
    /// Where a GPU's result belongs.
    destination: Option<&'a mut [T]>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> Mapped<'a, T> {
    /// For kernels that only read it.
    pub fn reading(device: &Device, values: &'a [T]) -> Result<Mapped<'a, T>> {
        let buffer = match device.backend() {
            // SAFETY: the values outlive the buffer, and nothing writes them.
            Backend::Host => unsafe {
                device.import_buffer(values.as_ptr().cast_mut(), values.len())
            },
            _ => device.upload(values)?,
        };
        Ok(Mapped::new(buffer, None))
    }

    /// For kernels that write all of it, and read only what they wrote.
    pub fn writing(device: &Device, values: &'a mut [T]) -> Result<Mapped<'a, T>> {
        if device.backend() == Backend::Host {
            // SAFETY: the values outlive the buffer, and are only used through it.
            let buffer = unsafe { device.import_buffer(values.as_mut_ptr(), values.len()) };
            return Ok(Mapped::new(buffer, None));
        }
        // SAFETY: the kernels write each element before anything reads it.
        let buffer = unsafe { device.stream()?.uninit(values.len())? };
        Ok(Mapped::new(buffer, Some(values)))
    }

    fn new(buffer: Buffer<T>, destination: Option<&'a mut [T]>) -> Mapped<'a, T> {
        Mapped {
            buffer,
            destination,
            borrow: PhantomData,
        }
    }

    /// Waits until the values are in the ordinary memory.
    pub fn finish(mut self) -> Result<()> {
        let stream = self.buffer.device().stream()?;
        let Some(destination) = self.destination.take() else {
            return stream.synchronize();
        };
        host_memory::populate(destination);
        stream.read(&self.buffer, destination)
    }
}

/// Makes the compiler hold the borrow until the buffer has waited for its work.
impl<T> Drop for Mapped<'_, T> {
    fn drop(&mut self) {}
}
