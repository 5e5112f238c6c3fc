//! Loads the shared objects that `hipkiln-build` makes for the host, and runs their kernels.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rayon_core::ThreadPool;
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;

use super::shadow;
use crate::api::grid::Shape;
use crate::backend::checker::{Checked, CheckedBuffer};
use crate::backend::{Launch, Raw};
use crate::error::fail;
use crate::{Error, ErrorKind, Result};

pub(super) struct Module {
    library: libloading::Library,
    /// Debuggers and sanitizers read a module's debug information through this descriptor.
    _file: Option<File>,
}

fn cannot_load(cause: impl Display) -> Error {
    ErrorKind::BadCode.error(format_args!("cannot load it on this CPU: {cause}"))
}

impl Module {
    /// Loading runs the code's initialisers.
    pub(super) unsafe fn load(code: &[u8]) -> Result<Module> {
        // The names of the sections come last but for their headers.
        let end = &code[code.len().saturating_sub(16 << 10)..];
        let has_debug = end.windows(11).any(|name| name == b".debug_info");
        // valgrind reads it by the file's own name, which need last only while it is being loaded.
        // Where the temporary folder cannot hold code, it loads as any other does.
        if let Some(Ok(file)) = has_debug.then(|| NamedTempFile::with_prefix("hipkiln-")) {
            // SAFETY: the contract is the same.
            if let Ok(library) = unsafe { open(file.as_file(), code) } {
                return Ok(Module {
                    library,
                    _file: Some(file.into_file()),
                });
            }
        }
        let file = File::from(memfd_create("hipkiln", MemfdFlags::CLOEXEC).map_err(cannot_load)?);
        // SAFETY: the contract is the same.
        Ok(Module {
            library: unsafe { open(&file, code)? },
            _file: has_debug.then_some(file),
        })
    }

    pub(super) fn symbol(&self, kind: &str, name: &str) -> Result<Raw> {
        // SAFETY: only the symbol's address is taken.
        let found = unsafe {
            self.library
                .get(format!("hipkiln_{kind}_{name}").as_bytes())
        };
        found.map(|address| Raw(*address)).map_err(cannot_load)
    }
}

/// Writes the code to an empty file, and loads it from there.
unsafe fn open(mut file: &File, code: &[u8]) -> Result<libloading::Library> {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    file.write_all(code).map_err(cannot_load)?;
    // For a path that it has seen, dlopen returns the earlier module, and descriptors are
    // used again. So each load spells the path in its own way.
    let serial = format!("{:b}", LOADS.fetch_add(1, Relaxed));
    let spelling = serial.replace('0', "/").replace('1', "./");
    // A debugger opens the same path, and to it `self` would be itself.
    let process = std::fs::read_link("/proc/self").map_err(cannot_load)?;
    let path = format!(
        "/proc/{}/fd/{spelling}{}",
        process.display(),
        file.as_raw_fd()
    );
    // SAFETY: the caller vouches for the code.
    let library = unsafe { libloading::os::unix::Library::open(Some(path), libc::RTLD_NOW) };
    Ok(library.map_err(cannot_load)?.into())
}

/// `hipkiln::Buffer` of `hipkiln/host_launch.h`.
#[repr(C)]
struct Buffer {
    name: *const c_char,
    start: Raw,
    bytes: usize,
    element_bytes: usize,
    written: *mut u8,
    is_writable: bool,
}

/// `hipkiln::Launch` of the same.
#[repr(C)]
struct Call {
    arguments: *const u8,
    grid: [u32; 3],
    block: [u32; 3],
    wave_size: u32,
    shared_bytes: u32,
    argument_bytes: u32,
    buffer_count: u32,
    buffers: *const Buffer,
}

/// Runs the blocks from `first` up to `end`. Returns null, or a message that lasts until the thread's
/// next call.
type Entry = unsafe extern "C" fn(call: &Call, first: u64, end: u64) -> *const c_char;

/// A launch with its own copy of the arguments.
pub(super) struct Run {
    entry: Entry,
    arguments: Vec<u8>,
    shape: Shape,
    wave_size: u32,
    pub checked: Option<Arc<Checked>>,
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
        let entry = unsafe { std::mem::transmute::<Raw, Entry>(launch.function.raw) };
        Run {
            entry,
            arguments,
            shape: launch.shape,
            wave_size,
            checked: launch.checked.clone(),
        }
    }

    fn call(&self, buffers: &[Buffer]) -> Call {
        Call {
            arguments: self.arguments.as_ptr(),
            grid: self.shape.grid,
            block: self.shape.block,
            wave_size: self.wave_size,
            shared_bytes: self.shape.shared_bytes,
            argument_bytes: self.arguments.len() as u32,
            buffer_count: buffers.len() as u32,
            buffers: buffers.as_ptr(),
        }
    }

    fn blocks(&self) -> u64 {
        self.shape
            .grid
            .iter()
            .map(|&side| u64::from(side))
            .product()
    }

    /// Runs a checked kernel on this thread alone, so that its first mistake is always the same one.
    pub(super) fn check(&self, checked: &Checked) -> Option<String> {
        let mut buffers = Vec::new();
        for &CheckedBuffer {
            ref name,
            start,
            bytes,
            element_bytes,
            is_writable,
            ..
        } in &checked.buffers
        {
            let (name, written) = (name.as_ptr(), shadow::of(start, bytes));
            buffers.push(Buffer {
                name,
                start,
                bytes,
                element_bytes,
                written,
                is_writable,
            });
        }
        // SAFETY: `new`'s contract. The buffers outlive the call, and the message is a C string.
        unsafe {
            let message = (self.entry)(&self.call(&buffers), 0, self.blocks());
            (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy().into())
        }
    }

    /// Runs every block, on this thread and the pool's.
    pub(super) fn spread(&self, pool: Option<&ThreadPool>) -> Result<()> {
        // Nothing is known of what a kernel that is not checked writes, so it may be everything.
        let buffers = self.checked.iter().flat_map(|checked| &checked.buffers);
        for buffer in buffers.filter(|buffer| buffer.is_writable) {
            // SAFETY: the launch may write the buffer.
            unsafe { shadow::mark(buffer.start, buffer.bytes, true) };
        }
        let (entry, blocks) = (self.entry, self.blocks());
        let helpers = pool
            .map_or(0, |pool| pool.current_num_threads() as u64)
            .min(blocks - 1);
        // Many pieces for each thread even out blocks of unequal cost.
        let piece = if helpers == 0 {
            blocks
        } else {
            blocks.div_ceil((helpers + 1) * 32)
        };
        let (next, fault) = (AtomicU64::new(0), OnceLock::new());
        let work = || {
            let call = self.call(&[]);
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
