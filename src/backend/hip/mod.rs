//! AMD GPUs, through `libamdhip64`.

#[cfg(test)]
mod declarations;
mod diagnosis;
mod library;

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::Arc;

use hipkiln_object::{AmdTarget, Target};
use libloading::Library;

pub(crate) use self::diagnosis::{has_hardware, library_in_use, variables};
use super::driver::{DeviceInfo, FoundDevice};
use super::ffi::{self, CommonCalls, CooperativeCalls, FIRST_SYMBOL, Failure, Status, functions};
use super::gpu::{Gpu, Vendor};
use super::kind::Backend;
use super::launch::Function;
use super::raw::Raw;
use crate::error::{Result, fail};

functions!(HipCalls {
    properties(properties: &mut Properties, device: c_int) = hipGetDeviceProperties;
    forget_error() = hipGetLastError;
    current(device: &mut c_int) = hipGetDevice;
    make_current(device: c_int) = hipSetDevice;
    set_flags(flags: c_uint) = hipSetDeviceFlags;
    copy(to: Raw, from: Raw, bytes: usize, kind: c_int, stream: Raw) = hipMemcpyAsync;
});

type ErrorName = unsafe extern "C" fn(c_int) -> *const c_char;

const COPY_BY_ADDRESS: c_int = 4;
const SCHEDULE_BLOCKING_SYNC: c_uint = 4;

/// What the unsuffixed `hipGetDeviceProperties` fills, in every release.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Properties {
    name: [u8; 256],
    memory_bytes: u64,
    shared_bytes: u64,
    _registers: u32,
    wave_size: u32,
    _max_threads: u32,
    max_block: [u32; 3],
    _between: [u8; 100],
    target: [u8; 256],
    /// It has a field `integrated`, which this call leaves as it was.
    _rest: [u8; 140],
}

/// The functions of `libamdhip64`.
struct Api {
    common: CommonCalls,
    own: HipCalls,
    error_name: ErrorName,
    cooperative: Option<CooperativeCalls>,
}

struct Hip {
    api: Arc<Api>,
    device: c_int,
    /// Whether HIP has been told to sleep in its waits.
    sleeps: bool,
}

pub(crate) fn devices() -> Result<Vec<FoundDevice>> {
    let opened = library::open()?;
    // SAFETY: this is AMD's library.
    let api = match unsafe { Api::load(opened.library) } {
        Ok(api) => Arc::new(api),
        Err(cause) => fail!(NoRuntime, "libamdhip64 is too old ({cause}): update ROCm"),
    };
    // The codes differ between releases and name no cause, so look for one.
    let Ok(count @ 1..) = api.common.start() else {
        return Err(diagnosis::why_no_device());
    };
    let runtime = api.version().map_err(|_| diagnosis::why_no_device())?;
    let mut found = Vec::new();
    for device in 0..count {
        let mut hip = Hip {
            api: api.clone(),
            device,
            sleeps: false,
        };
        // On HIP 7.2 this setting breaks the callbacks of every stream that exists already. So it
        // is only made now, and only if no other library can have made a stream.
        if !opened.is_shared {
            // SAFETY: the call takes a plain number.
            let status = hip.enter(|| unsafe { api.own.set_flags(SCHEDULE_BLOCKING_SYNC) });
            hip.sleeps = status.is_ok();
        }
        let info = hip.describe(runtime)?;
        let driver = Box::new(Gpu::new(hip));
        found.push(FoundDevice { info, driver });
    }
    Ok(found)
}

impl Api {
    /// The library must be AMD's.
    unsafe fn load(library: &'static Library) -> std::result::Result<Api, libloading::Error> {
        // SAFETY: it defines these functions with these types, and it stays open.
        unsafe {
            Ok(Api {
                error_name: *library.get(b"hipGetErrorName")?,
                cooperative: CooperativeCalls::load(library, FIRST_SYMBOL).ok(),
                common: CommonCalls::load(library, FIRST_SYMBOL)?,
                own: HipCalls::load(library, FIRST_SYMBOL)?,
            })
        }
    }

    /// HIP's major and minor version.
    fn version(&self) -> std::result::Result<(u32, u32), Failure> {
        let mut version = 0;
        // SAFETY: the call only writes the number.
        unsafe { self.common.version(&mut version)? };
        let version = version as u32;
        Ok((version / 10_000_000, version / 100_000 % 100))
    }
}

impl Hip {
    fn describe(&self, runtime: (u32, u32)) -> Result<DeviceInfo> {
        let own = &self.api.own;
        let device = self.device;
        let mut properties: Properties = bytemuck::Zeroable::zeroed();
        // SAFETY: the structure has the size that the call fills.
        let status = unsafe { own.properties(&mut properties, device) };
        status.map_err(|failure| self.error(failure))?;
        let hardware = self.api.common.properties(FIRST_SYMBOL, device);
        let mut hardware = hardware.map_err(|failure| self.error(failure))?;
        hardware.has_cooperative_launch &= self.api.cooperative.is_some();

        let id = ffi::text(&properties.target);
        let Some(target) = device_target(&id) else {
            let variables = variables();
            fail!(
                NoDevice,
                "HIP calls GPU {device} `{id}`, no target{variables}"
            );
        };
        let mut name = ffi::text(&properties.name);
        if name.is_empty() {
            name = "AMD GPU".into();
        }
        Ok(DeviceInfo {
            backend: Backend::Hip,
            index: device as usize,
            name,
            target: Target::Amd(target),
            wave_size: properties.wave_size,
            memory_bytes: properties.memory_bytes,
            shared_bytes: properties.shared_bytes as u32,
            max_block: properties.max_block,
            properties: hardware,
            has_graphs: runtime >= (6, 0),
            runtime: Some(runtime),
        })
    }
}

/// Reads HIP's name for a GPU. No code that we can read depends on a feature that we do not know,
/// so such a feature is left out rather than making the GPU unusable.
fn device_target(id: &str) -> Option<AmdTarget> {
    let mut parts = id.split(':');
    let mut target: AmdTarget = parts.next()?.parse().ok()?;
    for feature in parts {
        target = format!("{target}:{feature}").parse().unwrap_or(target);
    }
    Some(target)
}

impl Vendor for Hip {
    fn common(&self) -> &CommonCalls {
        &self.api.common
    }

    fn cooperative(&self) -> Option<&CooperativeCalls> {
        self.api.cooperative.as_ref()
    }

    #[inline]
    fn enter(&self, calls: impl FnOnce() -> Status) -> Status {
        let own = &self.api.own;
        let mut theirs = 0;
        // SAFETY: these calls take plain numbers.
        unsafe {
            own.current(&mut theirs)?;
            if theirs != self.device {
                own.make_current(self.device)?;
            }
            let status = calls();
            // From HIP 7 on, an error stays the thread's last until it is read, and another
            // library would take it for its own.
            if status.is_err_and(|failure| failure.code != ffi::NOT_READY) {
                _ = own.forget_error();
            }
            if theirs == self.device {
                status
            } else {
                status.and(own.make_current(theirs))
            }
        }
    }

    fn sleeps_in_waits(&self) -> bool {
        self.sleeps
    }

    fn name_of(&self, code: c_int) -> String {
        // SAFETY: the function returns a static C string for any code.
        let name = unsafe { CStr::from_ptr((self.api.error_name)(code)) };
        name.to_string_lossy().into()
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Status {
        // SAFETY: the caller's ranges are valid.
        unsafe { self.api.own.copy(to, from, bytes, COPY_BY_ADDRESS, stream) }
    }

    unsafe fn prepare(&self, _: &mut Function) -> Status {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_that_is_unknown_here_does_not_hide_the_gpu() {
        for (reported, read) in [
            ("gfx90a:sramecc+:turbo+:xnack-", "gfx90a:sramecc+:xnack-"),
            ("gfx1250:sramecc+:xnack-", "gfx1250:sramecc+"),
        ] {
            assert_eq!(device_target(reported).unwrap().to_string(), read);
        }
        assert_eq!(device_target("gfx000"), None);
    }
}
