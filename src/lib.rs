//! Launch HIP kernels from Rust: on AMD GPUs, on NVIDIA GPUs, or on the CPU.
//!
//! `hipkiln-build` compiles the kernels in a build script, [`include_library!`] embeds them, and
//! a [`Device`] runs them. No GPU library is needed until a GPU is asked for.
//!
//! ```no_run
//! # fn example(kernels: &hipkiln::Library) -> hipkiln::Result<()> {
//! use hipkiln::{Device, Grid};
//!
//! let device = Device::best(kernels)?;
//! let saxpy = device.load(kernels, "saxpy")?.kernel("saxpy")?;
//! let (x, mut y) = (device.upload(&[1.0f32; 1000])?, device.upload(&[2.0f32; 1000])?);
//! // SAFETY: the kernel reads x and updates y, in their first 1,000 elements.
//! unsafe { saxpy.launch(Grid::elements(1000), (3.0f32, &x, &mut y, 1000u32))? };
//! assert_eq!(y.to_vec()?, [5.0; 1000]);
//! # Ok(())
//! # }
//! ```

// The layers, from the bottom: `error` and `sync`; `backend`; `resources` and `library`; `api`;
// `bindings` and `kernels`. Each uses only those before it.
mod api;
mod backend;
#[doc(hidden)]
pub mod bindings;
mod error;
#[cfg(feature = "kernels")]
pub mod kernels;
mod library;
mod resources;
mod sync;

pub use bytemuck::Pod;
#[cfg(feature = "half")]
pub use half::{bf16, f16};
pub use hipkiln_object::Target;

pub use self::api::arguments::{Argument, Arguments};
pub use self::api::buffer::Buffer;
pub use self::api::device::{Device, HostOptions, Wait};
pub use self::api::event::Event;
pub use self::api::graph::Graph;
pub use self::api::grid::Grid;
pub use self::api::kernel::Kernel;
pub use self::api::mapped::{Managed, Pinned};
pub use self::api::module::Module;
pub use self::api::pointer::{Ptr, PtrMut};
pub use self::api::slice::{Slice, SliceMut};
pub use self::api::stream::Stream;
pub use self::api::warm_up::WarmUp;
pub use self::backend::{Backend, Properties};
pub use self::error::{Error, ErrorKind, Result};
pub use self::library::Library;
