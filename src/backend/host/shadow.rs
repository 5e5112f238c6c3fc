//! The host's buffers while kernels are checked.
//!
//! Each lies far from all other memory, so that a stray access can be traced to the buffer that it
//! was meant for, the same way on every run. Each has a shadow: a byte for each of its own, which
//! says whether that has been written.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Mutex;

use crate::backend::{Raw, checker};
use crate::sync::lock;

/// Address space on each side, which costs no memory. `check/regions.h` relies on this much.
const GAP: usize = 128 << 20;

/// The length of each buffer, by its address. Its shadow follows the gap after it.
static BUFFERS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// `None` if the system refuses. An ordinary allocation then does, with fewer checks.
pub(super) fn allocate(bytes: usize) -> Option<Raw> {
    let bytes = bytes.checked_next_multiple_of(64 << 10)?;
    if bytes >= 1 << 44 {
        return None;
    }
    let total = 2 * (GAP + bytes);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and both ranges lie in it.
    unsafe {
        let mapping = libc::mmap(null_mut(), total, libc::PROT_NONE, flags, -1, 0);
        if mapping == libc::MAP_FAILED {
            return None;
        }
        let open = |at| libc::mprotect(mapping.add(at), bytes, libc::PROT_READ | libc::PROT_WRITE);
        if open(GAP) != 0 || open(total - bytes) != 0 {
            libc::munmap(mapping, total);
            return None;
        }
        lock(&BUFFERS).insert(mapping.addr() + GAP, bytes);
        Some(Raw(mapping.add(GAP)))
    }
}

/// Frees the memory if it came from [`allocate`], and says whether it did. It must be idle.
pub(super) unsafe fn free(memory: Raw) -> bool {
    if !checker::is_on() {
        return false;
    }
    let Some(bytes) = lock(&BUFFERS).remove(&memory.0.addr()) else {
        return false;
    };
    // SAFETY: this is the whole of the mapping that `allocate` made.
    unsafe { libc::munmap(memory.0.sub(GAP), 2 * (GAP + bytes)) };
    true
}

/// The shadow of a range, or null if it has none.
pub(super) fn of(range: Raw, len: usize) -> *mut u8 {
    if !checker::is_on() {
        return null_mut();
    }
    let address = range.0.addr();
    let buffers = lock(&BUFFERS);
    let Some((start, bytes)) = buffers.range(..=address).next_back() else {
        return null_mut();
    };
    if address + len > start + bytes {
        return null_mut();
    }
    range.offset(bytes + GAP).0.cast()
}

/// Says whether a range now holds values. The caller must have the right to write the range.
pub(super) unsafe fn mark(range: Raw, len: usize, is_written: bool) {
    let shadow = of(range, len);
    if !shadow.is_null() {
        // SAFETY: the shadow is as long as the range, and goes with it.
        unsafe { shadow.write_bytes(is_written.into(), len) };
    }
}

/// Follows a copy, so that copying what nobody has written does not make it written.
pub(super) unsafe fn copy(from: Raw, to: Raw, len: usize) {
    let source = of(from, len);
    let destination = of(to, len);
    // SAFETY: each shadow is as long as its range, and goes with it.
    unsafe {
        if source.is_null() || destination.is_null() {
            mark(to, len, true);
        } else {
            std::ptr::copy(source, destination, len);
        }
    }
}
