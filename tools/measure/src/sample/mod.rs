//! Follows a running command from outside, and makes its report.

mod child;
mod identify;
mod jobs;
mod meter;
mod other_cache;
mod procfs;
mod savings;
mod tree;
mod waste;

pub use child::Child;
pub use meter::Meter;
pub use other_cache::displaced;
