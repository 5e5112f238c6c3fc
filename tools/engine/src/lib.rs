//! The engine below every way of building with hipkiln.

// Only hipkiln's own crates use most of this, so an item that its name explains has no comment.
#![allow(missing_docs)]
#![cfg_attr(not(feature = "executor"), allow(dead_code))]
#[cfg(feature = "executor")]
pub mod actions;
pub mod base;
pub mod clang;
#[cfg(feature = "executor")]
pub mod context;
pub mod error;
#[cfg(feature = "executor")]
pub mod events;
#[cfg(feature = "executor")]
pub mod executor;
#[cfg(feature = "executor")]
pub mod graph;
#[cfg(feature = "executor")]
pub mod inputs;
#[cfg(feature = "executor")]
pub mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use base::intercept::{INTERCEPT_LIBRARY, INTERCEPT_VARIABLE, without_intercept};
pub use clang::targets::resolve_targets;
#[cfg(feature = "executor")]
pub use context::origin::package_of;
pub use error::{Error, Result};
#[cfg(feature = "executor")]
pub use events::progress::{Event, Message, Progress, Status};
#[cfg(feature = "executor")]
pub use events::report::{Job, Report, format_seconds};
#[cfg(feature = "executor")]
pub use executor::serve_node;
#[cfg(feature = "executor")]
pub use store::cache::{Cache, CacheStats, Checked, RemoteFailure};
#[cfg(feature = "executor")]
pub use store::counts::Counts;

/// A panic in a job ends the build anyway, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
