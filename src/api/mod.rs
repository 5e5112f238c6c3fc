//! The public owners of resources.

pub(crate) mod arguments;
pub(crate) mod buffer;
pub(crate) mod choice;
pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod graph;
pub(crate) mod grid;
pub(crate) mod kernel;
pub(crate) mod memory;
pub(crate) mod module;
pub(crate) mod pinned;
pub(crate) mod pointer;
pub(crate) mod slice;
pub(crate) mod stream;
pub(crate) mod warm_up;
