//! A launch as a driver takes it.

use std::sync::Arc;

use hipkiln_object::{Argument, Kernel};

use super::checker::CheckedLaunch;
use super::raw::Raw;

/// A loaded kernel, with its limits on this device.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub raw: Raw,
    pub max_block: u32,
    pub shared_bytes: u32,
    /// Whether all its blocks must run at once.
    pub is_cooperative: bool,
}

impl Function {
    /// With the limits that the code object states.
    pub(super) fn new(raw: Raw, kernel: &Kernel) -> Function {
        Function {
            raw,
            max_block: kernel.max_block,
            shared_bytes: kernel.shared_bytes.unwrap_or(0),
            is_cooperative: kernel.is_cooperative,
        }
    }
}

/// The blocks of a launch, the threads of a block, and its dynamic shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// One launch, whose arguments and shape are known to suit the kernel.
pub(crate) struct Launch<'a> {
    pub function: Function,
    pub shape: Shape,
    /// The address of each argument's value.
    pub values: &'a [Raw],
    pub layout: &'a [Argument],
    /// Present on the host while kernels are checked.
    pub checked: Option<Arc<CheckedLaunch>>,
}

/// A launch with its own copy of the arguments.
pub(crate) struct SavedLaunch {
    function: Function,
    shape: Shape,
    values: Vec<Vec<u8>>,
    layout: Vec<Argument>,
    checked: Option<Arc<CheckedLaunch>>,
}

impl Launch<'_> {
    /// The values as a GPU's driver takes them, which is null if there are none.
    #[inline]
    pub(super) fn values_ptr(&self) -> *const Raw {
        if self.values.is_empty() {
            std::ptr::null()
        } else {
            self.values.as_ptr()
        }
    }

    /// Each value must have the size that the layout gives it.
    pub unsafe fn save(&self) -> SavedLaunch {
        let mut values = Vec::new();
        for (value, argument) in self.values.iter().zip(self.layout) {
            let mut copy = vec![0; argument.size as usize];
            // SAFETY: the value is that long.
            unsafe { std::ptr::copy(value.0.cast(), copy.as_mut_ptr(), copy.len()) };
            values.push(copy);
        }
        SavedLaunch {
            function: self.function,
            shape: self.shape,
            values,
            layout: self.layout.to_vec(),
            checked: self.checked.clone(),
        }
    }
}

impl SavedLaunch {
    pub fn with<R>(&self, use_it: impl FnOnce(&Launch) -> R) -> R {
        let mut values = Vec::with_capacity(self.values.len());
        for value in &self.values {
            values.push(Raw::from_ref(value.as_slice()));
        }
        use_it(&Launch {
            function: self.function,
            shape: self.shape,
            values: &values,
            layout: &self.layout,
            checked: self.checked.clone(),
        })
    }
}
