//! NVIDIA GPUs, through the driver's own library. No CUDA toolkit is needed.

use std::ffi::{CStr, c_char, c_int};
use std::sync::{Arc, OnceLock};

use hipkiln_object::Target;

use super::driver::{DeviceInfo, FoundDevice};
use super::ffi::{
    self, CommonCalls, CooperativeCalls, FIRST_SYMBOL, Failure, SECOND_SYMBOL, Status, functions,
};
use super::gpu::{Gpu, Vendor};
use super::kind::Backend;
use super::launch::Function;
use super::raw::Raw;
use crate::error::{Result, fail};

functions!(CudaCalls {
    device(device: &mut c_int, index: c_int) = cuDeviceGet;
    name(name: *mut u8, len: c_int, device: c_int) = cuDeviceGetName;
    memory(bytes: &mut usize, device: c_int) = cuDeviceTotalMem_v2;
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
const DEVICE_MAJOR: c_int = 75;
const DEVICE_MINOR: c_int = 76;
const DEVICE_CONCURRENT_MANAGED_ACCESS: c_int = 89;
const DEVICE_SHARED_BYTES: c_int = 97;

const FUNCTION_MAX_BLOCK: c_int = 0;
const FUNCTION_STATIC_SHARED_BYTES: c_int = 1;
const FUNCTION_DYNAMIC_SHARED_BYTES: c_int = 8;

/// The functions of `libcuda`.
struct Api {
    common: CommonCalls,
    cooperative: CooperativeCalls,
    own: CudaCalls,
}

struct Cuda {
    api: Arc<Api>,
    device: c_int,
    shared_bytes: u32,
    /// Made at first use, since that is slow and takes device memory.
    context: OnceLock<Raw>,
}

/// Whether the kernel has an NVIDIA GPU, whatever the driver's library makes of it.
pub(crate) fn has_hardware() -> bool {
    std::path::Path::new("/dev/nvidiactl").exists()
}

pub(crate) fn devices() -> Result<Vec<FoundDevice>> {
    let api = match Api::load() {
        Ok(api) => Arc::new(api),
        Err(cause) => fail!(NoRuntime, "cannot load NVIDIA's driver library ({cause})"),
    };
    let count = match api.common.start() {
        Ok(count) => count,
        Err(failure) if failure.code == NO_DEVICE => 0,
        Err(failure) => {
            let error = Cuda::new(&api).error(failure);
            fail!(NoDriver, "NVIDIA's driver does not start: {error}")
        }
    };
    if count <= 0 {
        if let Ok(value) = std::env::var("CUDA_VISIBLE_DEVICES") {
            fail!(
                NoDevice,
                "CUDA_VISIBLE_DEVICES='{value}' hides every GPU: unset it"
            );
        }
        fail!(NoDevice, "NVIDIA's driver finds no GPU");
    }
    let mut found = Vec::new();
    for index in 0..count {
        let mut cuda = Cuda::new(&api);
        let info = cuda.select(index).map_err(|failure| cuda.error(failure))?;
        let driver = Box::new(Gpu::new(cuda));
        found.push(FoundDevice { info, driver });
    }
    Ok(found)
}

impl Api {
    fn load() -> std::result::Result<Api, libloading::Error> {
        let library = ffi::open("libcuda.so.1")?;
        // SAFETY: this is NVIDIA's library, and it stays open.
        unsafe {
            Ok(Api {
                common: CommonCalls::load(library, SECOND_SYMBOL)?,
                cooperative: CooperativeCalls::load(library, SECOND_SYMBOL)?,
                own: CudaCalls::load(library, FIRST_SYMBOL)?,
            })
        }
    }
}

impl Cuda {
    /// It has no device until [`Cuda::select`], but can name errors.
    fn new(api: &Arc<Api>) -> Cuda {
        Cuda {
            api: api.clone(),
            device: 0,
            shared_bytes: 0,
            context: OnceLock::new(),
        }
    }

    /// Takes the device with this number, and describes it.
    fn select(&mut self, index: c_int) -> std::result::Result<DeviceInfo, Failure> {
        let Api { common, own, .. } = &*self.api;
        let mut name = [0; 256];
        let mut memory = 0;
        let mut version = 0;
        // SAFETY: these calls only write what they are given, and the name's length is right.
        unsafe {
            own.device(&mut self.device, index)?;
            own.name(name.as_mut_ptr(), name.len() as c_int, self.device)?;
            own.memory(&mut memory, self.device)?;
            common.version(&mut version)?;
        }
        let get = |which| common.get(which, self.device);
        let mut properties = common.properties(SECOND_SYMBOL, self.device)?;
        // Without this, as on Jetsons and under Windows, the host faults if it touches managed
        // memory while any kernel runs, which no borrow can rule out.
        properties.has_managed_memory = get(DEVICE_CONCURRENT_MANAGED_ACCESS)? != 0;
        let [x, y, z] = DEVICE_MAX_BLOCK.map(get);
        self.shared_bytes = get(DEVICE_SHARED_BYTES)?;
        Ok(DeviceInfo {
            backend: Backend::Cuda,
            index: index as usize,
            name: ffi::text(&name),
            target: Target::Cuda((get(DEVICE_MAJOR)? * 10 + get(DEVICE_MINOR)?) as u16),
            wave_size: get(DEVICE_WAVE_SIZE)?,
            memory_bytes: memory as u64,
            shared_bytes: self.shared_bytes,
            max_block: [x?, y?, z?],
            properties,
            has_graphs: true,
            runtime: Some((version as u32 / 1000, version as u32 % 1000 / 10)),
        })
    }

    /// The primary context, which PyTorch and cuBLAS use too.
    #[cold]
    fn retain(&self) -> std::result::Result<Raw, Failure> {
        let mut context = Raw::NULL;
        // SAFETY: the call only writes the handle, which is never released.
        unsafe { self.api.own.context(&mut context, self.device)? };
        Ok(*self.context.get_or_init(|| context))
    }
}

impl Vendor for Cuda {
    fn common(&self) -> &CommonCalls {
        &self.api.common
    }

    fn cooperative(&self) -> Option<&CooperativeCalls> {
        Some(&self.api.cooperative)
    }

    #[inline]
    fn enter(&self, calls: impl FnOnce() -> Status) -> Status {
        let ours = match self.context.get() {
            Some(&context) => context,
            None => self.retain()?,
        };
        let own = &self.api.own;
        let mut theirs = Raw::NULL;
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
        // SAFETY: the call only writes the pointer.
        if unsafe { self.api.own.error_name(code, &mut name) }.is_err() {
            return "an unknown error".into();
        }
        // SAFETY: on success the name is a static C string.
        unsafe { CStr::from_ptr(name) }.to_string_lossy().into()
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Status {
        // SAFETY: the caller's ranges are valid, and the driver tells their kinds by address.
        unsafe { self.api.own.copy(to, from, bytes, stream) }
    }

    unsafe fn prepare(&self, function: &mut Function) -> Status {
        let own = &self.api.own;
        let raw = function.raw;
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
