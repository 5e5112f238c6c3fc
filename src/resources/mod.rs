//! What the public owners share.

pub(crate) mod pool;
pub(crate) mod queue;
pub(crate) mod uses;
