//! Compiles HIP kernels for just the AMDGPU targets that you name.
//!
//! In `build.rs`:
//!
//! ```no_run
//! fn main() -> hipkiln_build::Result<()> {
//!     hipkiln_build::Build::new().file("hip/saxpy.hip").compile("kernels")
//! }
//! ```
//!
//! Then `HIPKILN_TARGETS='gfx90a;gfx1100' cargo build`. The compilers run under Cargo's jobserver,
//! with precompiled headers and a cache. The `hipkiln` crate embeds and launches the result.
//! Without it, the code objects are `OUT_DIR/kernels/MODULE/TARGET.co`.

#![cfg_attr(not(feature = "compile"), allow(dead_code))]

#[cfg(feature = "bindings")]
mod bindings;
mod builder;
mod cargo;
#[cfg(feature = "compile")]
mod generator;
#[cfg(feature = "compile")]
mod host;
#[cfg(feature = "compile")]
mod library;
#[cfg(feature = "compile")]
mod request;
#[cfg(feature = "compile")]
mod run;

pub use hipkiln_engine::clang::targets::Merge;
pub use hipkiln_engine::{Error, Result};
#[cfg(feature = "compile")]
pub use hipkiln_engine::{Event, Job, Message, Progress, Report, Status};
pub use hipkiln_object::Target;

pub use self::builder::Build;
#[cfg(feature = "compile")]
pub use self::host::host_compiler;
#[cfg(feature = "compile")]
pub use self::run::{Caching, Estimate, Forecast, NamedTargets, Planned};
