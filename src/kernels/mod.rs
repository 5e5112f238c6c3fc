//! Ready-made workloads, compiled from the `hip/` folder. They need the `kernels` feature.

pub mod ecal;
pub mod hamming;
mod host_memory;
mod mapped;
pub mod scale_fit;

/// Their code: for the targets that were named at build time, and always for the host.
pub static LIBRARY: crate::Library = crate::include_library!("kernels");
