//! A saved report, and its sums by package, program, target, kind and kernel.

pub(crate) mod advice;
pub(crate) mod balance;
mod combine;
pub(crate) mod comparison;
pub(crate) mod files;
mod later;
pub(crate) mod names;
mod other_targets;
pub(crate) mod packages;
mod read;
pub(crate) mod rows;
mod saved;
pub(crate) mod split;
pub(crate) mod timeline;

pub use self::later::with_later_costs;
pub use self::names::is_probe;
pub use self::other_targets::other_targets;
pub use self::read::read;
pub(crate) use self::saved::{Finding, Package, Passed, Program, Sample};
pub use self::saved::{Outside, Saved, TargetCount, recorded_command};
