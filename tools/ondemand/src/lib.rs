//! Kernels on demand: what an object holds in the place of machine code, and how that is finished.
//!
//! The launcher puts a [`Container`] where the bundle would be. The C library in `runtime` finds a
//! *part* for each kernel at its first use, and asks [`serve`] for one that is missing. [`fill`]
//! makes them ahead of time. A [`module`] does for a file of code what a container does for a source.

// Only hipkiln's own crates use this, so an item that its name explains has no comment.
#![allow(missing_docs)]

mod binary;
mod container;
pub mod fill;
mod finishing;
mod generate;
pub mod host;
mod ir;
mod list;
pub mod module;
mod packing;
mod part;
mod pass;
pub mod record;
pub mod serve;
mod session;
pub mod settings;

pub use self::binary::{Binary, DeferredPass};
pub use self::container::Container;
pub use self::finishing::seconds_spent_later;
pub use self::generate::Generate;
pub use self::list::KernelList;
pub use self::packing::is_container_entry;
pub use self::part::shared_variable;
