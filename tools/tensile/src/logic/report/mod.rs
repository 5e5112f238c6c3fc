//! What `hipkiln logic` tells its user.

mod census;
mod remarks;
pub mod summary;
