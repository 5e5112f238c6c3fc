//! What `hipkiln logic` tells its user.

pub mod census;
pub mod remarks;
pub mod summary;
