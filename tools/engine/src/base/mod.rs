//! Paths, hashes, variables and temporary files, as all of the engine uses them.

pub mod atomic;
pub mod digest;
pub mod intercept;
pub mod listing;
pub mod paths;
#[cfg(feature = "executor")]
pub mod scratch;
pub mod variables;
