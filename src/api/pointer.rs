//! A kernel's pointers: a buffer, a part of one, or null.

use std::fmt;
use std::marker::PhantomData;

use super::arguments::{Passed, sealed};
use super::buffer::Buffer;
use super::mapped::{Managed, Pinned};
use super::memory::Span;
use super::slice::{Slice, SliceMut};
use crate::backend::Raw;
use crate::resources::uses::Access;

/// A kernel's `const T*`. A `&Buffer`, `&Pinned`, `&Managed`, [`Slice`] or `Option<&Buffer>`
/// converts into one.
pub struct Ptr<'a, T> {
    pub(crate) address: Raw,
    pub(crate) span: Option<Span<'a>>,
    element: PhantomData<T>,
}

/// A kernel's `T*`. A `&mut Buffer`, `&mut Pinned`, `&mut Managed`, [`SliceMut`] or
/// `Option<&mut Buffer>` converts into one.
pub struct PtrMut<'a, T>(pub(crate) Ptr<'a, T>);

impl<'a, T> Ptr<'a, T> {
    /// A slice, or null. Only `Option<&Buffer>` converts by itself, so that a plain `None` has a
    /// type.
    pub fn optional(slice: Option<impl Into<Ptr<'a, T>>>) -> Ptr<'a, T> {
        match slice {
            Some(slice) => slice.into(),
            None => Ptr::untracked(std::ptr::null()),
        }
    }

    /// An address on the device. hipkiln neither keeps that memory alive nor orders its uses.
    pub fn untracked(address: *const T) -> Ptr<'a, T> {
        Ptr {
            address: Raw(address.cast_mut().cast()),
            span: None,
            element: PhantomData,
        }
    }
}

impl<'a, T> PtrMut<'a, T> {
    /// As [`Ptr::optional`].
    pub fn optional(slice: Option<impl Into<PtrMut<'a, T>>>) -> PtrMut<'a, T> {
        PtrMut(Ptr::optional(slice.map(|slice| slice.into().0)))
    }

    /// As [`Ptr::untracked`].
    pub fn untracked(address: *mut T) -> PtrMut<'a, T> {
        PtrMut(Ptr::untracked(address))
    }
}

impl<'a, T> From<Slice<'a, T>> for Ptr<'a, T> {
    fn from(slice: Slice<'a, T>) -> Self {
        Ptr {
            address: slice.address,
            span: Some(slice.span(Access::Read)),
            element: PhantomData,
        }
    }
}

impl<'a, T> From<SliceMut<'a, T>> for PtrMut<'a, T> {
    fn from(slice: SliceMut<'a, T>) -> Self {
        PtrMut(Ptr {
            span: Some(slice.0.span(Access::Write)),
            ..slice.0.into()
        })
    }
}

impl<T> sealed::Argument for Ptr<'_, T> {
    fn passed(&self) -> Passed<'_> {
        Passed::pointer(&self.address, self.span)
    }
}

impl<T> sealed::Argument for PtrMut<'_, T> {
    fn passed(&self) -> Passed<'_> {
        self.0.passed()
    }
}

/// Implements what the two kinds of pointer have in common.
macro_rules! conversions {
    ($pointer:ident, $slice:ident, $buffer:ty, $($mapped:ty),*) => {
        impl<'a, T> From<$buffer> for $pointer<'a, T> {
            fn from(buffer: $buffer) -> Self {
                $slice::from(buffer).into()
            }
        }

        $(impl<'a, T> From<$mapped> for $pointer<'a, T> {
            fn from(mapped: $mapped) -> Self {
                $slice::from(mapped).into()
            }
        })*

        impl<'a, T> From<Option<$buffer>> for $pointer<'a, T> {
            fn from(buffer: Option<$buffer>) -> Self {
                $pointer::optional(buffer)
            }
        }
    };
}
conversions!(Ptr, Slice, &'a Buffer<T>, &'a Pinned<T>, &'a Managed<T>);
conversions!(
    PtrMut,
    SliceMut,
    &'a mut Buffer<T>,
    &'a mut Pinned<T>,
    &'a mut Managed<T>
);

impl<T> Clone for Ptr<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<'_, T> {}

impl<T> fmt::Debug for Ptr<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ptr({:p})", self.address.0)
    }
}

impl<T> fmt::Debug for PtrMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PtrMut({:p})", self.0.address.0)
    }
}
