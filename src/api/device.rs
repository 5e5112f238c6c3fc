//! Devices, and how to find them.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::api::module::Loaded;
use crate::backend::{Driver, Info, cuda, hip, host};
use crate::error::fail;
use crate::resources::pool::Pool;
use crate::resources::queue::Queue;
use crate::{Backend, Result, Target, lock};

/// A GPU, or the CPU. Clones are cheap, and any thread may use any device.
///
/// Two devices are equal if they share their memory.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    main_queue: OnceLock<Arc<Queue>>,
    /// Every stream that the user has been given.
    queues: Mutex<Vec<Weak<Queue>>>,
    /// Idle streams, so that an upload need not wait behind other work.
    upload_queues: Mutex<Vec<Arc<Queue>>>,
    pool: Pool,
    /// By the library's identity and the module's name.
    modules: Mutex<HashMap<(usize, String), Arc<Loaded>>>,
}

/// The part of a device that its resources hold. It owns none of them, so there is no cycle.
pub(crate) struct Context {
    pub info: Info,
    pub driver: Box<dyn Driver>,
    pub polls: AtomicBool,
}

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
        let find = || match backend {
            Backend::Hip => Ok(hip::devices()?.into_iter().map(Device::new).collect()),
            Backend::Cuda => Ok(cuda::devices()?.into_iter().map(Device::new).collect()),
            Backend::Host => Ok(vec![Device::host_with(HostOptions::default())?]),
        };
        FOUND[backend as usize].get_or_init(find).clone()
    }

    /// One device of a back end, counting from 0.
    pub fn open(backend: Backend, index: usize) -> Result<Device> {
        let all = Device::all(backend)?;
        match all.get(index) {
            Some(device) => Ok(device.clone()),
            None => {
                let (all, note) = (crate::error::list(&all), all[0].context().variables());
                fail!(
                    NoDevice,
                    "there is no {backend} device {index}, only {all}{note}"
                )
            }
        }
    }

    /// The CPU with other settings, and with streams, threads and modules of its own.
    pub fn host_with(HostOptions { wave_size, threads }: HostOptions) -> Result<Device> {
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

    fn new((info, driver): (Info, Box<dyn Driver>)) -> Device {
        let context = Arc::new(Context {
            info,
            driver,
            polls: false.into(),
        });
        let (main_queue, queues, upload_queues, modules) = Default::default();
        let pool = Pool::new(&context);
        Device(Arc::new(Shared {
            context,
            main_queue,
            queues,
            upload_queues,
            pool,
            modules,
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

    /// The major and minor version of HIP, or of the CUDA driver.
    pub fn runtime_version(&self) -> Option<(u32, u32)> {
        self.info().runtime
    }

    /// Chooses how every thread waits for this device from now on.
    pub fn set_wait(&self, wait: Wait) {
        self.context().polls.store(wait == Wait::Poll, Relaxed);
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    pub(crate) fn info(&self) -> &Info {
        &self.0.context.info
    }

    pub(crate) fn main_queue(&self) -> Result<&Arc<Queue>> {
        if let Some(queue) = self.0.main_queue.get() {
            return Ok(queue);
        }
        let queue = self.register(Queue::main(self.context())?);
        Ok(self.0.main_queue.get_or_init(|| queue))
    }

    /// Adds a stream to [`Device::queues`].
    pub(crate) fn register(&self, queue: Arc<Queue>) -> Arc<Queue> {
        let mut queues = lock(&self.0.queues);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// Takes an idle stream out of [`Device::queues`].
    pub(crate) fn unregister(&self, queue: &Arc<Queue>) {
        lock(&self.0.queues).retain(|known| known.as_ptr() != Arc::as_ptr(queue));
    }

    /// The streams on which the user may have queued work.
    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        lock(&self.0.queues)
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Lends a stream that has no work, and waits behind no other. `work` must leave it idle.
    pub(crate) fn with_idle_queue(
        &self,
        work: impl FnOnce(&Arc<Queue>) -> Result<()>,
    ) -> Result<()> {
        let idle = lock(&self.0.upload_queues).pop();
        let queue = idle.map_or_else(|| Queue::urgent(self.context()), Ok)?;
        work(&queue)?;
        lock(&self.0.upload_queues).push(queue);
        Ok(())
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub(crate) fn modules(&self) -> &Mutex<HashMap<(usize, String), Arc<Loaded>>> {
        &self.0.modules
    }
}

impl Context {
    /// The variables that may explain a surprise about this device, as the end of a sentence.
    pub fn variables(&self) -> String {
        if self.info.backend == Backend::Hip {
            hip::variables()
        } else {
            String::new()
        }
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Context) -> bool {
        (self.info.backend, self.info.index) == (other.info.backend, other.info.index)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        self.context() == other.context()
    }
}

impl Eq for Device {}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.info {
            Info {
                backend: Backend::Host,
                name,
                ..
            } => write!(f, "host ({name})"),
            Info {
                backend,
                index,
                name,
                target,
                ..
            } => {
                write!(f, "{backend} device {index} ({name}, {target})")
            }
        }
    }
}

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
