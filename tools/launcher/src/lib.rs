//! `hipkiln cc`, which stands in front of a compiler, and the ways in which it gets there.

#![allow(missing_docs)]

mod ancestors;
pub mod cc;
mod launch;
pub mod other_cache;
pub mod reach;
mod rewrite;

pub use launch::try_line;
pub use rewrite::{is_configure_probe, review_cut_outputs};
