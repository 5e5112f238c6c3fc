//! What a device says of its hardware.

/// A device's hardware, as its driver describes it. See [`crate::Device::properties`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// What HIP and CUDA call multiprocessors. On the host they are CPU threads.
    pub compute_units: u32,
    /// The most threads that one unit of a GPU can hold.
    pub threads_per_unit: Option<u32>,
    /// A GPU's highest clock rate.
    pub clock_khz: Option<u32>,
    /// A GPU's L2 cache.
    pub cache_bytes: Option<u32>,
    /// A GPU's place, such as `0000:c1:00.0`. No variable that hides GPUs changes it.
    pub pci_address: Option<String>,
    /// Whether it is a GPU that shares its memory with the CPU.
    pub is_integrated: bool,
    /// Whether it can launch a kernel that synchronises its grid.
    pub has_cooperative_launch: bool,
    /// Whether it can give [`crate::Device::managed`] memory.
    pub has_managed_memory: bool,
}
