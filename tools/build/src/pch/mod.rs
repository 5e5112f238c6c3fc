//! Precompiled headers: which are possible, which pay, and how each is shown to be harmless.
//!
//! A header holds clang's HIP wrapper and the headers that a source includes first. The source itself
//! is compiled unchanged, and its `#include`s then meet their guards. A header that is reached by a
//! relative path is never precompiled. Nothing here runs a command.

mod choose;
mod closure;
mod header;
pub(crate) mod macro_stack;
mod preamble;
pub(crate) mod proof;
mod read_files;
mod siblings;
mod walk;

pub(crate) use self::choose::{Forest, Known};
pub(crate) use self::header::{Header, use_file};
pub(crate) use self::preamble::Preambles;
pub(crate) use self::siblings::likely_users;
pub(crate) use self::walk::is_from_toolchain;
