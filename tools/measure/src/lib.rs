//! Measures builds, and shows what they cost.

#![allow(missing_docs)]

mod journal;
pub mod report;
pub mod sample;
mod show;
pub mod watch;
