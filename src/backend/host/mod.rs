//! The CPU: each stream is a thread, and a launch spreads its blocks over a pool.

mod available;
mod module;
mod shadow;
mod stream;

use std::sync::{Arc, OnceLock};

use hipkiln_object::Kernel;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

pub(crate) use self::available::available_memory;
use self::module::{Module, Run};
use self::stream::{Event, Stream};
use super::{Backend, Driver, Function, Info, Launch, Pattern, Place, Raw};
use crate::backend::checker::{self, Party};
use crate::error::fail;
use crate::{ErrorKind, Result, Target};

/// As on AMD GPUs. `hipkiln/host_module.h` reserves this much.
const SHARED_BYTES: u32 = 64 << 10;
/// Kernels run on these stacks, with all their local arrays.
const STACK_BYTES: usize = 8 << 20;

struct Host {
    wave_size: u32,
    threads: usize,
    /// Helps a stream's own thread, so it has one thread fewer than `threads`.
    pool: OnceLock<Result<Option<Arc<ThreadPool>>>>,
}

pub(crate) fn device(wave_size: u32, threads: usize) -> (Info, Box<dyn Driver>) {
    // SAFETY: sysconf only reads settings.
    let pages = unsafe { [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|of| libc::sysconf(of)) };
    let info = Info {
        backend: Backend::Host,
        index: 0,
        name: format!(
            "CPU, {threads} thread{}",
            if threads == 1 { "" } else { "s" }
        ),
        target: Target::Host,
        wave_size,
        memory_bytes: pages.iter().map(|&n| n.max(0) as u64).product(),
        shared_bytes: SHARED_BYTES,
        max_block: [1024; 3],
        integrated: false,
        has_graphs: false,
        runtime: None,
    };
    (
        info,
        Box::new(Host {
            wave_size,
            threads,
            pool: OnceLock::new(),
        }),
    )
}

impl Host {
    fn pool(&self) -> Result<Option<Arc<ThreadPool>>> {
        let start = || {
            let pool = ThreadPoolBuilder::new().num_threads(self.threads - 1);
            let pool = pool
                .stack_size(STACK_BYTES)
                .thread_name(|_| "hipkiln-host".into());
            pool.build().map(Arc::new).map_err(no_thread)
        };
        self.pool
            .get_or_init(|| (self.threads > 1).then(start).transpose())
            .clone()
    }
}

fn no_thread(cause: impl std::fmt::Display) -> crate::Error {
    ErrorKind::Driver.error(format_args!("cannot start a thread: {cause}"))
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

    fn allocate(&self, place: Place, bytes: usize) -> Result<Raw> {
        let is_checked = matches!(place, Place::Device) && checker::is_on();
        if let Some(memory) = is_checked.then(|| shadow::allocate(bytes)).flatten() {
            return Ok(memory);
        }
        let mut memory = Raw::NULL;
        // SAFETY: the call only writes the pointer.
        if unsafe { libc::posix_memalign(&mut memory.0, 256, bytes) } != 0 {
            fail!(OutOfMemory, "the system has too little memory");
        }
        Ok(memory)
    }

    unsafe fn free(&self, _: Place, memory: Raw) -> Result<()> {
        // SAFETY: the memory came from the one or from posix_memalign, and is not in use.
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
        unsafe { get::<Stream>(stream) }.record()?.wait().map(drop)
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
                        (0..bytes / 4).for_each(|i| to.cast::<u32>().add(i).write(word))
                    }
                }
            }
            Ok(())
        };
        // SAFETY: the stream is live.
        unsafe { get::<Stream>(stream) }.push(fill)
    }

    unsafe fn launch(&self, stream: Raw, launch: &Launch, party: Option<Party>) -> Result<()> {
        let pool = self.pool()?;
        // SAFETY: the stream is live, and the module and the memory outlive the kernel.
        unsafe {
            let run = Run::new(launch, self.wave_size);
            get::<Stream>(stream).push(move || match (&run.checked, &party) {
                (Some(checked), Some(party)) if checked.kernel.is_some() => {
                    if let Some(mistake) = run.check(checked) {
                        party.report(checked, &mistake);
                    }
                    Ok(())
                }
                _ => run.spread(pool.as_deref()),
            })
        }
    }

    unsafe fn discard(&self, stream: Raw, range: Raw, bytes: usize) -> Result<()> {
        // SAFETY: the stream is live, and the range outlives this step.
        unsafe {
            get::<Stream>(stream).push(move || {
                shadow::mark(range, bytes, false);
                Ok(())
            })
        }
    }

    unsafe fn order_after(&self, stream: Raw, event: Raw) -> Result<()> {
        // SAFETY: both handles are live.
        let (stream, event) = unsafe { (get::<Stream>(stream), get::<Event>(event).clone()) };
        stream.push(move || event.wait().map(drop))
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
        Ok(unsafe { get::<Event>(event) }.get().transpose()?.is_some())
    }

    unsafe fn sleep_until(&self, event: Raw) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { get::<Event>(event) }.wait().map(drop)
    }

    unsafe fn seconds_between(&self, start: Raw, end: Raw) -> Result<f64> {
        // SAFETY: both events are live.
        let (start, end) = unsafe { (get::<Event>(start).wait()?, get::<Event>(end).wait()?) };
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

    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw> {
        // SAFETY: the module is live.
        unsafe { get::<Module>(module) }.symbol("global", name)
    }
}
