//! The three back ends, behind one trait.
//!
//! `ffi` declares the raw calls, `gpu` makes a [`Driver`] of those that HIP and CUDA share, and
//! the rest of the crate owns the resources.

pub(crate) mod checker;
pub(crate) mod cuda;
mod ffi;
mod gpu;
pub(crate) mod hip;
pub(crate) mod host;

use std::ffi::c_void;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use hipkiln_object::{Argument, Kernel};

use crate::api::grid::Shape;
use crate::backend::checker::{Checked, Party};
use crate::error::fail;
use crate::{Error, Result, Target};

/// A way of running kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// AMD GPUs, through `libamdhip64`.
    Hip,
    /// NVIDIA GPUs, through `libcuda`.
    Cuda,
    /// The CPU.
    Host,
}

impl Backend {
    /// Every back end, in order of preference.
    pub const ALL: &[Backend] = &[Backend::Hip, Backend::Cuda, Backend::Host];

    /// Whether the kernel has such a GPU, whatever its runtime makes of it.
    pub(crate) fn has_hardware(self) -> bool {
        match self {
            Backend::Hip => hip::has_hardware(),
            Backend::Cuda => std::path::Path::new("/dev/nvidiactl").exists(),
            Backend::Host => false,
        }
    }

    /// The back end that `HIPKILN_BACKEND` names, if it is set.
    pub fn from_env() -> Result<Option<Backend>> {
        let name = std::env::var_os("HIPKILN_BACKEND").filter(|name| !name.is_empty());
        let parsed = name.map(|name| name.to_string_lossy().parse()).transpose();
        parsed.map_err(|error: Error| error.about("HIPKILN_BACKEND"))
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Backend> {
        match Backend::ALL
            .iter()
            .find(|known| known.to_string().eq_ignore_ascii_case(name))
        {
            Some(&backend) => Ok(backend),
            None => fail!(Invalid, "`{name}` is not a back end: use hip, cuda or host"),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Backend::Hip => "hip",
            Backend::Cuda => "cuda",
            Backend::Host => "host",
        })
    }
}

/// A driver's handle, or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Raw(pub *mut c_void);

// SAFETY: all three back ends accept their handles from any thread.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

impl Raw {
    pub const NULL: Raw = Raw(std::ptr::null_mut());

    pub fn offset(self, bytes: usize) -> Raw {
        Raw(self.0.wrapping_byte_add(bytes))
    }
}

/// What never changes about a device.
pub(crate) struct Info {
    pub backend: Backend,
    pub index: usize,
    pub name: String,
    pub target: Target,
    pub wave_size: u32,
    pub memory_bytes: u64,
    /// For each block, static and dynamic together.
    pub shared_bytes: u32,
    pub max_block: [u32; 3],
    pub integrated: bool,
    /// Whether the driver can capture a stream's work and replay it.
    pub has_graphs: bool,
    /// The vendor library's major and minor version.
    pub runtime: Option<(u32, u32)>,
}

/// The devices of a back end.
pub(crate) type Found = Vec<(Info, Box<dyn Driver>)>;

/// Where memory lies.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Device,
    Pinned,
}

/// A value that drivers can repeat by themselves.
#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    Byte(u8),
    Word(u32),
}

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
    fn new(raw: Raw, kernel: &Kernel) -> Function {
        Function {
            raw,
            max_block: kernel.max_block,
            shared_bytes: kernel.shared_bytes.unwrap_or(0),
            is_cooperative: kernel.is_cooperative,
        }
    }
}

/// One launch, already checked.
pub(crate) struct Launch<'a> {
    pub function: Function,
    pub shape: Shape,
    /// The address of each argument's value.
    pub values: &'a [Raw],
    pub layout: &'a [Argument],
    /// Present on the host while kernels are checked.
    pub checked: Option<Arc<Checked>>,
}

/// A launch with its own copy of the arguments.
pub(crate) struct SavedLaunch {
    function: Function,
    shape: Shape,
    values: Vec<Vec<u8>>,
    layout: Vec<Argument>,
    checked: Option<Arc<Checked>>,
}

impl Launch<'_> {
    /// The values as a driver takes them.
    #[inline]
    fn list(&self) -> *const Raw {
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
        let Launch {
            function, shape, ..
        } = *self;
        SavedLaunch {
            function,
            shape,
            values,
            layout: self.layout.to_vec(),
            checked: self.checked.clone(),
        }
    }
}

impl SavedLaunch {
    pub fn with<R>(&self, use_it: impl FnOnce(&Launch) -> R) -> R {
        let address = |value: &Vec<u8>| Raw(value.as_ptr().cast_mut().cast());
        let values: Vec<Raw> = self.values.iter().map(address).collect();
        let SavedLaunch {
            function, shape, ..
        } = *self;
        use_it(&Launch {
            function,
            shape,
            values: &values,
            layout: &self.layout,
            checked: self.checked.clone(),
        })
    }
}

/// A driver's graph, and the form of it that can be launched.
pub(crate) struct Instance {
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
    fn allocate(&self, place: Place, bytes: usize) -> Result<Raw>;
    unsafe fn free(&self, place: Place, memory: Raw) -> Result<()>;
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
    /// `party` is present for a launch that is checked.
    unsafe fn launch(&self, stream: Raw, launch: &Launch, party: Option<Party>) -> Result<()>;
    /// Notes, for the checker, that a range holds no values any more.
    unsafe fn discard(&self, _stream: Raw, _range: Raw, _bytes: usize) -> Result<()> {
        Ok(())
    }
    unsafe fn order_after(&self, stream: Raw, event: Raw) -> Result<()>;

    /// These four are called only if [`Info::has_graphs`] is set.
    unsafe fn begin_capture(&self, _stream: Raw) -> Result<()> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn end_capture(&self, _stream: Raw) -> Result<Instance> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn launch_graph(&self, _stream: Raw, _: &Instance) -> Result<()> {
        fail!(Invalid, "the driver has no graphs")
    }
    unsafe fn drop_graph(&self, _: &Instance) -> Result<()> {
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
    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw>;
}
