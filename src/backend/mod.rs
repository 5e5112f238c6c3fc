//! The three back ends, behind the trait [`Driver`].
//!
//! `ffi` declares the raw calls, and `gpu` makes a driver of those that HIP and CUDA share. A back
//! end deals only in raw handles and addresses, which the layers above it own.

pub(crate) mod checker;
pub(crate) mod cuda;
mod driver;
mod ffi;
mod gpu;
pub(crate) mod hip;
pub(crate) mod host;
mod kind;
mod launch;
mod properties;
mod raw;

pub(crate) use self::driver::{
    DeviceInfo, Driver, FoundDevice, GraphInstance, MemoryKind, Pattern,
};
pub use self::kind::Backend;
pub(crate) use self::launch::{Function, Launch, Shape};
pub use self::properties::Properties;
pub(crate) use self::raw::Raw;
