//! Large results in ordinary memory.

use std::alloc::{self, Layout};
use std::fmt::Display;
use std::num::NonZero;
use std::ops::Range;
use std::thread;

use crate::backend::host::available_memory;
use crate::error::fail;
use crate::{Pod, Result};

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// Below this, asking the system about memory costs more than it can save.
const LARGE: usize = 16 << 20;

/// Refuses what cannot fit. Linux would grant it, and kill the process later.
pub(super) fn check(what: impl Display, bytes: u64) -> Result<()> {
    if bytes < LARGE as u64 {
        return Ok(());
    }
    let free = available_memory();
    if bytes > free {
        let bytes = bytes as f64 / 1e9;
        let free = free as f64 / 1e9;
        fail!(
            OutOfMemory,
            "{what} would take {bytes:.2} GB of memory, but {free:.2} GB are free"
        );
    }
    Ok(())
}

/// Zeros that cost nothing until they are written, and then few page faults.
pub(super) fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    let start = match Layout::array::<T>(len) {
        Ok(layout) if layout.size() == 0 => return Ok(vec![T::zeroed(); len]),
        // SAFETY: the size is not zero.
        Ok(layout) => unsafe { alloc::alloc_zeroed(layout) },
        Err(_) => std::ptr::null_mut(),
    };
    if start.is_null() {
        fail!(
            OutOfMemory,
            "cannot allocate {} bytes",
            len as u128 * size_of::<T>() as u128
        );
    }
    // SAFETY: the global allocator gave this layout, and zeros are valid for a `Pod`.
    let values = unsafe { Vec::from_raw_parts(start.cast(), len, len) };
    ask_for_huge_pages(&values);
    Ok(values)
}

/// Room that takes few page faults to fill.
pub(super) fn with_capacity<T>(len: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(len);
    ask_for_huge_pages(values.spare_capacity_mut());
    values
}

/// Maps the pages on several threads, which a copy from a GPU would do one by one. The values
/// are lost.
pub(super) fn populate<T: Pod>(values: &mut [T]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
    if bytes.len() < 2 * HUGE_PAGE {
        return;
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = bytes.len().div_ceil(threads).next_multiple_of(HUGE_PAGE);
    thread::scope(|scope| {
        for part in bytes.chunks_mut(share) {
            // If a thread cannot start, the copy maps its pages.
            _ = thread::Builder::new().spawn_scoped(scope, || touch_pages(part));
        }
    });
}

fn touch_pages(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().step_by(PAGE) {
        *byte = 0;
    }
}

fn ask_for_huge_pages<T>(values: &[T]) {
    let Range { start, end } = values.as_ptr_range();
    let first = start.addr().next_multiple_of(HUGE_PAGE);
    let pages = first..end.addr() / HUGE_PAGE * HUGE_PAGE;
    if !pages.is_empty() {
        // SAFETY: the advice changes no contents, and a refusal only costs time.
        unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_HUGEPAGE) };
    }
}
