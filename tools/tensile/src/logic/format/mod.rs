//! What a logic file says: what it is for, and the kernel and the requirements of each solution.

pub mod file;
pub mod kernels;
pub mod requirements;
pub mod types;
