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

mod api;
mod backend;
#[doc(hidden)]
pub mod bindings;
mod error;
#[cfg(feature = "kernels")]
pub mod kernels;
mod library;
mod resources;

pub use api::arguments::{Argument, Arguments};
pub use api::buffer::Buffer;
pub use api::device::{Device, HostOptions, Wait};
pub use api::event::Event;
pub use api::graph::Graph;
pub use api::grid::Grid;
pub use api::kernel::Kernel;
pub use api::module::Module;
pub use api::pinned::Pinned;
pub use api::pointer::{Ptr, PtrMut};
pub use api::slice::{Slice, SliceMut};
pub use api::stream::Stream;
pub use api::warm_up::WarmUp;
pub use backend::Backend;
pub use bytemuck::Pod;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use hipkiln_object::Target;
pub use library::Library;

/// Locks a mutex whose contents stay whole even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
