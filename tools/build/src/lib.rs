//! Compiles HIP kernels.
