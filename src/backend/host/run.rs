//! Runs the blocks of one launch.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rayon_core::ThreadPool;

use super::grid::{self, Block};
use super::shadow;
use crate::backend::checker::{self, Caller, CheckedLaunch};
use crate::backend::{Launch, Raw, Shape};
use crate::error::{Result, fail};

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

// SAFETY: it only names memory, which the launch's own contract governs.
unsafe impl Sync for Buffer {}

/// `hipkiln::Launch` of the same.
#[repr(C)]
struct Call<'a> {
    arguments: *const u8,
    grid: [u32; 3],
    block: [u32; 3],
    wave_size: u32,
    shared_bytes: u32,
    argument_bytes: u32,
    buffer_count: u32,
    buffers: *const Buffer,
    sync_grid: Option<extern "C" fn(&Block) -> *const c_char>,
    grid_block: Option<&'a Block<'a>>,
}

/// Runs the blocks from `first` up to `end`. Returns null, or a message that lasts until the
/// thread's next call.
type EntryPoint = unsafe extern "C" fn(call: &Call, first: u64, end: u64) -> *const c_char;

/// A launch with its own copy of the arguments.
pub(super) struct Run {
    entry: EntryPoint,
    arguments: Vec<u8>,
    shape: Shape,
    wave_size: u32,
    is_cooperative: bool,
    checked: Option<Arc<CheckedLaunch>>,
}

impl Run {
    /// The module, and the memory that the kernel uses, must stay until the run is over.
    pub(super) unsafe fn new(launch: &Launch, wave_size: u32) -> Run {
        let mut arguments = Vec::new();
        for (argument, value) in launch.layout.iter().zip(launch.values) {
            arguments.resize(argument.offset as usize, 0);
            // SAFETY: the value's size was checked against the layout.
            let bytes =
                unsafe { std::slice::from_raw_parts(value.0.cast(), argument.size as usize) };
            arguments.extend_from_slice(bytes);
        }
        // SAFETY: the function is the address of a module's entry point.
        let entry = unsafe { std::mem::transmute::<Raw, EntryPoint>(launch.function.raw) };
        Run {
            entry,
            arguments,
            shape: launch.shape,
            wave_size,
            is_cooperative: launch.function.is_cooperative,
            checked: launch.checked.clone(),
        }
    }

    /// Runs the kernel to its end. `caller` is present for a launch that is checked.
    pub(super) fn execute(&self, pool: Option<&ThreadPool>, caller: Option<&Caller>) -> Result<()> {
        let (Some(checked), Some(caller)) = (&self.checked, caller) else {
            return self.run_plain(pool);
        };
        if checked.kernel.is_none() {
            // Nothing is known of what a kernel that is not checked writes, so it may be all.
            for buffer in checked.buffers.iter().filter(|it| it.is_writable) {
                // SAFETY: the launch may write the buffer.
                unsafe { shadow::mark(buffer.start, buffer.bytes, true) };
            }
            return self.run_plain(pool);
        }
        if let Some(mistake) = self.check(checked)? {
            caller.report(checked, &mistake);
        }
        Ok(())
    }

    fn call(&self, buffers: &[Buffer]) -> Call<'static> {
        Call {
            arguments: self.arguments.as_ptr(),
            grid: self.shape.grid,
            block: self.shape.block,
            wave_size: self.wave_size,
            shared_bytes: self.shape.shared_bytes,
            argument_bytes: self.arguments.len() as u32,
            buffer_count: buffers.len() as u32,
            buffers: buffers.as_ptr(),
            sync_grid: None,
            grid_block: None,
        }
    }

    fn blocks(&self) -> u64 {
        let [x, y, z] = self.shape.grid.map(u64::from);
        x * y * z
    }

    /// Runs a checked kernel one block at a time, so that its mistakes are always the same.
    fn check(&self, checked: &CheckedLaunch) -> Result<Option<String>> {
        let mut buffers = Vec::new();
        for buffer in &checked.buffers {
            buffers.push(Buffer {
                name: buffer.name.as_ptr(),
                start: buffer.start,
                bytes: buffer.bytes,
                element_bytes: buffer.element_bytes,
                written: shadow::of(buffer.start, buffer.bytes),
                is_writable: buffer.is_writable,
            });
        }
        if self.is_cooperative {
            return Ok(checker::merge(&self.cooperate(&buffers, 1)?));
        }
        // SAFETY: the buffers outlive the call.
        Ok(unsafe { self.run_blocks(&self.call(&buffers), 0, self.blocks()) })
    }

    /// Runs a kernel that synchronises its grid, `width` blocks at a time. Gives the message of
    /// each block that has one.
    fn cooperate(&self, buffers: &[Buffer], width: usize) -> Result<Vec<String>> {
        grid::run(self.blocks() as usize, width, |block| {
            let call = Call {
                sync_grid: Some(Block::sync_grid),
                grid_block: Some(block),
                ..self.call(buffers)
            };
            let number = block.number as u64;
            // SAFETY: the buffers and the block outlive the call.
            unsafe { self.run_blocks(&call, number, number + 1) }
        })
    }

    /// Runs a kernel that is not checked.
    fn run_plain(&self, pool: Option<&ThreadPool>) -> Result<()> {
        let fault = if self.is_cooperative {
            let width = 1 + pool.map_or(0, ThreadPool::current_num_threads);
            self.cooperate(&[], width)?.into_iter().next()
        } else {
            self.spread(pool)
        };
        match fault {
            Some(fault) => fail!(Driver, "a kernel failed on the host: {fault}"),
            None => Ok(()),
        }
    }

    /// Runs every block, on this thread and the pool's. Gives the message of one that failed.
    fn spread(&self, pool: Option<&ThreadPool>) -> Option<String> {
        let blocks = self.blocks();
        let threads = pool.map_or(0, ThreadPool::current_num_threads);
        let helpers = (threads as u64).min(blocks - 1);
        // Many pieces for each thread even out blocks of unequal cost.
        let piece = if helpers == 0 {
            blocks
        } else {
            blocks.div_ceil((helpers + 1) * 32)
        };
        let next = AtomicU64::new(0);
        let fault = OnceLock::new();
        let work = || {
            let call = self.call(&[]);
            loop {
                let first = next.fetch_add(piece, Relaxed);
                if first >= blocks || fault.get().is_some() {
                    return;
                }
                let end = blocks.min(first + piece);
                // SAFETY: the call names no buffers, and no other thread has these blocks.
                if let Some(message) = unsafe { self.run_blocks(&call, first, end) } {
                    _ = fault.set(message);
                }
            }
        };
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                for _ in 0..helpers {
                    scope.spawn(|_| work());
                }
                work();
            }),
            None => work(),
        }
        fault.into_inner()
    }

    /// Gives the module's message if a block failed. What `call` points to must be live.
    unsafe fn run_blocks(&self, call: &Call, first: u64, end: u64) -> Option<String> {
        // SAFETY: `new`'s contract, and the launcher's for what the kernel does.
        let message = unsafe { (self.entry)(call, first, end) };
        if message.is_null() {
            return None;
        }
        // SAFETY: it is a C string that lasts until this thread's next call.
        Some(unsafe { CStr::from_ptr(message) }.to_string_lossy().into())
    }
}
