//! Times a chain of small operations that each allocate their output, beside cudarc's on the same
//! NVIDIA GPU. `tools/bench/launch` runs it.

// Each launch passes buffers of the sizes that its kernel uses.
#![allow(clippy::undocumented_unsafe_blocks)]

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../src/support.rs"]
mod support;
mod timing;

mod kernels {
    hipkiln::include_bindings!("timed");
}

use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg, result, sys};
use hipkiln::{Backend, Buffer, Device, Grid, Stream};

use crate::timing::{Result, medians};

const STEPS: u32 = 1000;
const LEN: u32 = 256;

fn main() -> Result<()> {
    let device = Device::best_of(Backend::Cuda, &kernels::LIBRARY)?;
    let (chain, stream) = (kernels::chain::load(&device)?, device.new_stream()?);
    let start = device.upload(&[0.0f32; LEN as usize])?;
    let queue = |stream: &Stream| {
        let mut x: Option<Buffer<f32>> = None;
        for _ in 0..STEPS {
            let mut y = unsafe { stream.uninit(LEN as usize)? };
            let from = x.as_ref().unwrap_or(&start);
            unsafe { chain.add_one(stream, Grid::elements(LEN), from, &mut y, LEN)? };
            x = Some(y);
        }
        hipkiln::Result::Ok(x.unwrap())
    };
    let (mut graph, end) = device.capture(queue)?;
    let mut eager = || timed(|| Ok(queue(&stream)?.to_vec()?));
    let mut replayed = || {
        timed(|| {
            unsafe { graph.launch(&stream)? };
            Ok(end.to_vec()?)
        })
    };

    // As it comes, cudarc records events for every buffer. candle turns that off, and a pool that
    // keeps its memory spares the first allocation after each wait.
    let (plain, tuned) = (
        CudaContext::new(device.index())?,
        CudaContext::new(device.index())?,
    );
    unsafe {
        tuned.disable_event_tracking();
        let pool = result::device::get_default_mem_pool(tuned.cu_device())?;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        result::mem_pool::set_attribute(
            pool,
            threshold,
            std::ptr::from_mut(&mut { u64::MAX }).cast(),
        )?;
    }
    let (mut plain, mut tuned) = (
        theirs(plain.new_stream()?, &device)?,
        theirs(tuned.new_stream()?, &device)?,
    );
    let all = medians(201, [&mut plain, &mut tuned, &mut eager, &mut replayed])?;
    let [plain, tuned, eager, replayed] = all.map(|seconds| seconds * 1e3);
    println!("a chain of {STEPS} operations, to its result on the host:");
    println!("cudarc: {plain:.3} ms, and {tuned:.3} ms without its event tracking");
    println!(
        "hipkiln: {eager:.3} ms, ratio {:.3} to cudarc's best",
        eager / plain.min(tuned)
    );
    println!(
        "hipkiln's graph: {replayed:.3} ms, {:.2} times as fast again",
        eager / replayed
    );
    Ok(())
}

fn timed(run: impl FnOnce() -> Result<Vec<f32>>) -> Result<f64> {
    let clock = Instant::now();
    let (values, seconds) = (run()?, clock.elapsed().as_secs_f64());
    assert_eq!(
        values, [STEPS as f32; LEN as usize],
        "some operations did not run"
    );
    Ok(seconds)
}

/// The same PTX, through cudarc.
fn theirs(stream: Arc<CudaStream>, device: &Device) -> Result<impl FnMut() -> Result<f64> + use<>> {
    let library = include_bytes!(concat!(env!("OUT_DIR"), "/timed.hipkiln"));
    let code = support::code_in(library, device.code_in(&kernels::LIBRARY)?, "chain");
    let module = stream
        .context()
        .load_module(String::from_utf8(code)?.into())?;
    let (add_one, start) = (
        module.load_function("add_one")?,
        stream.alloc_zeros::<f32>(LEN as usize)?,
    );
    let config = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (LEN, 1, 1),
        shared_mem_bytes: 0,
    };
    Ok(move || {
        timed(|| {
            let mut x = None;
            for _ in 0..STEPS {
                let mut y = unsafe { stream.alloc::<f32>(LEN as usize)? };
                let mut launch = stream.launch_builder(&add_one);
                unsafe {
                    launch
                        .arg(x.as_ref().unwrap_or(&start))
                        .arg(&mut y)
                        .arg(&LEN)
                        .launch(config)?
                };
                x = Some(y);
            }
            Ok(stream.clone_dtoh(&x.unwrap())?)
        })
    })
}
