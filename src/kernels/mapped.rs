//! Ordinary memory as a kernel sees it: itself on the host, and a copy on a GPU.

use std::marker::PhantomData;

use super::host_memory;
use crate::{Backend, Buffer, Device, Pod, Result};

/// It must be dropped, not forgotten, and its buffer must stay in it: the drop ends the borrow.
pub(super) struct Window<'a, T> {
    pub buffer: Buffer<T>,
    /// Where a GPU's result belongs.
    home: Option<&'a mut [T]>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Pod> Window<'a, T> {
    /// For kernels that only read it.
    pub fn reading(device: &Device, values: &'a [T]) -> Result<Window<'a, T>> {
        let buffer = match device.backend() {
            // SAFETY: the values outlive the buffer, and nothing writes them.
            Backend::Host => unsafe {
                device.import_buffer(values.as_ptr().cast_mut(), values.len())
            },
            _ => device.upload(values)?,
        };
        Ok(Window {
            buffer,
            home: None,
            borrow: PhantomData,
        })
    }

    /// For kernels that write all of it, and read only what they wrote.
    pub fn writing(device: &Device, values: &'a mut [T]) -> Result<Window<'a, T>> {
        // SAFETY: the values outlive the buffer and are only used through it, as said above.
        let (buffer, home) = unsafe {
            match device.backend() {
                Backend::Host => (
                    device.import_buffer(values.as_mut_ptr(), values.len()),
                    None,
                ),
                _ => (device.stream()?.uninit(values.len())?, Some(values)),
            }
        };
        Ok(Window {
            buffer,
            home,
            borrow: PhantomData,
        })
    }

    /// Waits until the values are in the ordinary memory.
    pub fn finish(mut self) -> Result<()> {
        let stream = self.buffer.device().stream()?;
        let Some(home) = self.home.take() else {
            return stream.synchronize();
        };
        host_memory::populate(home);
        stream.read(&self.buffer, home)
    }
}

/// Makes the compiler hold the borrow until the buffer has waited for its work.
impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {}
}
