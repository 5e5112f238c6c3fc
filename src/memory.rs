//! Untyped memory, and ranges of it.

use crate::backend::{Place, Raw};
use crate::device::Context;
use crate::error::fail;
use crate::queue::{Access, Uses};
use crate::{Device, Result};

/// An allocation, freed once the work that uses it is done.
pub struct Memory {
    pub(crate) device: Device,
    pub(crate) address: Raw,
    pub(crate) uses: Uses,
    /// `None` if there is nothing of ours to free.
    place: Option<Place>,
}

impl Memory {
    /// Uninitialised room for `len` elements.
    pub(crate) fn new<T>(device: &Device, place: Place, len: usize) -> Result<Memory> {
        const { assert!(align_of::<T>() <= 256, "drivers align memory to 256 bytes") };
        let bytes = len as u128 * size_of::<T>() as u128;
        let subject = || format!("cannot allocate {bytes} bytes on {device}");
        if bytes > isize::MAX as u128 {
            fail!(OutOfMemory, "{}: no memory is that large", subject());
        }
        let mut memory = Memory::foreign(device, Raw::NULL);
        if bytes > 0 {
            let address = device.context().driver.allocate(place, bytes as usize);
            memory.address = address.map_err(|error| error.about(subject()))?;
            memory.place = Some(place);
        }
        Ok(memory)
    }

    /// Memory that someone else frees.
    pub(crate) fn foreign(device: &Device, address: Raw) -> Memory {
        Memory { device: device.clone(), address, uses: Uses::default(), place: None }
    }

    /// Refuses to be used on another device.
    #[inline]
    pub(crate) fn check_on(&self, context: &Context) -> Result<()> {
        if **self.device.context() != *context {
            fail!(Invalid, "the buffer is on {}, but is used on {context}", self.device);
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // After a failed wait the work may still be running, and a leak is the safe choice.
        if let (Ok(()), Some(place)) = (self.uses.wait(Access::Write), self.place) {
            // SAFETY: this driver allocated it in this place, and nothing uses it any more.
            _ = unsafe { self.device.context().driver.free(place, self.address) };
        }
    }
}
