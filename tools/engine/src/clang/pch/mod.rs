//! Precompiled headers: which may be made, when, and the guards that each must pass.
//!
//! Clang's HIP wrapper is precompiled on its own. A longer header is chained to it, and adds the
//! [listed](listed) or named headers that a source includes first. The source itself is compiled
//! unchanged, and its `#include`s then meet their guards. Nothing here runs a command.

mod choose;
mod closure;
pub mod dump;
mod header;
pub mod listed;
pub mod macro_stack;
mod preamble;
pub mod trial;
mod walk;

pub use self::choose::{Known, choose};
pub use self::header::{Header, use_file};
pub use self::preamble::Preambles;
