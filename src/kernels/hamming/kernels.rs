//! The kernels of `hip/hamming.hip`.

use crate::kernels::LIBRARY;
use crate::{Device, Kernel, Result};

#[derive(Clone, Debug)]
pub(super) struct Kernels {
    pub pack: Kernel,
    pub keys: Kernel,
    pub sort: Kernel,
    pub totals: Kernel,
    pub starts: Kernel,
    pub buckets: Kernel,
    pub search: Kernel,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Kernels> {
        let module = device.load(&LIBRARY, "hamming")?;
        let kernel = |name| module.kernel(&format!("hamming_{name}"));
        Ok(Kernels {
            pack: kernel("pack")?,
            keys: kernel("keys")?,
            sort: kernel("sort")?,
            totals: kernel("totals")?,
            starts: kernel("starts")?,
            buckets: kernel("buckets")?,
            search: kernel("search")?,
        })
    }
}
