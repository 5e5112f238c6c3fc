//! The library that `saxpy.py` calls.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{LazyLock, Mutex};

use hipkiln::{Backend, Device, Grid, Kernel, Library, Ptr, PtrMut, Result, Stream};

static KERNELS: Library = hipkiln::include_library!("kernels");

/// A back end, the number of a device, and one of PyTorch's streams on it.
type Place = (Backend, usize, usize);

/// Dropping a stream would wait for its work. PyTorch never destroys its own, so they are kept.
static PLACES: LazyLock<Mutex<HashMap<Place, (Stream, Kernel)>>> = LazyLock::new(Mutex::default);

/// Adds `a * x` to `y`, in the order of `stream`. If it cannot, it calls `fail`.
///
/// # Safety
///
/// `backend` is a C string. `x` and `y` are separate, and have `n` elements on that device until
/// the stream has done the work. The stream is never destroyed, and is not being captured.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn saxpy(
    backend: *const c_char,
    index: usize,
    stream: usize,
    a: f32,
    x: *const f32,
    y: *mut f32,
    n: u32,
    fail: extern "C" fn(message: *const u8, len: usize),
) {
    let launch = || -> Result<()> {
        // SAFETY: the caller passes a C string.
        let backend = unsafe { CStr::from_ptr(backend) }
            .to_string_lossy()
            .parse()?;
        let mut places = PLACES.lock().unwrap();
        let (stream, kernel) = match places.entry((backend, index, stream)) {
            Entry::Occupied(known) => known.into_mut(),
            // SAFETY: the caller vouches for the stream.
            Entry::Vacant(new) => new.insert(unsafe { open((backend, index, stream))? }),
        };
        // PyTorch orders the uses of its memory by its streams, so hipkiln need not.
        let arguments = (a, Ptr::untracked(x), PtrMut::untracked(y), n);
        // SAFETY: the kernel reads x and updates y, which both have n elements.
        unsafe { kernel.launch_on(stream, Grid::elements(n), arguments)? };
        // On the CPU, PyTorch has no streams, and takes a call to be done when it returns.
        if backend == Backend::Host {
            stream.synchronize()?;
        }
        Ok(())
    };
    if let Err(error) = launch() {
        let message = error.to_string();
        fail(message.as_ptr(), message.len());
    }
}

/// The stream must be as [`saxpy`] demands.
unsafe fn open((backend, index, raw): Place) -> Result<(Stream, Kernel)> {
    let device = Device::open(backend, index)?;
    let stream = match backend {
        Backend::Host => device.stream()?,
        // SAFETY: it is a stream of this device, and lives for good.
        _ => unsafe { device.import_stream(raw as *mut c_void)? },
    };
    Ok((stream, device.load(&KERNELS, "saxpy")?.kernel("saxpy")?))
}
