//! Measures launches, waits and warm-up on the best device. `tools/bench/launch` runs it.

// Each launch passes buffers of the sizes that its kernel uses.
#![allow(clippy::undocumented_unsafe_blocks)]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../src/support.rs"]
mod support;
mod timing;

mod bindings {
    hipkiln::include_bindings!("timed");
}

use std::ffi::{c_char, c_void};
use std::process::Command;
use std::ptr::{from_ref, null_mut};
use std::time::Instant;

use hipkiln::{Backend, Device, Grid, Wait};
use rustix::time::{ClockId, clock_gettime};
use support::{KERNELS, SLOW, code, kernel, one_thread, vendor_function};
use timing::{Result, medians};

type Handle = *mut c_void;

fn main() -> Result<()> {
    let device = Device::best(&KERNELS)?;
    if let Some(mode) = std::env::args().nth(1) {
        println!("{}", first_launch(&device, mode == "warm")?);
        return Ok(());
    }
    println!("{device}");
    if device.backend() != Backend::Host {
        launch_cost(&device)?;
    }
    waits(&device)?;
    let child = |mode| -> Result<f64> {
        let output = Command::new(std::env::current_exe()?).arg(mode).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    let [cold, warm] = medians(7, [&mut || child("cold"), &mut || child("warm")])?;
    let (cold, warm, ratio) = (cold * 1e3, warm * 1e3, warm / cold);
    println!("first launch: {cold:.3} ms cold, {warm:.3} ms after warm-up, ratio {ratio:.5}");
    Ok(())
}

/// From a device that is known but unused, to the end of its first kernel.
fn first_launch(device: &Device, warm: bool) -> Result<f64> {
    if warm {
        KERNELS.warm_up().wait()?;
    }
    let start = Instant::now();
    unsafe { kernel(device, "basic/nothing")?.launch(one_thread(), ())? };
    device.stream()?.synchronize()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The host's time to queue saxpy, through hipkiln and by a bare call of the driver.
fn launch_cost(device: &Device) -> Result<()> {
    // Few enough that the driver's queue never fills, which would time the GPU instead.
    const BATCH: u32 = 200;
    type Load = unsafe extern "C" fn(&mut Handle, *const u8) -> i32;
    type Find = unsafe extern "C" fn(&mut Handle, Handle, *const c_char) -> i32;
    #[rustfmt::skip]
    type Launch = unsafe extern "C" fn(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const c_void, Handle) -> i32;

    let (load, find, launch): (Load, Find, Launch) = unsafe {
        (
            vendor_function(device, ["hipModuleLoadData", "cuModuleLoadData"]),
            vendor_function(device, ["hipModuleGetFunction", "cuModuleGetFunction"]),
            vendor_function(device, ["hipModuleLaunchKernel", "cuLaunchKernel"]),
        )
    };
    let (stream, saxpy) = (device.stream()?, kernel(device, "saxpy/saxpy")?);
    let image = [code(device, "saxpy"), vec![0]].concat();
    let (mut module, mut function) = (null_mut(), null_mut());
    stream.enqueue((), |_| unsafe {
        assert_eq!(load(&mut module, image.as_ptr()), 0);
        assert_eq!(find(&mut function, module, c"saxpy".as_ptr()), 0);
    })?;

    let (a, n, x) = (1.0f32, 256u32, device.upload(&[1.0f32; 256])?);
    let mut y = device.zeros::<f32>(256)?;
    let (x_address, y_address) = (x.as_ptr(), y.as_ptr());
    let [x_value, y_value] = [&x_address, &y_address].map(|address| from_ref(address).cast());
    let values = [from_ref(&a).cast(), x_value, y_value, from_ref(&n).cast()];
    let mut raw = || {
        stream.synchronize()?;
        stream.enqueue((), |stream| {
            per_call(BATCH, || unsafe {
                let status = launch(
                    function,
                    1,
                    1,
                    1,
                    n,
                    1,
                    1,
                    0,
                    stream,
                    values.as_ptr(),
                    null_mut(),
                );
                if status == 0 {
                    Ok(())
                } else {
                    Err("the raw launch failed".into())
                }
            })
        })?
    };
    let mut checked = || {
        stream.synchronize()?;
        per_call(BATCH, || {
            unsafe { saxpy.launch(Grid::elements(n), (a, &x, &mut y, n)) }.map_err(Into::into)
        })
    };
    let (kernels, mut z) = (bindings::saxpy::load(device)?, device.zeros::<f32>(256)?);
    let mut typed = || {
        stream.synchronize()?;
        per_call(BATCH, || {
            unsafe { kernels.saxpy(&stream, Grid::elements(n), a, &x, &mut z, n) }
                .map_err(Into::into)
        })
    };
    let all = medians(501, [&mut raw, &mut checked, &mut typed])?;
    let [raw, checked, typed] = all.map(|seconds| seconds * 1e6);
    let done = [y.to_vec()?[255] / 2.0, z.to_vec()?[255]];
    assert_eq!(done, [(501 * BATCH) as f32; 2], "some launches did not run");
    println!(
        "launch: {raw:.3} µs raw, {checked:.3} µs checked, ratio {:.3}",
        checked / raw
    );
    println!("typed launch: {typed:.3} µs, ratio {:.3}", typed / raw);
    Ok(())
}

fn per_call(calls: u32, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..calls).try_for_each(|_| call())?;
    Ok(start.elapsed().as_secs_f64() / f64::from(calls))
}

/// What each kind of wait costs: in time after an empty kernel, and in CPU during a long one.
fn waits(device: &Device) -> Result<()> {
    let (stream, slow) = (device.stream()?, kernel(device, "basic/slow")?);
    let mut state = device.zeros::<u32>(1)?;
    let cpu = || {
        let now = clock_gettime(ClockId::ThreadCPUTime);
        now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
    };
    for wait in [Wait::Sleep, Wait::Poll] {
        device.set_wait(wait);
        let mut run = |rounds: u32| {
            per_call(1, || {
                unsafe { slow.launch(one_thread(), (&mut state, rounds))? };
                Ok(stream.synchronize()?)
            })
        };
        let [round_trip] = medians(501, [&mut || run(0)])?.map(|seconds| seconds * 1e6);
        let (before, wall) = (cpu(), run(20 * SLOW)?);
        let share = (cpu() - before) / wall * 100.0;
        println!(
            "{wait:?}: {round_trip:.1} µs to launch and wait, {share:.1}% of a core while waiting"
        );
    }
    Ok(())
}
