//! Memory that the host can read and write in place, when no queued work conflicts with that.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use bytemuck::Pod;

use super::device::Device;
use super::memory::Memory;
use super::slice::{Slice, SliceMut, sliceable};
use crate::backend::checker::{Caller, Identity};
use crate::backend::{Backend, MemoryKind};
use crate::error::{Result, fail};
use crate::resources::uses::Access;

/// Page-locked elements on the host, for [`crate::Stream::copy`].
///
/// It knows which copies use it. Reading it, writing it and dropping it wait for them.
pub struct Pinned<T> {
    memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

/// Elements that kernels and the host both use in place, at one address.
///
/// It knows which work uses it. Reading it, writing it and dropping it wait for that.
pub struct Managed<T> {
    memory: Memory,
    len: usize,
    element: PhantomData<T>,
}

impl Device {
    /// Pinned memory of `len` zeros, for copies to and from this device.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        Pinned::zeros(self, MemoryKind::Pinned, len)
    }

    /// Managed memory of `len` zeros, for this device and the host.
    pub fn managed<T: Pod>(&self, len: usize) -> Result<Managed<T>> {
        if !self.properties().has_managed_memory {
            fail!(
                Invalid,
                "on {self} the host cannot use managed memory while any kernel runs: take a \
                 buffer, or pinned memory"
            );
        }
        let managed = Managed::zeros(self, MemoryKind::Managed, len);
        if self.backend() != Backend::Hip || self.runtime_version() < Some((7, 0)) {
            return managed;
        }
        // HIP reports as a lack of memory that the driver cannot reserve addresses.
        managed.map_err(|error| {
            error.followed_by(
                "; if that much is free, the amdgpu driver may be too old for this HIP's managed \
                 memory: update it",
            )
        })
    }
}

/// Lets the host at the elements of an owner of `memory` and `len`.
macro_rules! mapped {
    ($owner:ident) => {
        sliceable!($owner);

        impl<T: Pod> $owner<T> {
            fn zeros(device: &Device, kind: MemoryKind, len: usize) -> Result<$owner<T>> {
                let owner = $owner {
                    memory: Memory::mapped::<T>(device, kind, len)?,
                    len,
                    element: PhantomData,
                };
                // SAFETY: the memory is new, and has room for `len` elements.
                unsafe { owner.elements().cast::<T>().write_bytes(0, len) };
                Ok(owner)
            }

            /// Waits for the work that writes it, and gives the elements.
            pub fn read(&self) -> Result<&[T]> {
                wait(&self.memory, Access::Read)?;
                // SAFETY: no write is queued, and none can be while this borrow lasts.
                Ok(unsafe { &*self.elements() })
            }

            /// Waits for all work that uses it, and gives the elements to change.
            pub fn write(&mut self) -> Result<&mut [T]> {
                wait(&self.memory, Access::Write)?;
                // SAFETY: no use is queued, and none can be while this borrow lasts.
                Ok(unsafe { &mut *self.elements() })
            }

            fn elements(&self) -> *mut [T] {
                let start = NonNull::new(self.memory.address().0.cast());
                ptr::slice_from_raw_parts_mut(
                    start.unwrap_or(NonNull::dangling()).as_ptr(),
                    self.len,
                )
            }
        }
    };
}
mapped!(Pinned);
mapped!(Managed);

/// Waits until the host may access the memory. What a kernel with a mistake wrote is not shown.
fn wait(memory: &Memory, access: Access) -> Result<()> {
    memory.block.uses.wait(access)?;
    Caller::without_stream().take_mistake(Some(Identity::of(&memory.block)))
}
