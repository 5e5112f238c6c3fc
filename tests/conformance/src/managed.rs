//! Memory that kernels and the host both use in place.

use hipkiln::{Backend, Device, ErrorKind, Grid};

use crate::streams::busy;
use crate::support::{Outcome, SLOW, after_slow, cases, kernel, launch, one_thread, refused};

cases![
    managed_memory_is_used_in_place,
    managed_memory_waits_for_its_work,
    managed_memory_is_copied_filled_and_captured,
    managed_memory_is_checked_as_a_buffer_is,
];

/// Says whether the device has managed memory, and holds one that has none to a clear refusal.
fn is_offered(device: &Device) -> bool {
    let is_offered = device.properties().has_managed_memory;
    if !is_offered {
        assert_eq!(device.backend(), Backend::Cuda);
        refused(device.managed::<u8>(1), ErrorKind::Invalid, &["pinned"]);
    }
    is_offered
}

fn managed_memory_is_used_in_place(device: &Device) -> Outcome {
    if !is_offered(device) {
        return Ok(());
    }
    let n = 100_003;
    let (mut x, mut y) = (device.managed::<f32>(n)?, device.managed::<f32>(n)?);
    assert_eq!(y.read()?.as_ptr(), y.slice(..)?.as_ptr());
    for (i, element) in x.write()?.iter_mut().enumerate() {
        *element = i as f32;
    }
    for round in [1.0, 2.0] {
        let arguments = (3.0f32, &x, &mut y, n as u32);
        launch(device, "saxpy/saxpy", Grid::elements(n), arguments)?;
        let expected = (0..n).map(|i| round * 3.0 * i as f32);
        assert!(y.read()?.iter().copied().eq(expected), "round {round}");
    }
    Ok(())
}

fn managed_memory_waits_for_its_work(device: &Device) -> Outcome {
    if !is_offered(device) {
        return Ok(());
    }
    let (stream, slow) = (device.new_stream()?, kernel(device, "basic/slow")?);
    let mut state = device.managed::<u32>(1)?;
    state.write()?[0] = 1;
    unsafe { slow.launch_on(&stream, one_thread(), (&mut state, SLOW))? };
    assert_eq!(state.read()?, [after_slow(1)]);

    let mut copy = device.zeros(1)?;
    let _delay = busy(device, &stream)?;
    stream.copy(&state, &mut copy)?;
    state.write()?[0] = 0;
    assert_eq!(copy.to_vec()?, [after_slow(1)]);

    let _delay = busy(device, &stream)?;
    let end_of_delay = stream.record()?;
    stream.copy(&state, &mut copy)?;
    drop(state);
    assert!(end_of_delay.is_done()?);
    assert_eq!(copy.to_vec()?, [0]);
    Ok(())
}

fn managed_memory_is_copied_filled_and_captured(device: &Device) -> Outcome {
    if !is_offered(device) {
        return Ok(());
    }
    let (stream, buffer) = (device.new_stream()?, device.upload(&[1.0f32, 2.0])?);
    let (mut x, mut y) = (device.managed::<f32>(5)?, device.managed::<f32>(5)?);
    stream.copy(&buffer, x.slice_mut(..2)?)?;
    stream.fill(x.slice_mut(2..4)?, 0.5)?;
    stream.write(&[7.0], x.slice_mut(4..)?)?;
    assert_eq!(x.read()?, [1.0, 2.0, 0.5, 0.5, 7.0]);

    let saxpy = kernel(device, "saxpy/saxpy")?;
    let (mut graph, ()) = device.capture(|stream| unsafe {
        saxpy.launch_on(stream, Grid::elements(5), (2.0f32, &x, &mut y, 5u32))
    })?;
    unsafe { graph.launch(&stream)? };
    x.write()?.fill(10.0);
    drop(x);
    unsafe { graph.launch(&stream)? };
    assert_eq!(y.read()?, [22.0, 24.0, 21.0, 21.0, 34.0]);
    Ok(())
}

fn managed_memory_is_checked_as_a_buffer_is(device: &Device) -> Outcome {
    if !is_offered(device) {
        return Ok(());
    }
    assert!(device.managed::<f32>(0)?.read()?.is_empty());
    let huge = device.managed::<u8>(1 << 50);
    refused(huge, ErrorKind::OutOfMemory, &["1125899906842624 bytes"]);

    if device.backend() != Backend::Host {
        let mut theirs = Device::open(Backend::Host, 0)?.managed::<u32>(1)?;
        let launched = launch(device, "basic/last_block", one_thread(), (&mut theirs,));
        refused(launched, ErrorKind::Invalid, &["is used on"]);
    }
    Ok(())
}
