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

mod arguments;
mod backend;
#[doc(hidden)]
pub mod bindings;
mod buffer;
mod check;
mod choice;
mod device;
mod error;
mod event;
mod graph;
mod grid;
mod kernel;
#[cfg(feature = "kernels")]
pub mod kernels;
mod library;
mod memory;
mod module;
mod pinned;
mod pointer;
mod pool;
mod queue;
mod shelf_file;
mod slice;
mod stream;
mod uses;
mod waiter;
mod warm_up;

pub use arguments::{Argument, Arguments};
pub use backend::Backend;
pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use device::{Device, HostOptions, Wait};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use graph::Graph;
pub use grid::Grid;
pub use half::{bf16, f16};
pub use hipkiln_object::Target;
pub use kernel::Kernel;
pub use library::Library;
pub use module::Module;
pub use pinned::Pinned;
pub use pointer::{Ptr, PtrMut};
pub use slice::{Slice, SliceMut};
pub use stream::Stream;
pub use warm_up::WarmUp;

/// Locks a mutex whose contents stay whole even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
