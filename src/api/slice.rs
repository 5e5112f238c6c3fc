//! Borrowed ranges of a buffer, or of pinned or managed memory.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bytemuck::Pod;

use super::arguments::{Passed, sealed};
use super::memory::{Memory, Span};
use crate::backend::Raw;
use crate::error::{Result, fail};
use crate::resources::uses::Access;

/// Elements that queued work may read. A `&Buffer`, `&Pinned` or `&Managed` converts into one.
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    pub(crate) memory: &'a Memory,
    pub(super) address: Raw,
    len: usize,
    element: PhantomData<T>,
}

/// Elements that queued work may write. A `&mut Buffer`, `&mut Pinned` or `&mut Managed` converts
/// into one.
pub struct SliceMut<'a, T>(pub(super) Slice<'a, T>);

impl<'a, T> Slice<'a, T> {
    /// All of `memory`, which holds `len` elements.
    pub(super) fn whole(memory: &'a Memory, len: usize) -> Slice<'a, T> {
        Slice {
            memory,
            address: memory.address(),
            len,
            element: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element on the device.
    pub fn as_ptr(&self) -> *const T {
        self.memory.block.expose();
        self.address.0.cast()
    }

    /// A part of it. A range that does not fit is an error.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'a, T>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            fail!(
                Invalid,
                "the range {start}..{end} is not within the {} elements",
                self.len
            );
        }
        let address = self.address.offset(start as usize * size_of::<T>());
        Ok(Slice {
            address,
            len: (end - start) as usize,
            ..*self
        })
    }

    /// The same bytes as elements of another type. They must suit its alignment and its size.
    pub fn cast<U: Pod>(&self) -> Result<Slice<'a, U>> {
        let bytes = self.bytes();
        let size = size_of::<U>();
        let name = std::any::type_name::<U>();
        if bytes.checked_rem(size) != Some(0) {
            fail!(
                Invalid,
                "{bytes} bytes are no whole number of {name}, which has {size}"
            );
        }
        if self.address.0.addr() % align_of::<U>() != 0 {
            fail!(
                Invalid,
                "a slice of {name} must start on a multiple of {}",
                align_of::<U>()
            );
        }
        Ok(Slice {
            memory: self.memory,
            address: self.address,
            len: bytes / size,
            element: PhantomData,
        })
    }

    #[inline]
    pub(super) fn span(&self, access: Access) -> Span<'a> {
        Span {
            memory: self.memory,
            access,
            address: self.address,
            bytes: self.bytes(),
            element_bytes: size_of::<T>(),
            argument: None,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<'a, T> SliceMut<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The address of the first element on the device.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_ptr().cast_mut()
    }

    /// A part of it. A range that does not fit is an error.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_, T>> {
        self.0.slice(range).map(SliceMut)
    }

    /// The elements before `middle`, and the rest. A place beyond the end is an error.
    pub fn split_at_mut(self, middle: usize) -> Result<(SliceMut<'a, T>, SliceMut<'a, T>)> {
        Ok((
            SliceMut(self.0.slice(..middle)?),
            SliceMut(self.0.slice(middle..)?),
        ))
    }

    /// As [`Slice::cast`].
    pub fn cast<U: Pod>(self) -> Result<SliceMut<'a, U>> {
        self.0.cast().map(SliceMut)
    }
}

impl<T> sealed::Argument for Slice<'_, T> {
    fn passed(&self) -> Passed<'_> {
        Passed::pointer(&self.address, Some(self.span(Access::Read)))
    }
}

impl<T> sealed::Argument for SliceMut<'_, T> {
    fn passed(&self) -> Passed<'_> {
        Passed::pointer(&self.0.address, Some(self.0.span(Access::Write)))
    }
}

/// Gives an owner of `memory` and `len` the methods and conversions of its slices, and makes a
/// reference to it an argument.
macro_rules! sliceable {
    ($owner:ident) => {
        impl<T> $owner<T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.len
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len == 0
            }

            /// The device that it belongs to.
            pub fn device(&self) -> &Device {
                &self.memory.device
            }

            /// A part of it to read. A range that does not fit is an error.
            pub fn slice(&self, range: impl std::ops::RangeBounds<usize>) -> Result<Slice<'_, T>> {
                Slice::from(self).slice(range)
            }

            /// A part of it to write. A range that does not fit is an error.
            pub fn slice_mut(
                &mut self,
                range: impl std::ops::RangeBounds<usize>,
            ) -> Result<SliceMut<'_, T>> {
                self.slice(range).map(SliceMut)
            }

            /// The elements before `middle`, and the rest. A place beyond the end is an error.
            pub fn split_at_mut(
                &mut self,
                middle: usize,
            ) -> Result<(SliceMut<'_, T>, SliceMut<'_, T>)> {
                SliceMut::from(self).split_at_mut(middle)
            }
        }

        impl<'a, T> From<&'a $owner<T>> for Slice<'a, T> {
            fn from(owner: &'a $owner<T>) -> Slice<'a, T> {
                Slice::whole(&owner.memory, owner.len)
            }
        }

        impl<'a, T> From<&'a mut $owner<T>> for SliceMut<'a, T> {
            fn from(owner: &'a mut $owner<T>) -> SliceMut<'a, T> {
                SliceMut(Slice::whole(&owner.memory, owner.len))
            }
        }

        impl<T> super::arguments::sealed::Argument for &$owner<T> {
            fn passed(&self) -> super::arguments::Passed<'_> {
                let span = Slice::from(*self).span(Access::Read);
                super::arguments::Passed::pointer(&self.memory.block.address, Some(span))
            }
        }

        impl<T> super::arguments::sealed::Argument for &mut $owner<T> {
            fn passed(&self) -> super::arguments::Passed<'_> {
                let span = Slice::from(&**self).span(Access::Write);
                super::arguments::Passed::pointer(&self.memory.block.address, Some(span))
            }
        }

        impl<T> std::fmt::Debug for $owner<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(
                    f,
                    "{} of {} on {}",
                    stringify!($owner),
                    self.len,
                    self.memory.device
                )
            }
        }
    };
}
pub(super) use sliceable;
