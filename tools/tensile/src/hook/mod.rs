//! The Rust side of the Python hook in `python/`.
//!
//! `hipkiln run` puts the hook on its command's `PYTHONPATH`. The hook only patches joblib and
//! Tensile: for tokens, memory and cached results it starts `hipkiln serve-hook`, and asks that.
//!
//! - `package`, `install` and `run` get the hook into a build, and `summary` says what it did.
//! - `server`, `generator`, `helpers` and `defer` are what the hook starts.
//! - `results`, `verify` and `tally` are what those share.

mod defer;
mod generator;
mod helpers;
mod install;
mod package;
mod results;
mod run;
mod server;
mod summary;
mod tally;
mod verify;

pub use self::defer::run as defer_kernels;
pub use self::generator::{Args as GeneratorArgs, run as run_generator};
pub use self::helpers::launch as compile_helpers;
pub use self::install::Installation;
pub use self::run::{Tensile, offer};
pub use self::server::{serve_cache, serve_processes, serve_slot, serve_threads};
