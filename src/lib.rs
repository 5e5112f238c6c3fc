//! Launch HIP kernels from Rust.
