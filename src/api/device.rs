//! Devices, and how to find them.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use hipkiln_object::Target;

use crate::backend::{Backend, DeviceInfo, FoundDevice, Properties, cuda, hip, host};
use crate::error::{Error, Result, fail, list};
use crate::resources::block::Allocator;
use crate::resources::context::Context;
use crate::resources::loaded::LoadedModule;
use crate::resources::queue::Queue;
use crate::resources::submit::Submitter;

/// A GPU, or the CPU. Clones are cheap, and any thread may use any device.
///
/// Two devices are equal if they share their memory.
#[derive(Clone)]
pub struct Device(Arc<DeviceState>);

struct DeviceState {
    context: Arc<Context>,
    main: OnceLock<Submitter>,
    allocator: Arc<Allocator>,
    modules: Mutex<ModuleCache>,
    verdicts: Mutex<VerdictCache>,
}

/// The loaded modules, by the library's identity and the module's name.
type ModuleCache = HashMap<(usize, String), Arc<LoadedModule>>;
/// By a library's identity: why the installed HIP cannot load its modules, or `None` if it can.
type VerdictCache = HashMap<usize, Option<Error>>;

/// How a thread waits for a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Takes no CPU time, but waking up takes a moment.
    #[default]
    Sleep,
    /// Keeps a core busy, and returns soonest.
    Poll,
}

/// The settings of [`Device::host_with`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HostOptions {
    /// Threads in a wave: 32, or by default 64.
    pub wave_size: u32,
    /// CPU threads for a launch. By default, as many as this process may use.
    pub threads: usize,
}

impl Default for HostOptions {
    fn default() -> HostOptions {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        HostOptions {
            wave_size: 64,
            threads,
        }
    }
}

impl Device {
    /// The devices of a back end: at least one, or an error that says why there is none.
    pub fn all(backend: Backend) -> Result<Vec<Device>> {
        static FOUND: [OnceLock<Result<Vec<Device>>>; 3] = [const { OnceLock::new() }; 3];
        let found = FOUND[backend as usize].get_or_init(|| Device::find_all(backend));
        found.clone()
    }

    fn find_all(backend: Backend) -> Result<Vec<Device>> {
        let found = match backend {
            Backend::Hip => hip::devices()?,
            Backend::Cuda => cuda::devices()?,
            Backend::Host => return Ok(vec![Device::host_with(HostOptions::default())?]),
        };
        Ok(found.into_iter().map(Device::new).collect())
    }

    /// One device of a back end, counting from 0.
    pub fn open(backend: Backend, index: usize) -> Result<Device> {
        let all = Device::all(backend)?;
        let Some(device) = all.get(index) else {
            fail!(
                NoDevice,
                "there is no {backend} device {index}, only {}{}",
                list(&all),
                all[0].context().variables()
            )
        };
        Ok(device.clone())
    }

    /// The CPU with other settings, and with streams, threads and modules of its own.
    pub fn host_with(options: HostOptions) -> Result<Device> {
        let HostOptions { wave_size, threads } = options;
        if !matches!(wave_size, 32 | 64) {
            fail!(
                Invalid,
                "the wave size is {wave_size}, but must be 32 or 64"
            );
        }
        if threads == 0 {
            fail!(Invalid, "the host needs at least one thread");
        }
        Ok(Device::new(host::device(wave_size, threads)))
    }

    fn new(found: FoundDevice) -> Device {
        let context = Arc::new(Context::new(found));
        Device(Arc::new(DeviceState {
            main: OnceLock::new(),
            allocator: Arc::new(Allocator::new(&context)),
            modules: Mutex::default(),
            verdicts: Mutex::default(),
            context,
        }))
    }

    /// The back end that drives it.
    pub fn backend(&self) -> Backend {
        self.info().backend
    }

    /// Its number in its back end, as `hipSetDevice` takes it.
    pub fn index(&self) -> usize {
        self.info().index
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.info().name
    }

    /// The target that suits it exactly.
    pub fn target(&self) -> Target {
        self.info().target
    }

    /// Threads in a wave, unless a kernel was compiled for another number.
    pub fn wave_size(&self) -> u32 {
        self.info().wave_size
    }

    /// All of its memory, in bytes.
    pub fn memory_bytes(&self) -> u64 {
        self.info().memory_bytes
    }

    /// The most shared memory for one block, in bytes.
    pub fn shared_bytes(&self) -> u32 {
        self.info().shared_bytes
    }

    /// Its compute units and other hardware, and what it is able to do.
    pub fn properties(&self) -> &Properties {
        &self.info().properties
    }

    /// The major and minor version of HIP, or of the CUDA driver.
    pub fn runtime_version(&self) -> Option<(u32, u32)> {
        self.info().runtime
    }

    /// Chooses how every thread waits for this device from now on.
    pub fn set_wait(&self, wait: Wait) {
        self.context().polls.store(wait == Wait::Poll, Relaxed);
    }

    /// The bytes that the device could still give out. The pool's are not among them.
    pub fn free_bytes(&self) -> Result<u64> {
        self.context().driver.free_bytes()
    }

    /// The bytes of dropped buffers that are kept for new ones.
    pub fn pooled_bytes(&self) -> u64 {
        self.allocator().pool.bytes() as u64
    }

    /// Gives the memory of dropped buffers back to the driver, after waiting for their work.
    pub fn trim(&self) -> Result<()> {
        self.allocator().pool.release_all()
    }

    #[inline]
    pub(super) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    pub(super) fn info(&self) -> &DeviceInfo {
        &self.0.context.info
    }

    /// The main stream, which is made at its first use.
    pub(super) fn main_submitter(&self) -> Result<&Submitter> {
        if let Some(main) = self.0.main.get() {
            return Ok(main);
        }
        let queue = Queue::main(self.context())?;
        self.allocator().queues.register(&queue);
        Ok(self.0.main.get_or_init(|| Submitter::new(queue)))
    }

    pub(super) fn allocator(&self) -> &Arc<Allocator> {
        &self.0.allocator
    }

    pub(super) fn modules(&self) -> &Mutex<ModuleCache> {
        &self.0.modules
    }

    pub(super) fn verdicts(&self) -> &Mutex<VerdictCache> {
        &self.0.verdicts
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        self.context() == other.context()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
