//! The safe, typed owners of resources, which are what a user holds.
//!
//! From the bottom: a `device` has `memory`, of which a `slice` is a part. A `stream` copies and
//! fills those, and records an `event`. A `buffer` or `mapped` memory owns what they borrow. A
//! `kernel` of a `module` takes them as `arguments`, and a `graph` captures all such work.
//!
//! The method that makes an owner stands beside that owner, so many files add to `Device`.

pub(crate) mod arguments;
pub(crate) mod buffer;
mod choice;
pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod graph;
pub(crate) mod grid;
pub(crate) mod kernel;
pub(crate) mod mapped;
pub(crate) mod memory;
pub(crate) mod module;
mod occupancy;
pub(crate) mod pointer;
pub(crate) mod slice;
pub(crate) mod stream;
pub(crate) mod warm_up;
