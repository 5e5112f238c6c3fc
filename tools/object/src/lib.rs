//! AMDGPU target ids, code objects and offload bundles. Pure data: no process, no GPU.

mod processor;
mod target;

pub use processor::Processor;
pub use target::{AmdTarget, Target, TargetError};
