//! What a logic file says.

pub mod file;
pub mod solution;
pub mod types;
