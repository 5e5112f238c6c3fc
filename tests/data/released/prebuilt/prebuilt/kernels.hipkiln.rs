// Written by hipkiln-build from the kernels' sources.
#[allow(unreachable_pub, unused_imports)]
pub use self::scale::Operands_f32;
#[allow(unreachable_pub, unused_imports)]
pub use self::scale::Factor;
#[allow(unreachable_pub, unused_imports)]
pub use self::scale::Sign;

/// The module `scale`.
#[allow(dead_code, missing_docs, nonstandard_style, unreachable_pub, unused_imports, unused_qualifications, clippy::all, clippy::nursery, clippy::pedantic, clippy::restriction)]
pub mod scale {
use super::__hipkiln as hipkiln;

static SYMBOLS: &[&[&::core::primitive::str]] = &[
    &["_Z5scaleIfEv8OperandsIT_E6Factor4Sign"],
];
hipkiln::kernels!("scale", super::LIBRARY, SYMBOLS);

/// A C++ struct, as a kernel's argument.
#[derive(Debug)]
pub struct Operands_f32<'a> {
    pub x: hipkiln::Ptr<'a, f32>,
    pub y: hipkiln::PtrMut<'a, f32>,
}
hipkiln::packed!(Operands_f32<'_>, 16 bytes, x at 0, y at 8);

/// A C++ struct, byte for byte.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    pub value: f32,
}
hipkiln::plain!(Factor, 4 bytes, value at 0);

/// A C++ enum.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sign(pub i32);
impl Sign {
    pub const Keep: Self = Self(0);
    pub const Flip: Self = Self(1);
}
hipkiln::plain!(Sign, 4 bytes);

/// The arguments for which the template `scale` is instantiated.
#[diagnostic::on_unimplemented(message = "`scale` is not instantiated for these arguments", note = "name them with `Build::instantiate` in the build script")]
pub trait Scale: hipkiln::Value {
    #[doc(hidden)]
    const __INDEX: usize;
}
impl Scale for f32 {
    const __INDEX: usize = 0;
}

impl Kernels {
    /// Queues the kernel `scale` on `stream`.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, and be free of data races.
    #[inline]
    pub unsafe fn scale<'a, T: hipkiln::Value>(
        &self,
        stream: &hipkiln::Stream,
        grid: hipkiln::Grid,
        operands: Operands_f32<'a>,
        factor: Factor,
        sign: Sign,
    ) -> hipkiln::Result<()> where T: Scale {
        unsafe { self.0.launch::<3, 48, 2>(<T as Scale>::__INDEX, stream, grid, [&operands, &factor, &sign]) }
    }
}

}

/// The module `cdna`.
#[allow(dead_code, missing_docs, nonstandard_style, unreachable_pub, unused_imports, unused_qualifications, clippy::all, clippy::nursery, clippy::pedantic, clippy::restriction)]
pub mod cdna {
use super::__hipkiln as hipkiln;

static SYMBOLS: &[&[&::core::primitive::str]] = &[
    &["_Z5scaleIfEv8OperandsIT_E6Factor4Sign"],
];
hipkiln::kernels!("cdna", super::LIBRARY, SYMBOLS);

pub use super::scale::Operands_f32;

pub use super::scale::Factor;

pub use super::scale::Sign;

/// The arguments for which the template `scale` is instantiated.
#[diagnostic::on_unimplemented(message = "`scale` is not instantiated for these arguments", note = "name them with `Build::instantiate` in the build script")]
pub trait Scale: hipkiln::Value {
    #[doc(hidden)]
    const __INDEX: usize;
}
impl Scale for f32 {
    const __INDEX: usize = 0;
}

impl Kernels {
    /// Queues the kernel `scale` on `stream`.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, and be free of data races.
    #[inline]
    pub unsafe fn scale<'a, T: hipkiln::Value>(
        &self,
        stream: &hipkiln::Stream,
        grid: hipkiln::Grid,
        operands: Operands_f32<'a>,
        factor: Factor,
        sign: Sign,
    ) -> hipkiln::Result<()> where T: Scale {
        unsafe { self.0.launch::<3, 48, 2>(<T as Scale>::__INDEX, stream, grid, [&operands, &factor, &sign]) }
    }
}

}
