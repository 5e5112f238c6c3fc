//! Measures builds, and shows what they cost.
//!
//! [`sample`] follows a running command and makes a [`report`], which [`show`] turns into text, a
//! page or a trace. [`watch`] stands apart: it prints the journals of a build as they grow.

pub mod report;
pub mod sample;
pub mod show;
pub mod watch;
