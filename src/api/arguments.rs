//! What can be passed to a kernel, and the check against what the kernel takes.

use bytemuck::Pod;
use hipkiln_object::{Argument as Parameter, ArgumentKind};

pub(crate) use self::sealed::Passed;
use super::memory::Span;
use crate::backend::Raw;
use crate::error::{Result, fail};
use crate::resources::context::Context;

/// One argument of a kernel.
///
/// A [`Pod`] value is passed as it is. A `&Buffer` or [`crate::Slice`] is a pointer that the kernel
/// reads, and a `&mut Buffer` or [`crate::SliceMut`] one that it may write. [`crate::Ptr`] and
/// [`crate::PtrMut`] may also be null.
pub trait Argument: sealed::Argument {}
impl<T: sealed::Argument> Argument for T {}

/// A tuple of up to 24 [`Argument`]s.
pub trait Arguments: sealed::Arguments {}
impl<T: sealed::Arguments> Arguments for T {}

/// What Rust knows an argument to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A number, or a struct that the user has written.
    Value,
    /// An address on the device, or null.
    Pointer,
    /// A type that was generated from the kernel's own, so that only its size can be wrong.
    /// Compilers pass a struct of one pointer as that pointer, and a packed struct at any offset.
    Generated,
}

pub(super) mod sealed {
    use super::{Kind, Raw, Span};

    /// One argument: where its value lies on the host, and the memory that it points to.
    pub struct Passed<'a> {
        pub(crate) value: Raw,
        pub(crate) kind: Kind,
        pub(crate) size: usize,
        pub(crate) align: usize,
        pub(crate) span: Option<Span<'a>>,
    }

    pub trait Argument {
        fn passed(&self) -> Passed<'_>;
    }

    pub trait Arguments {
        /// Gives `use_them` each argument, and each value's address as drivers take them.
        fn with<R>(&self, use_them: impl FnOnce(&[Passed], &[Raw]) -> R) -> R;
    }
}

impl<'a> Passed<'a> {
    /// An argument that holds `address`.
    #[inline]
    pub(super) fn pointer(address: &'a Raw, span: Option<Span<'a>>) -> Passed<'a> {
        Passed::new(address, Kind::Pointer, span)
    }

    fn new<T>(value: &'a T, kind: Kind, span: Option<Span<'a>>) -> Passed<'a> {
        Passed {
            value: Raw::from_ref(value),
            kind,
            size: size_of::<T>(),
            align: align_of::<T>(),
            span,
        }
    }
}

impl<T: Pod> sealed::Argument for T {
    fn passed(&self) -> Passed<'_> {
        Passed::new(self, Kind::Value, None)
    }
}

/// Implements `Arguments` for the tuple of these types, and for every shorter one.
macro_rules! tuples {
    (@one $($type:ident)*) => {
        #[allow(non_snake_case)]
        impl<$($type: sealed::Argument),*> sealed::Arguments for ($($type,)*) {
            #[inline]
            fn with<Out>(&self, use_them: impl FnOnce(&[Passed], &[Raw]) -> Out) -> Out {
                let ($($type,)*) = self;
                let passed = [$($type.passed()),*];
                use_them(&passed, &passed.each_ref().map(|passed: &Passed| passed.value))
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);

/// Holds the arguments against the kernel's parameters.
#[inline]
pub(super) fn check(passed: &[Passed], parameters: &[Parameter], on: &Context) -> Result<()> {
    if passed.len() != parameters.len() {
        fail!(
            Invalid,
            "it takes {} arguments, but got {}",
            parameters.len(),
            passed.len()
        );
    }
    let mut end = 0usize;
    for (index, (passed, parameter)) in passed.iter().zip(parameters).enumerate() {
        let offset = match passed.kind {
            Kind::Generated => parameter.offset as usize,
            // Alignments are powers of two.
            _ => (end + passed.align - 1) & !(passed.align - 1),
        };
        end = offset + passed.size;
        check_one(passed, offset, parameter, on)
            .map_err(|error| error.about(format_args!("argument {}", index + 1)))?;
    }
    Ok(())
}

#[inline]
fn check_one(passed: &Passed, offset: usize, parameter: &Parameter, on: &Context) -> Result<()> {
    match (parameter.kind, passed.kind) {
        (ArgumentKind::Pointer, Kind::Value) => {
            fail!(Invalid, "it takes a buffer, but got a value")
        }
        (ArgumentKind::Value, Kind::Pointer) => {
            fail!(Invalid, "it takes a value, but got a buffer")
        }
        (ArgumentKind::Value | ArgumentKind::Pointer | ArgumentKind::PointerOrValue, _) => {}
        _ => fail!(Invalid, "it is of a kind that only OpenCL can pass"),
    }
    if let Some(span) = passed.span {
        span.memory.check_on(on)?;
    }
    if passed.size != parameter.size as usize {
        fail!(
            Invalid,
            "it takes {} bytes, but got {}",
            parameter.size,
            passed.size
        );
    }
    if offset != parameter.offset as usize {
        fail!(
            Invalid,
            "it lies at offset {}, but the Rust type's alignment of {} puts it at {offset}: \
             give the type the kernel's alignment with #[repr(align)]",
            parameter.offset,
            passed.align
        );
    }
    Ok(())
}
