//! `hipkiln cc`, which stands in front of a compiler, and the ways in which it gets there.
//!
//! [`cc::run`] reads a compiler's [`line`](mod@line) once. `rewrite` holds it to the site's
//! targets, and `launch` turns it into jobs of the engine. A line that is not taken goes to the
//! compiler, through the project's [`other_cache`] if there is one. [`reach`] leads a build's
//! compiles here.

mod ancestors;
pub mod cc;
mod launch;
pub mod line;
pub mod other_cache;
pub mod reach;
mod rewrite;

pub use launch::try_line;
pub use line::is_configure_probe;
