//! A device's resources without their types, and the tracking that keeps queued work on them safe.
//!
//! From the bottom: a `context` is a device's driver, and a `queue` one of its streams. `uses`
//! records which queues may still be using a resource. The `pool`, a `block` of memory and a
//! `loaded` module rest on that, and `submit` is how work on them reaches a queue or a `capture`.

pub(crate) mod block;
pub(crate) mod capture;
mod compatibility;
pub(crate) mod context;
pub(crate) mod loaded;
pub(crate) mod pool;
pub(crate) mod queue;
pub(crate) mod queue_set;
pub(crate) mod submit;
pub(crate) mod uses;
