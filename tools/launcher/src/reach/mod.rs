//! How `hipkiln run` leads a build's compiles to the launcher, and what it tells the launchers.

mod cmake;
mod intercept;
mod offer;
mod targets;
mod unpack;

pub use self::offer::{Offer, journal_in};
pub use self::targets::{OnlyTargets, name_targets};
pub use self::unpack::unpack;
pub use crate::rewrite::amd_ids;
