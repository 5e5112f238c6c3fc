//! Runs or plans a build.

pub mod forecast;
pub mod setup;
