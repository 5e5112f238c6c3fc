//! The kinds of job that run clang's steps, and their shortcuts.

pub mod compile;
mod header;
mod link;
mod probe;
mod remainder;
mod shortcuts;
mod tools;

pub use self::compile::Compile;
pub use self::link::Link;
pub use self::probe::{Answer, Probe, Query};
pub use self::remainder::Remainder;
pub use self::shortcuts::CompileShortcuts;
