//! AMDGPU target ids, code objects and offload bundles. Pure data: no process, no GPU.

pub mod bundle;
mod code;
mod contents;
mod format;
pub mod kfd;
pub mod library;
mod pattern;
mod processor;
pub mod rocm;
pub mod splice;
mod target;

pub use code::intermediate::INTERMEDIATE_MAGICS;
pub use code::name::{demangle, source_name};
pub use code::{Argument, ArgumentKind, CodeObject, Global, Kernel, Registers};
pub use contents::{Contents, UnreadEntry};
pub use format::{FormatError, unpack_zstd};
pub use pattern::{KNOWN_TARGETS, TargetPattern};
pub use processor::Processor;
pub use target::{AmdTarget, Target, TargetError};
