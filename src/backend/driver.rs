//! The trait that each back end implements.

use hipkiln_object::{Kernel, Target};

use super::checker::Caller;
use super::kind::Backend;
use super::launch::{Function, Launch};
use super::properties::Properties;
use super::raw::Raw;
use crate::error::{Result, fail};

/// What never changes about a device.
pub(crate) struct DeviceInfo {
    pub backend: Backend,
    pub index: usize,
    pub name: String,
    pub target: Target,
    pub wave_size: u32,
    pub memory_bytes: u64,
    /// For each block, static and dynamic together.
    pub shared_bytes: u32,
    pub max_block: [u32; 3],
    pub properties: Properties,
    /// Whether the driver can capture a stream's work and replay it.
    pub has_graphs: bool,
    /// The vendor library's major and minor version.
    pub runtime: Option<(u32, u32)>,
}

/// A device that a back end offers.
pub(crate) struct FoundDevice {
    pub info: DeviceInfo,
    pub driver: Box<dyn Driver>,
}

/// Where memory lies.
#[derive(Clone, Copy)]
pub(crate) enum MemoryKind {
    Device,
    Pinned,
    Managed,
}

/// A value that drivers can repeat by themselves.
#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    Byte(u8),
    Word(u32),
}

/// A driver's graph, and the form of it that can be launched.
pub(crate) struct GraphInstance {
    pub graph: Raw,
    pub executable: Raw,
}

/// The operations of one device.
///
/// Every `unsafe` method needs live handles of this driver, and memory that stays valid until
/// the queued work is done. An event may come from another device of the same back end.
pub(crate) trait Driver: Send + Sync {
    /// Runs another library's calls with this device current.
    fn enter(&self, calls: &mut dyn FnMut()) -> Result<()>;

    /// Uninitialised memory, aligned to 256 bytes.
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Raw>;
    unsafe fn free(&self, kind: MemoryKind, memory: Raw) -> Result<()>;
    /// Whether memory from [`Driver::allocate`] is still as good as new memory would be.
    fn is_reusable(&self, _memory: Raw) -> bool {
        true
    }
    fn free_bytes(&self) -> Result<u64>;

    /// HIP shares a few hardware queues among the streams of one priority, so only a stream that
    /// `is_urgent` is sure not to wait behind the user's.
    fn new_stream(&self, is_urgent: bool) -> Result<Raw>;
    unsafe fn drop_stream(&self, stream: Raw) -> Result<()>;
    /// Waits for all that is on the stream, perhaps by spinning. It needs no event.
    unsafe fn drain(&self, stream: Raw) -> Result<()>;
    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Result<()>;
    unsafe fn fill(&self, stream: Raw, to: Raw, bytes: usize, pattern: Pattern) -> Result<()>;
    /// `caller` is present for a launch that is checked.
    unsafe fn launch(&self, stream: Raw, launch: &Launch, caller: Option<Caller>) -> Result<()>;
    /// Notes, for the checker, that a range holds no values any more.
    unsafe fn discard(&self, _stream: Raw, _range: Raw, _bytes: usize) -> Result<()> {
        Ok(())
    }
    unsafe fn order_after(&self, stream: Raw, event: Raw) -> Result<()>;

    /// These four are called only if [`DeviceInfo::has_graphs`] is set.
    unsafe fn begin_capture(&self, _stream: Raw) -> Result<()> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn end_capture(&self, _stream: Raw) -> Result<GraphInstance> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn launch_graph(&self, _stream: Raw, _: &GraphInstance) -> Result<()> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn drop_graph(&self, _: &GraphInstance) -> Result<()> {
        fail!(Invalid, "the driver has no graphs")
    }

    /// A new event, which is done when all that is now on the stream is.
    unsafe fn record(&self, stream: Raw, timed: bool) -> Result<Raw>;
    unsafe fn drop_event(&self, event: Raw) -> Result<()>;
    unsafe fn is_done(&self, event: Raw) -> Result<bool>;
    unsafe fn sleep_until(&self, event: Raw) -> Result<()>;
    /// Both events must be timed and done.
    unsafe fn seconds_between(&self, start: Raw, end: Raw) -> Result<f64>;

    /// `code` suits the device, ends in a NUL and outlives the module.
    unsafe fn load(&self, code: &[u8]) -> Result<Raw>;
    unsafe fn unload(&self, module: Raw) -> Result<()>;
    unsafe fn function(&self, module: Raw, kernel: &Kernel) -> Result<Function>;
    /// How many such blocks one compute unit can hold. They must suit the function.
    unsafe fn blocks_per_unit(
        &self,
        function: &Function,
        threads: u32,
        shared_bytes: u32,
    ) -> Result<u32>;
    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw>;
}
