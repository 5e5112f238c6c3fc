//! AMD GPUs, through `libamdhip64`.

#[cfg(test)]
mod declarations;
mod diagnosis;
mod library;

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::Arc;

pub(crate) use diagnosis::{has_hardware, library_in_use, variables};

use hipkiln_object::AmdTarget;

use super::ffi::{self, Common, Status, functions};
use super::gpu::{Gpu, Vendor};
use super::{Backend, Found, Function, Info, Launch, Raw};
use crate::error::fail;
use crate::{ErrorKind, Result, Target};

functions!(Own {
    properties(properties: &mut Properties, device: c_int) = hipGetDeviceProperties;
    attribute(value: &mut c_int, which: c_int, device: c_int) = hipDeviceGetAttribute;
    forget_error() = hipGetLastError;
    current(device: &mut c_int) = hipGetDevice;
    make_current(device: c_int) = hipSetDevice;
    set_flags(flags: c_uint) = hipSetDeviceFlags;
    copy(to: Raw, from: Raw, bytes: usize, kind: c_int, stream: Raw) = hipMemcpyAsync;
});

// HIP 5.2 lacks this.
functions!(Cooperative {
    launch(
        function: Raw,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Raw, values: *const Raw
    ) = hipModuleLaunchCooperativeKernel;
});

type ErrorName = unsafe extern "C" fn(c_int) -> *const c_char;

const ATTRIBUTE_INTEGRATED: c_int = 16;
const GRID_TOO_LARGE: c_int = 720;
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

struct Hip {
    api: Arc<(Common, Own, ErrorName, Option<Cooperative>)>,
    device: c_int,
    /// Whether HIP has been told to sleep in its waits.
    sleeps: bool,
}

pub(crate) fn devices() -> Result<Found> {
    let (library, is_shared) = library::open()?;
    // SAFETY: this is AMD's library, and it stays open.
    let load = || unsafe {
        let error_name = *library.get(b"hipGetErrorName")?;
        let cooperative = Cooperative::load(library, 0).ok();
        Ok((
            Common::load(library, 0)?,
            Own::load(library, 0)?,
            error_name,
            cooperative,
        ))
    };
    let api = Arc::new(load().map_err(|cause: libloading::Error| {
        ErrorKind::NoRuntime.error(format_args!(
            "libamdhip64 is too old ({cause}): update ROCm"
        ))
    })?);

    let (mut count, mut version) = (0, 0);
    // SAFETY: these calls only write their numbers.
    let started = unsafe {
        let started = api.0.init(0).and_then(|()| api.0.device_count(&mut count));
        started.and_then(|()| api.0.version(&mut version))
    };
    // The codes differ between releases and name no cause, so look for one.
    if started.is_err() || count == 0 {
        return Err(diagnosis::why_no_device());
    }
    let runtime = (version as u32 / 10_000_000, version as u32 / 100_000 % 100);
    let mut found = Found::new();
    for device in 0..count {
        let mut hip = Hip {
            api: api.clone(),
            device,
            sleeps: false,
        };
        // On HIP 7.2 this setting breaks the callbacks of every stream that exists already. So it is
        // only made now, and only if no other library can have made a stream.
        if !is_shared {
            // SAFETY: the call takes a plain number.
            hip.sleeps = hip
                .enter(|| unsafe { api.1.set_flags(SCHEDULE_BLOCKING_SYNC) })
                .is_ok();
        }
        found.push((hip.describe(runtime)?, Box::new(Gpu::new(hip))));
    }
    Ok(found)
}

impl Hip {
    fn describe(&self, runtime: (u32, u32)) -> Result<Info> {
        let mut found: Properties = bytemuck::Zeroable::zeroed();
        let (own, mut integrated) = (&self.api.1, 0);
        // SAFETY: the structure has the size that the call fills, and the other call writes a number.
        let status = unsafe {
            let status = own.properties(&mut found, self.device);
            status.and_then(|()| own.attribute(&mut integrated, ATTRIBUTE_INTEGRATED, self.device))
        };
        status.map_err(|failure| self.error(failure))?;
        let (name, target) = (ffi::text(&found.name), ffi::text(&found.target));
        let unknown = || {
            let (device, variables) = (self.device, variables());
            ErrorKind::NoDevice.error(format_args!(
                "HIP calls GPU {device} `{target}`, no target{variables}"
            ))
        };
        Ok(Info {
            backend: Backend::Hip,
            index: self.device as usize,
            name: if name.is_empty() {
                "AMD GPU".into()
            } else {
                name
            },
            target: Target::Amd(device_target(&target).ok_or_else(unknown)?),
            wave_size: found.wave_size,
            memory_bytes: found.memory_bytes,
            shared_bytes: found.shared_bytes as u32,
            max_block: found.max_block,
            integrated: integrated != 0,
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
    fn common(&self) -> &Common {
        &self.api.0
    }

    #[inline]
    fn enter(&self, calls: impl FnOnce() -> Status) -> Status {
        let (own, mut theirs) = (&self.api.1, 0);
        // SAFETY: these calls take plain numbers.
        unsafe {
            own.current(&mut theirs)?;
            if theirs != self.device {
                own.make_current(self.device)?;
            }
            let status = calls();
            // From HIP 7 on, an error stays the thread's last until it is read, and another library
            // would take it for its own.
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
        unsafe { CStr::from_ptr(self.api.2(code)) }
            .to_string_lossy()
            .into()
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Status {
        // SAFETY: the caller's ranges are valid.
        unsafe { self.api.1.copy(to, from, bytes, COPY_BY_ADDRESS, stream) }
    }

    unsafe fn launch_cooperative(&self, stream: Raw, launch: &Launch) -> Result<()> {
        let cause = "it can synchronise its whole grid, and so needs a cooperative launch";
        let otherwise = "if it never does, call `assume_no_grid_sync`";
        let Some(api) = &self.api.3 else {
            fail!(
                Invalid,
                "{cause}, which this HIP lacks: update ROCm, or, {otherwise}"
            );
        };
        let Launch {
            function, shape, ..
        } = *launch;
        let [x, y, z] = shape.grid;
        let [u, v, w] = shape.block;
        // SAFETY: there is one value of the right size for each argument, copied during the call.
        let status = self.enter(|| unsafe {
            api.launch(
                function.raw,
                x,
                y,
                z,
                u,
                v,
                w,
                shape.shared_bytes,
                stream,
                launch.list(),
            )
        });
        match status {
            Ok(()) => Ok(()),
            Err(failure) if failure.code == GRID_TOO_LARGE => fail!(
                Invalid,
                "{cause}, but the GPU cannot run so many blocks at once: launch fewer, or, \
                 {otherwise}"
            ),
            Err(failure) => Err(self.error(failure).about(cause)),
        }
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
