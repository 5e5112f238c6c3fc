//! The untyped pointer in which all back ends deal.

use std::ffi::c_void;

/// A driver's handle, or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Raw(pub *mut c_void);

// SAFETY: all three back ends accept their handles from any thread.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

impl Raw {
    pub const NULL: Raw = Raw(std::ptr::null_mut());

    /// The address of a value on the host, only to be read.
    #[inline]
    pub fn from_ref<T: ?Sized>(value: &T) -> Raw {
        Raw(std::ptr::from_ref(value).cast_mut().cast())
    }

    /// The address of a value on the host, to be written.
    pub fn from_mut<T: ?Sized>(value: &mut T) -> Raw {
        Raw(std::ptr::from_mut(value).cast())
    }

    pub fn offset(self, bytes: usize) -> Raw {
        Raw(self.0.wrapping_byte_add(bytes))
    }
}
