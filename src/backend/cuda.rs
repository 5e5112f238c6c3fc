//! NVIDIA GPUs, through the driver's own library. No CUDA toolkit is needed.

use std::ffi::{CStr, c_char, c_int};
use std::sync::{Arc, OnceLock};

use super::ffi::{self, Common, Failure, Status, functions};
use super::gpu::{Gpu, Vendor};
use super::{Backend, Found, Function, Info, Raw};
use crate::error::fail;
use crate::{ErrorKind, Result, Target};

functions!(Own {
    device(device: &mut c_int, index: c_int) = cuDeviceGet;
    name(name: *mut u8, len: c_int, device: c_int) = cuDeviceGetName;
    memory(bytes: &mut usize, device: c_int) = cuDeviceTotalMem_v2;
    attribute(value: &mut u32, which: c_int, device: c_int) = cuDeviceGetAttribute;
    context(context: &mut Raw, device: c_int) = cuDevicePrimaryCtxRetain;
    current(context: &mut Raw) = cuCtxGetCurrent;
    make_current(context: Raw) = cuCtxSetCurrent;
    copy(to: Raw, from: Raw, bytes: usize, stream: Raw) = cuMemcpyAsync;
    limit(value: &mut u32, which: c_int, function: Raw) = cuFuncGetAttribute;
    set_limit(function: Raw, which: c_int, value: u32) = cuFuncSetAttribute;
    error_name(code: c_int, name: &mut *const c_char) = cuGetErrorName;
});

const NO_DEVICE: c_int = 100;

const DEVICE_MAX_BLOCK: [c_int; 3] = [2, 3, 4];
const DEVICE_WAVE_SIZE: c_int = 10;
const DEVICE_INTEGRATED: c_int = 18;
const DEVICE_MAJOR: c_int = 75;
const DEVICE_MINOR: c_int = 76;
const DEVICE_SHARED_BYTES: c_int = 97;

const FUNCTION_MAX_BLOCK: c_int = 0;
const FUNCTION_STATIC_SHARED_BYTES: c_int = 1;
const FUNCTION_DYNAMIC_SHARED_BYTES: c_int = 8;

struct Cuda {
    api: Arc<(Common, Own)>,
    device: c_int,
    shared_bytes: u32,
    /// Made at first use, since that is slow and takes device memory.
    context: OnceLock<Raw>,
}

pub(crate) fn devices() -> Result<Found> {
    let missing = |cause| {
        ErrorKind::NoRuntime.error(format_args!(
            "cannot load NVIDIA's driver library ({cause})"
        ))
    };
    let library = ffi::open("libcuda.so.1").map_err(missing)?;
    // SAFETY: this is NVIDIA's library, and it stays open.
    let tables =
        unsafe { Common::load(library, 1).and_then(|all| Ok((all, Own::load(library, 0)?))) };
    let api = Arc::new(tables.map_err(|cause| missing(cause.to_string()))?);
    let cuda = || Cuda {
        api: api.clone(),
        device: 0,
        shared_bytes: 0,
        context: OnceLock::new(),
    };

    let mut count = 0;
    // SAFETY: these calls only write the count.
    match unsafe { api.0.init(0).and_then(|()| api.0.device_count(&mut count)) } {
        Ok(())
        | Err(Failure {
            code: NO_DEVICE, ..
        }) => {}
        Err(failure) => {
            fail!(
                NoDriver,
                "NVIDIA's driver does not start: {}",
                cuda().error(failure)
            )
        }
    }
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        _ if count > 0 => {}
        Ok(value) => fail!(
            NoDevice,
            "CUDA_VISIBLE_DEVICES='{value}' hides every GPU: unset it"
        ),
        Err(_) => fail!(NoDevice, "NVIDIA's driver finds no GPU"),
    }
    let mut found = Found::new();
    for index in 0..count {
        let mut device = cuda();
        let info = device
            .describe(index)
            .map_err(|failure| device.error(failure))?;
        found.push((info, Box::new(Gpu::new(device))));
    }
    Ok(found)
}

impl Cuda {
    fn describe(&mut self, index: c_int) -> std::result::Result<Info, Failure> {
        let (common, own) = &*self.api;
        let (mut name, mut memory, mut version) = ([0; 256], 0, 0);
        // SAFETY: these calls only write what they are given, and the name's length is right.
        unsafe {
            own.device(&mut self.device, index)?;
            own.name(name.as_mut_ptr(), name.len() as c_int, self.device)?;
            own.memory(&mut memory, self.device)?;
            common.version(&mut version)?;
        }
        let get = |which| {
            let mut value = 0;
            // SAFETY: the call only writes the value.
            unsafe { own.attribute(&mut value, which, self.device) }.map(|()| value)
        };
        let [x, y, z] = DEVICE_MAX_BLOCK.map(get);
        self.shared_bytes = get(DEVICE_SHARED_BYTES)?;
        Ok(Info {
            backend: Backend::Cuda,
            index: index as usize,
            name: ffi::text(&name),
            target: Target::Cuda((get(DEVICE_MAJOR)? * 10 + get(DEVICE_MINOR)?) as u16),
            wave_size: get(DEVICE_WAVE_SIZE)?,
            memory_bytes: memory as u64,
            shared_bytes: self.shared_bytes,
            max_block: [x?, y?, z?],
            integrated: get(DEVICE_INTEGRATED)? != 0,
            has_graphs: true,
            runtime: Some((version as u32 / 1000, version as u32 % 1000 / 10)),
        })
    }

    /// The primary context, which PyTorch and cuBLAS use too.
    #[cold]
    fn retain(&self) -> std::result::Result<Raw, Failure> {
        let mut context = Raw::NULL;
        // SAFETY: the call only writes the handle, which is never released.
        unsafe { self.api.1.context(&mut context, self.device)? };
        Ok(*self.context.get_or_init(|| context))
    }
}

impl Vendor for Cuda {
    fn common(&self) -> &Common {
        &self.api.0
    }

    #[inline]
    fn enter(&self, calls: impl FnOnce() -> Status) -> Status {
        let ours = self
            .context
            .get()
            .map_or_else(|| self.retain(), |&context| Ok(context))?;
        let (own, mut theirs) = (&self.api.1, Raw::NULL);
        // SAFETY: our context lives for good, and the caller's was current just now.
        unsafe {
            own.current(&mut theirs)?;
            if theirs == ours {
                return calls();
            }
            own.make_current(ours)?;
            let status = calls();
            if theirs == Raw::NULL {
                status
            } else {
                status.and(own.make_current(theirs))
            }
        }
    }

    fn name_of(&self, code: c_int) -> String {
        let mut name = std::ptr::null();
        // SAFETY: on success the name is a static C string.
        unsafe {
            let known = self.api.1.error_name(code, &mut name);
            known
                .map_or(c"an unknown error", |()| CStr::from_ptr(name))
                .to_string_lossy()
                .into()
        }
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Status {
        // SAFETY: the caller's ranges are valid, and the driver tells their kinds by address.
        unsafe { self.api.1.copy(to, from, bytes, stream) }
    }

    unsafe fn prepare(&self, function: &mut Function) -> Status {
        let (own, raw) = (&self.api.1, function.raw);
        // SAFETY: the function is live, and its context is current.
        unsafe {
            own.limit(&mut function.max_block, FUNCTION_MAX_BLOCK, raw)?;
            own.limit(
                &mut function.shared_bytes,
                FUNCTION_STATIC_SHARED_BYTES,
                raw,
            )?;
            // A kernel gets more than 48 KiB only by asking.
            let dynamic = self.shared_bytes.saturating_sub(function.shared_bytes);
            own.set_limit(raw, FUNCTION_DYNAMIC_SHARED_BYTES, dynamic)
        }
    }
}
