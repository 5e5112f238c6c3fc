//! The part of a device that all its resources hold.

use std::fmt;
use std::sync::atomic::AtomicBool;

use crate::backend::{Backend, DeviceInfo, Driver, FoundDevice, checker, hip};

/// A device's description and driver. It owns none of the resources, so there is no cycle.
pub(crate) struct Context {
    pub info: DeviceInfo,
    pub driver: Box<dyn Driver>,
    /// Whether a thread that waits for the device polls it, rather than sleeping.
    pub polls: AtomicBool,
}

impl Context {
    pub fn new(found: FoundDevice) -> Context {
        Context {
            info: found.info,
            driver: found.driver,
            polls: AtomicBool::new(false),
        }
    }

    /// Whether the checker must be told what happens to this device's memory.
    #[inline]
    pub fn is_checking(&self) -> bool {
        self.info.backend == Backend::Host && checker::is_on()
    }

    /// The variables that may explain a surprise about this device, as the end of a sentence.
    pub fn variables(&self) -> String {
        if self.info.backend == Backend::Hip {
            hip::variables()
        } else {
            String::new()
        }
    }
}

/// Two contexts are equal if they share their memory.
impl PartialEq for Context {
    fn eq(&self, other: &Context) -> bool {
        self.info.backend == other.info.backend && self.info.index == other.info.index
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo {
            backend,
            index,
            name,
            target,
            ..
        } = &self.info;
        match backend {
            Backend::Host => write!(f, "host ({name})"),
            _ => write!(f, "{backend} device {index} ({name}, {target})"),
        }
    }
}
