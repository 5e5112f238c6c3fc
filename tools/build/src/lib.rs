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

#[cfg(feature = "bindings")]
mod bindings;
mod cargo;
mod generator;
mod host;
mod library;
mod request;
mod run;

pub use hipkiln_engine::clang::targets::Merge;
pub use hipkiln_engine::{Error, Event, Job, Message, Progress, Report, Result, Status};
pub use hipkiln_object::Target;

pub use self::host::host_compiler;
pub use self::request::Build;
pub use self::run::{Caching, Estimate, Forecast, NamedTargets, Planned};
