//! Plans the jobs of each code object.

pub mod jobs;
pub mod recipes;
pub mod unity;
