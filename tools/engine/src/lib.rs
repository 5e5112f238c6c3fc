//! The engine below every way of building with hipkiln.

// Only hipkiln's own crates use most of this, so an item that its name explains has no comment.
#![allow(missing_docs)]
pub mod actions;
pub mod base;
pub mod clang;
pub mod context;
pub mod error;
pub mod events;
pub mod executor;
pub mod graph;
pub mod inputs;
pub mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use base::intercept::{INTERCEPT_LIBRARY, INTERCEPT_VARIABLE, without_intercept};
pub use clang::targets::resolve_targets;
pub use context::origin::package_of;
pub use error::{Error, Result};
pub use events::progress::{Event, Message, Progress, Status};
pub use events::report::{Job, Report, format_seconds};
pub use executor::serve_node;
pub use store::cache::{Cache, CacheStats, Checked, RemoteFailure};
pub use store::counts::Counts;

/// A panic in a job ends the build anyway, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
