//! Loads the shared objects that `hipkiln-build` makes for the host, and runs their kernels.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon_core::ThreadPool;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::backend::{Launch, Raw};
use crate::error::fail;
use crate::grid::Shape;
use crate::{Error, ErrorKind, Result};

pub(super) struct Module(libloading::Library);

fn cannot_load(cause: impl Display) -> Error {
    ErrorKind::BadCode.error(format_args!("cannot load it on this CPU: {cause}"))
}

impl Module {
    /// Loading runs the code's initialisers.
    pub(super) unsafe fn load(code: &[u8]) -> Result<Module> {
        static LOADS: AtomicU64 = AtomicU64::new(0);
        let mut file =
            File::from(memfd_create("hipkiln", MemfdFlags::CLOEXEC).map_err(cannot_load)?);
        file.write_all(code).map_err(cannot_load)?;
        // For a path that it has seen, dlopen returns the earlier module, and descriptors are
        // used again. So each load spells the path in its own way.
        let serial = format!("{:b}", LOADS.fetch_add(1, Relaxed));
        let spelling = serial.replace('0', "/").replace('1', "./");
        // A debugger opens the same path, and to it `self` would be itself.
        let process = std::fs::read_link("/proc/self").map_err(cannot_load)?;
        let path = format!("/proc/{}/fd/{spelling}{}", process.display(), file.as_raw_fd());
        // SAFETY: the caller vouches for the code.
        let library = unsafe { libloading::os::unix::Library::open(Some(path), libc::RTLD_NOW) };
        Ok(Module(library.map_err(cannot_load)?.into()))
    }

    pub(super) fn symbol(&self, kind: &str, name: &str) -> Result<Raw> {
        // SAFETY: only the symbol's address is taken.
        let found = unsafe { self.0.get(format!("hipkiln_{kind}_{name}").as_bytes()) };
        found.map(|address| Raw(*address)).map_err(cannot_load)
    }
}

/// `hipkiln::Launch` of `hipkiln/host_module.h`.
#[repr(C)]
struct Call {
    arguments: *const u8,
    grid: [u32; 3],
    block: [u32; 3],
    wave_size: u32,
}

/// Runs the blocks from `first` up to `end`. Returns null, or a static message.
type Entry = unsafe extern "C" fn(call: &Call, first: u64, end: u64) -> *const c_char;

/// A launch with its own copy of the arguments.
pub(super) struct Run {
    entry: Entry,
    arguments: Vec<u8>,
    shape: Shape,
    wave_size: u32,
}

impl Run {
    /// The module, and the memory that the kernel uses, must stay until the run is over.
    pub(super) unsafe fn new(launch: &Launch, wave_size: u32) -> Run {
        let mut arguments = Vec::new();
        for (argument, value) in launch.layout.iter().zip(launch.values) {
            arguments.resize(argument.offset as usize, 0);
            // SAFETY: the value's size was checked against the layout.
            arguments.extend(unsafe {
                std::slice::from_raw_parts(value.0.cast::<u8>(), argument.size as usize)
            });
        }
        // SAFETY: the function is the address of a module's entry point.
        let entry = unsafe { std::mem::transmute::<Raw, Entry>(launch.function) };
        Run { entry, arguments, shape: launch.shape, wave_size }
    }

    /// Runs every block, on this thread and the pool's.
    pub(super) fn spread(&self, pool: Option<&ThreadPool>) -> Result<()> {
        let Run { entry, shape: Shape { grid, block, .. }, wave_size, .. } = *self;
        let blocks: u64 = grid.iter().map(|&side| u64::from(side)).product();
        let helpers = pool.map_or(0, |pool| pool.current_num_threads() as u64).min(blocks - 1);
        // Many pieces for each thread even out blocks of unequal cost.
        let piece = if helpers == 0 { blocks } else { blocks.div_ceil((helpers + 1) * 32) };
        let (next, fault) = (AtomicU64::new(0), OnceLock::new());
        let work = || {
            let call = Call { arguments: self.arguments.as_ptr(), grid, block, wave_size };
            let firsts = std::iter::repeat_with(|| next.fetch_add(piece, Relaxed));
            for first in firsts.take_while(|&first| first < blocks && fault.get().is_none()) {
                // SAFETY: `new`'s contract, and the launcher's for what the kernel does.
                let message = unsafe { entry(&call, first, blocks.min(first + piece)) };
                if !message.is_null() {
                    // SAFETY: it is a static C string of the module.
                    _ = fault.set(unsafe { CStr::from_ptr(message) }.to_string_lossy());
                }
            }
        };
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| work()));
                work();
            }),
            None => work(),
        }
        match fault.get() {
            Some(fault) => fail!(Driver, "a kernel failed on the host: {fault}"),
            None => Ok(()),
        }
    }
}
