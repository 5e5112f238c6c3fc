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
//! with precompiled headers and a cache. The `hipkiln` crate embeds and launches the result; without
//! it, the code objects are `OUT_DIR/kernels/MODULE/TARGET.co`.

// Parts of the engine serve only these features. With all of them on, dead code is reported.
#![cfg_attr(
    not(all(feature = "bindings", feature = "launcher", feature = "slurm")),
    allow(dead_code)
)]

mod action;
mod artifact;
mod atomic;
#[cfg(feature = "bindings")]
mod bindings;
mod builder;
mod cache;
mod clock;
mod context;
mod counts;
mod cuda;
mod digest;
mod doctor;
mod embed;
mod error;
mod executor;
mod flags;
mod forecast;
mod graph;
mod headers;
mod host;
mod inputs;
mod instantiate;
mod intercept;
mod journal;
mod label;
#[cfg(feature = "launcher")]
mod launcher;
mod library;
mod log;
mod manifest;
mod module;
mod origin;
mod paths;
mod pch;
mod progress;
mod recipe;
mod rejected;
mod report;
mod reporter;
mod request;
#[cfg(feature = "launcher")]
mod rewrite;
mod scratch;
mod script;
mod setup;
mod store;
mod targets;
mod toolchain;
mod variables;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use action::INTERCEPT_VARIABLE;
pub use builder::Build;
#[doc(hidden)]
pub use cache::RemoteFailure;
pub use cache::{Cache, CacheStats, Checked};
pub use counts::Counts;
pub use doctor::{Finding, Health};
pub use error::{Error, Result};
#[cfg(feature = "slurm")]
#[doc(hidden)]
pub use executor::serve_node;
pub use forecast::{Estimate, Forecast, Planned};
pub use hipkiln_object::Target;
#[doc(hidden)]
pub use intercept::{INTERCEPT_LIBRARY, without_intercept};
#[cfg(feature = "launcher")]
pub use launcher::{Launched, launch};
#[doc(hidden)]
pub use origin::package_of;
pub use progress::{Event, Message, Progress, Status};
pub use report::{Job, Report, format_seconds};
#[cfg(feature = "launcher")]
#[doc(hidden)]
pub use rewrite::{
    Finish, MARKER_DESCRIPTOR, Rewritten, is_configure_probe, marker_name, review_cut_outputs,
    rewrite,
};
pub use targets::Merge;
#[doc(hidden)]
pub use targets::resolve_targets;

/// A panic in a job ends the build anyway, so poisoning adds nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
