//! The CPU: each stream is a thread, and a launch spreads its blocks over a pool.

mod available;
mod grid;
mod module;
mod run;
mod shadow;
mod stream;

use std::sync::{Arc, OnceLock};

use hipkiln_object::{Kernel, Target};
use rayon_core::{ThreadPool, ThreadPoolBuilder};

pub(crate) use self::available::available_memory;
use self::module::Module;
use self::run::Run;
use self::stream::{Event, STACK_BYTES, Stream};
use super::checker::{self, Caller};
use super::driver::{DeviceInfo, Driver, FoundDevice, MemoryKind, Pattern};
use super::kind::Backend;
use super::launch::{Function, Launch};
use super::properties::Properties;
use super::raw::Raw;
use crate::error::{Error, Result, fail};

/// As on AMD GPUs. `hipkiln/host_module.h` reserves this much.
const SHARED_BYTES: u32 = 64 << 10;
/// A kernel that synchronises its grid may have this many blocks on any CPU, and a few more on
/// some. Each costs a thread.
const COOPERATIVE_BLOCKS: usize = 256;

struct Host {
    wave_size: u32,
    threads: usize,
    /// Helps a stream's own thread, so it has one thread fewer than `threads`.
    pool: OnceLock<Result<Option<Arc<ThreadPool>>>>,
}

pub(crate) fn device(wave_size: u32, threads: usize) -> FoundDevice {
    let plural = if threads == 1 { "" } else { "s" };
    let info = DeviceInfo {
        backend: Backend::Host,
        index: 0,
        name: format!("CPU, {threads} thread{plural}"),
        target: Target::Host,
        wave_size,
        memory_bytes: physical_memory(),
        shared_bytes: SHARED_BYTES,
        max_block: [1024; 3],
        properties: Properties {
            compute_units: threads as u32,
            threads_per_unit: None,
            clock_khz: None,
            cache_bytes: None,
            pci_address: None,
            is_integrated: false,
            has_cooperative_launch: true,
            has_managed_memory: true,
        },
        has_graphs: false,
        runtime: None,
    };
    let driver = Box::new(Host {
        wave_size,
        threads,
        pool: OnceLock::new(),
    });
    FoundDevice { info, driver }
}

fn physical_memory() -> u64 {
    // SAFETY: sysconf only reads settings.
    let setting = |name| unsafe { libc::sysconf(name) }.max(0) as u64;
    setting(libc::_SC_PHYS_PAGES) * setting(libc::_SC_PAGESIZE)
}

impl Host {
    fn pool(&self) -> Result<Option<Arc<ThreadPool>>> {
        self.pool.get_or_init(|| self.start_pool()).clone()
    }

    fn start_pool(&self) -> Result<Option<Arc<ThreadPool>>> {
        if self.threads <= 1 {
            return Ok(None);
        }
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.threads - 1)
            .stack_size(STACK_BYTES)
            .thread_name(|_| "hipkiln-host".into())
            .build()
            .map_err(Error::no_thread)?;
        Ok(Some(Arc::new(pool)))
    }
}

/// A handle is the address of a boxed value.
fn handle<T>(value: T) -> Raw {
    Raw(Box::into_raw(Box::new(value)).cast())
}

/// The handle must be a live one of this type.
unsafe fn get<'a, T>(handle: Raw) -> &'a T {
    // SAFETY: `handle` boxed a T at this address.
    unsafe { &*handle.0.cast() }
}

/// The handle must be a live one of this type, and is not used again.
unsafe fn release<T>(handle: Raw) -> Result<()> {
    // SAFETY: `handle` boxed a T at this address.
    drop(unsafe { Box::from_raw(handle.0.cast::<T>()) });
    Ok(())
}

impl Driver for Host {
    fn enter(&self, _: &mut dyn FnMut()) -> Result<()> {
        fail!(Invalid, "the host has no raw streams")
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Raw> {
        if matches!(kind, MemoryKind::Device) && checker::is_on() {
            if let Some(memory) = shadow::allocate(bytes) {
                return Ok(memory);
            }
        }
        let mut memory = Raw::NULL;
        // SAFETY: the call only writes the pointer.
        if unsafe { libc::posix_memalign(&mut memory.0, 256, bytes) } != 0 {
            fail!(OutOfMemory, "the system has too little memory");
        }
        Ok(memory)
    }

    unsafe fn free(&self, _: MemoryKind, memory: Raw) -> Result<()> {
        // SAFETY: the memory came from `shadow` or from posix_memalign, and is not in use.
        unsafe {
            if !shadow::free(memory) {
                libc::free(memory.0);
            }
        }
        Ok(())
    }

    /// What was allocated before the first checked module was loaded has no shadow.
    fn is_reusable(&self, memory: Raw) -> bool {
        !checker::is_on() || !shadow::of(memory, 1).is_null()
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(available_memory())
    }

    fn new_stream(&self, _: bool) -> Result<Raw> {
        self.pool()?;
        Stream::new().map(handle)
    }

    unsafe fn drop_stream(&self, stream: Raw) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { release::<Stream>(stream) }
    }

    unsafe fn drain(&self, stream: Raw) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.record()?.wait()
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Result<()> {
        let copy = move || {
            // SAFETY: both ranges outlive the copy.
            unsafe {
                shadow::copy(from, to, bytes);
                std::ptr::copy(from.0.cast::<u8>(), to.0.cast(), bytes);
            }
            Ok(())
        };
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(copy)
    }

    unsafe fn fill(&self, stream: Raw, to: Raw, bytes: usize, pattern: Pattern) -> Result<()> {
        let fill = move || {
            // SAFETY: the range outlives the fill, and is aligned for the pattern.
            unsafe {
                shadow::mark(to, bytes, true);
                let to = to.0;
                match pattern {
                    Pattern::Byte(byte) => to.cast::<u8>().write_bytes(byte, bytes),
                    Pattern::Word(word) => {
                        for index in 0..bytes / 4 {
                            to.cast::<u32>().add(index).write(word);
                        }
                    }
                }
            }
            Ok(())
        };
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(fill)
    }

    unsafe fn launch(&self, stream: Raw, launch: &Launch, caller: Option<Caller>) -> Result<()> {
        let pool = self.pool()?;
        // SAFETY: the module and the memory outlive the kernel.
        let run = unsafe { Run::new(launch, self.wave_size) };
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(move || run.execute(pool.as_deref(), caller.as_ref()))
    }

    unsafe fn discard(&self, stream: Raw, range: Raw, bytes: usize) -> Result<()> {
        let discard = move || {
            // SAFETY: the range outlives this step.
            unsafe { shadow::mark(range, bytes, false) };
            Ok(())
        };
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(discard)
    }

    unsafe fn order_after(&self, stream: Raw, event: Raw) -> Result<()> {
        // SAFETY: the event is live.
        let event = unsafe { get::<Event>(event) }.clone();
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(move || event.wait())
    }

    unsafe fn record(&self, stream: Raw, _: bool) -> Result<Raw> {
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.record().map(handle)
    }

    unsafe fn drop_event(&self, event: Raw) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { release::<Event>(event) }
    }

    unsafe fn is_done(&self, event: Raw) -> Result<bool> {
        // SAFETY: the event is live.
        unsafe { get::<Event>(event) }.is_done()
    }

    unsafe fn sleep_until(&self, event: Raw) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { get::<Event>(event) }.wait()
    }

    unsafe fn seconds_between(&self, start: Raw, end: Raw) -> Result<f64> {
        // SAFETY: the event is live.
        let start = unsafe { get::<Event>(start) }.wait_for_time()?;
        // SAFETY: the event is live.
        let end = unsafe { get::<Event>(end) }.wait_for_time()?;
        Ok((end - start).as_secs_f64())
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Raw> {
        // SAFETY: the caller vouches for the code.
        unsafe { Module::load(code) }.map(handle)
    }

    unsafe fn unload(&self, module: Raw) -> Result<()> {
        // SAFETY: the module is live and idle.
        unsafe { release::<Module>(module) }
    }

    unsafe fn function(&self, module: Raw, kernel: &Kernel) -> Result<Function> {
        // SAFETY: the module is live.
        let entry = unsafe { get::<Module>(module) }.symbol("run", &kernel.name)?;
        Ok(Function::new(entry, kernel))
    }

    unsafe fn blocks_per_unit(&self, function: &Function, _: u32, _: u32) -> Result<u32> {
        if function.is_cooperative {
            return Ok(COOPERATIVE_BLOCKS.div_ceil(self.threads) as u32);
        }
        Ok(1)
    }

    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw> {
        // SAFETY: the module is live.
        unsafe { get::<Module>(module) }.symbol("global", name)
    }
}
