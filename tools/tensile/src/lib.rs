//! Python builds, and hipBLASLt's kernel generator Tensile.

#![allow(missing_docs)]

pub mod hook;
pub mod logic;
