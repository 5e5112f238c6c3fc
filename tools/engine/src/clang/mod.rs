//! What hipkiln knows of clang: where it is, its targets, its options, its steps and its
//! precompiled headers.

pub mod bitcode;
pub mod clock;
pub mod cuda;
pub mod flags;
pub(crate) mod ir;
pub mod pch;
pub mod placeholder;
pub mod recipe;
pub mod sources;
pub mod targets;
pub mod toolchain;
