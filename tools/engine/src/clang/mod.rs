//! What hipkiln knows of clang: where it is, its targets, its options, its steps and its
//! precompiled headers.

#[cfg(feature = "executor")]
pub mod bitcode;
#[cfg(feature = "executor")]
pub mod clock;
#[cfg(feature = "executor")]
pub mod cuda;
#[cfg(feature = "executor")]
pub mod flags;
#[cfg(feature = "executor")]
pub(crate) mod ir;
#[cfg(feature = "executor")]
pub mod pch;
#[cfg(feature = "executor")]
pub mod placeholder;
#[cfg(feature = "executor")]
pub mod recipe;
#[cfg(feature = "executor")]
pub mod sources;
pub mod targets;
#[cfg(feature = "executor")]
pub mod toolchain;
