//! How `hipkiln run` leads a build's compiles to the launcher.

pub mod cmake;
pub mod intercept;
pub mod only_targets;
mod unpack;

pub use unpack::unpack;
