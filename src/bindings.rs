//! What generated bindings are made of. `hipkiln-build` writes the code that uses it, and nothing
//! else should. Crates ship that code with their prebuilt kernels, so what it uses must stay.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

pub use bytemuck::{Zeroable, bytes_of};

pub use crate::api::arguments::Kind;
use crate::api::arguments::Passed;
use crate::api::memory::Span;
use crate::backend::Raw;
use crate::error::fail;
pub use crate::{
    __kernels as kernels, __packed as packed, __plain as plain, Grid, Ptr, PtrMut, Result, Stream,
};
use crate::{Device, Kernel, Library, Module};
#[cfg(feature = "half")]
pub use crate::{bf16, f16};

/// Includes the typed functions that the build script wrote for the library of this name.
///
/// It gives a Rust module for each module of the library, the structs and enums that their kernels
/// take, and the library itself as the static `LIBRARY`.
///
/// ```ignore
/// mod kernels {
///     hipkiln::include_bindings!("kernels");
/// }
///
/// let device = hipkiln::Device::best(&kernels::LIBRARY)?;
/// let saxpy = kernels::saxpy::load(&device)?;
/// unsafe { saxpy.saxpy(&device.stream()?, Grid::elements(n), 3.0, &x, &mut y, n)? };
/// ```
#[macro_export]
macro_rules! include_bindings {
    ($name:literal) => {
        /// The compiled kernels.
        pub static LIBRARY: $crate::Library = $crate::include_library!($name);
        use $crate::bindings as __hipkiln;
        include!(concat!(env!("OUT_DIR"), "/", $name, ".hipkiln.rs"));
    };
}

/// Defines a module's `Kernels` and `load`.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernels {
    ($module:literal, $library:path, $symbols:path) => {
        /// The module's kernels on one device. Clones share them.
        #[derive(Clone, Debug)]
        pub struct Kernels($crate::bindings::Table);

        /// Loads the module, with the code that suits the device best.
        pub fn load(device: &$crate::Device) -> $crate::Result<Kernels> {
            $crate::bindings::Table::load(device, &$library, $module, $symbols).map(Kernels)
        }

        impl ::core::ops::Deref for Kernels {
            type Target = $crate::Module;

            fn deref(&self) -> &$crate::Module {
                &self.0
            }
        }
    };
}

/// Checks that a type has the layout that it has in C++, and lets it be an element and an
/// argument.
#[doc(hidden)]
#[macro_export]
macro_rules! __plain {
    ($name:ident, $size:literal bytes $(, $field:ident at $offset:literal)*) => {
        const _: () = assert!(
            ::core::mem::size_of::<$name>() == $size
                $(&& ::core::mem::offset_of!($name, $field) == $offset)*,
            concat!("`", stringify!($name), "` has another layout in Rust than in C++")
        );
        // SAFETY: all its fields are `Pod`, and the generator gives all padding a field.
        unsafe impl $crate::bindings::Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl $crate::Pod for $name {}

        impl ::core::default::Default for $name {
            fn default() -> Self {
                $crate::bindings::Zeroable::zeroed()
            }
        }

        impl $crate::bindings::Value for $name {
            fn shape(&self) -> ($crate::bindings::Kind, usize) {
                ($crate::bindings::Kind::Generated, $size)
            }

            fn pack<'a>(&'a self, at: usize, into: &mut $crate::bindings::Packer<'a, '_>) {
                into.put(at, $crate::bindings::bytes_of(self));
            }
        }
    };
}

/// Lets a struct be an argument, by putting each field where it lies in C++.
#[doc(hidden)]
#[macro_export]
macro_rules! __packed {
    ($name:ty, $size:literal bytes $(, $field:ident at $offset:literal)*) => {
        impl $crate::bindings::Value for $name {
            fn shape(&self) -> ($crate::bindings::Kind, usize) {
                ($crate::bindings::Kind::Generated, $size)
            }

            fn pack<'a>(&'a self, _at: usize, _into: &mut $crate::bindings::Packer<'a, '_>) {
                $($crate::bindings::Value::pack(&self.$field, _at + $offset, _into);)*
            }
        }
    };
}

/// An argument of a generated function, or a field of one.
pub trait Value {
    /// What it is to the kernel, and its size there.
    fn shape(&self) -> (Kind, usize);

    /// Writes its bytes at this offset, and notes its buffers.
    fn pack<'a>(&'a self, at: usize, into: &mut Packer<'a, '_>);
}

/// The bytes of a launch's arguments, and the buffers that they point to.
pub struct Packer<'a, 'room> {
    bytes: &'room mut [u8],
    buffers: std::slice::IterMut<'room, Option<Span<'a>>>,
    /// The index of the argument that is being written.
    argument: usize,
}

impl<'a> Packer<'a, '_> {
    /// Writes bytes at an offset.
    #[inline]
    pub fn put(&mut self, at: usize, bytes: &[u8]) {
        self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    fn put_pointer<T>(&mut self, at: usize, pointer: &Ptr<'a, T>) {
        self.put(at, &pointer.address.0.expose_provenance().to_ne_bytes());
        let room = self
            .buffers
            .next()
            .expect("the bindings have counted the pointers");
        *room = pointer.span.map(|span| Span {
            argument: Some(self.argument),
            ..span
        });
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Value for $number {
            fn shape(&self) -> (Kind, usize) {
                (Kind::Value, size_of::<Self>())
            }

            fn pack(&self, at: usize, into: &mut Packer) {
                into.put(at, bytes_of(self));
            }
        }
    )*};
}
numbers!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
#[cfg(feature = "half")]
numbers!(f16, bf16);

impl<T: Value, const N: usize> Value for [T; N] {
    fn shape(&self) -> (Kind, usize) {
        let Some(first) = self.first() else {
            return (Kind::Generated, 0);
        };
        let (_, element_bytes) = first.shape();
        (Kind::Generated, N * element_bytes)
    }

    fn pack<'a>(&'a self, at: usize, into: &mut Packer<'a, '_>) {
        for (index, element) in self.iter().enumerate() {
            let (_, element_bytes) = element.shape();
            element.pack(at + index * element_bytes, into);
        }
    }
}

impl<T> Value for Ptr<'_, T> {
    fn shape(&self) -> (Kind, usize) {
        (Kind::Pointer, size_of::<Raw>())
    }

    fn pack<'a>(&'a self, at: usize, into: &mut Packer<'a, '_>) {
        into.put_pointer(at, self);
    }
}

impl<T> Value for PtrMut<'_, T> {
    fn shape(&self) -> (Kind, usize) {
        self.0.shape()
    }

    fn pack<'a>(&'a self, at: usize, into: &mut Packer<'a, '_>) {
        into.put_pointer(at, &self.0);
    }
}

/// A module's kernels by number. Each is looked up at its first launch, as a driver may take long
/// over one, and as a source may leave some out on some targets.
#[derive(Clone, Debug)]
pub struct Table {
    module: Module,
    symbols: &'static [&'static [&'static str]],
    kernels: Arc<[OnceLock<Kernel>]>,
}

impl Table {
    /// `symbols` has, for each kernel, the symbols that it may go by.
    pub fn load(
        device: &Device,
        library: &Library,
        module: &str,
        symbols: &'static [&'static [&'static str]],
    ) -> Result<Table> {
        let kernels = symbols.iter().map(|_| OnceLock::new()).collect();
        Ok(Table {
            module: device.load(library, module)?,
            symbols,
            kernels,
        })
    }

    #[cold]
    fn look_up(&self, index: usize) -> Result<&Kernel> {
        // Only the very symbol will do, as a kernel of the same name may take other types.
        let symbols = self.symbols[index];
        let found = self.module.kernels().find(|it| symbols.contains(it));
        let Some(symbol) = found else {
            let name = hipkiln_object::demangle(symbols[0]);
            let target = self.module.target();
            fail!(
                NotFound,
                "cannot launch {name}: its source has no such kernel for {target}; use a device \
                 for which the source's conditions keep it"
            );
        };
        let kernel = self.module.kernel(symbol)?;
        Ok(self.kernels[index].get_or_init(|| kernel))
    }

    /// Queues a kernel. Its arguments fit in `BYTES`, each starting on a multiple of 16, and hold
    /// at most `BUFFERS` pointers.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::launch`].
    #[inline]
    pub unsafe fn launch<const COUNT: usize, const BYTES: usize, const BUFFERS: usize>(
        &self,
        index: usize,
        stream: &Stream,
        grid: Grid,
        arguments: [&dyn Value; COUNT],
    ) -> Result<()> {
        #[repr(align(16))]
        struct Aligned<const BYTES: usize>([u8; BYTES]);

        let kernel = match self.kernels[index].get() {
            Some(kernel) => kernel,
            None => self.look_up(index)?,
        };
        let mut bytes = Aligned([0; BYTES]);
        let mut buffers = [None; BUFFERS];
        let mut end = 0;
        let mut packer = Packer {
            bytes: &mut bytes.0,
            buffers: buffers.iter_mut(),
            argument: 0,
        };
        let places = arguments.map(|argument| {
            let at = end;
            let (kind, size) = argument.shape();
            argument.pack(at, &mut packer);
            packer.argument += 1;
            end += size.next_multiple_of(16);
            (at, kind, size)
        });
        // Addresses are taken only now, as writing the bytes would invalidate earlier ones.
        let passed = places.map(|(at, kind, size)| Passed {
            value: Raw::from_ref(&bytes.0[at..][..size]),
            kind,
            size,
            align: size,
            span: None,
        });
        let values = passed.each_ref().map(|it| it.value);
        let held = buffers.iter().flatten().copied();
        // SAFETY: the contract is the same, and the bytes outlive the call.
        unsafe { kernel.submit(stream.submitter(), grid, &passed, &values, held) }
    }
}

impl Deref for Table {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}
