//! Follows a running command from outside, and makes its report.

mod child;
mod displaced;
mod identify;
mod jobs;
mod meter;
mod procfs;
mod savings;
mod tree;
mod waste;

pub use child::Child;
pub use displaced::displaced;
pub use meter::Meter;
