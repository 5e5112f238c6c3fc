//! Follows a running command from outside, and makes its report.

mod accounts;
mod child;
mod identify;
mod jobs;
mod meter;
mod other_cache;
mod process;
mod procfs;
mod readings;
mod savings;
mod spin;
mod tree;
mod waste;

pub use self::child::Child;
pub use self::meter::Meter;
pub use self::other_cache::displaced;
