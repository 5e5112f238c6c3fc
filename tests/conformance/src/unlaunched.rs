//! What a capture leaves if its work never runs. These cases need the device to themselves.

use hipkiln::ErrorKind::Invalid;
use hipkiln::{Backend, Device};

use crate::support::{Outcome, cases, refused, vendor_function};

cases![
    captured_zeros_are_zeros_before_any_launch,
    the_zeros_of_a_failed_capture_are_zeros,
    streams_work_after_a_spoilt_capture,
];

/// Leaves the pool with nothing but 256 bytes that are not zero.
fn dirty_the_pool(device: &Device) -> hipkiln::Result<()> {
    device.trim()?;
    device.upload(&[0xdead_u32; 64]).map(drop)
}

fn captured_zeros_are_zeros_before_any_launch(device: &Device) -> Outcome {
    dirty_the_pool(device)?;
    let (_graph, zeros) = device.capture(|stream| {
        // The longer buffer takes the place of the shorter.
        drop(stream.zeros::<u32>(1)?);
        stream.zeros::<u32>(64)
    })?;
    assert_eq!(zeros.to_vec()?, [0; 64]);
    Ok(())
}

fn the_zeros_of_a_failed_capture_are_zeros(device: &Device) -> Outcome {
    dirty_the_pool(device)?;
    let mut escaped = None;
    let captured = device.capture(|stream| {
        escaped = Some(stream.zeros::<u32>(64)?);
        stream.synchronize()
    });
    refused(captured, Invalid, &["being captured"]);
    assert_eq!(escaped.unwrap().to_vec()?, [0; 64]);
    Ok(())
}

fn streams_work_after_a_spoilt_capture(device: &Device) -> Outcome {
    // Elsewhere hipkiln captures the calls itself, and nothing can spoil that.
    if device.backend() == Backend::Host
        || device.backend() == Backend::Hip && device.runtime_version() < Some((6, 0))
    {
        return Ok(());
    }
    type Wait = unsafe extern "C" fn() -> i32;
    let wait: Wait =
        unsafe { vendor_function(device, ["hipDeviceSynchronize", "cuCtxSynchronize"]) };
    let mut buffer = device.zeros::<u32>(2)?;
    assert!(
        device
            .capture(|stream| stream.enqueue((), |_| unsafe { wait() }))
            .is_err()
    );

    let (mut graph, ()) = device.capture(|stream| stream.fill(&mut buffer, 3))?;
    unsafe { graph.launch(&device.new_stream()?)? };
    assert_eq!(buffer.to_vec()?, [3, 3]);
    Ok(())
}
