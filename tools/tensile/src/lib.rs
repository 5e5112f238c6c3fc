//! Python builds, and hipBLASLt's kernel generator Tensile.
//!
//! [`hook`] limits and caches a build's Python, and [`logic`] prunes what Tensile is to generate.

pub mod hook;
pub mod logic;
