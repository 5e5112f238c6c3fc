//! Capturing work, and launching it again.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hipkiln::ErrorKind::Invalid;
use hipkiln::{Backend, Device, Error, Grid};

use crate::streams::busy;
use crate::support::{Outcome, after_slow, cases, code, kernel, refused, vendor_function};

cases![
    a_graph_runs_only_when_launched_and_keeps_what_it_uses,
    a_capture_reuses_its_own_temporaries_only,
    a_graph_is_ordered_with_other_streams,
    another_librarys_calls_are_captured_or_refused,
    what_cannot_be_captured_is_refused,
];

fn a_graph_runs_only_when_launched_and_keeps_what_it_uses(device: &Device) -> Outcome {
    let saxpy = unsafe { device.load_bytes(&code(device, "saxpy"))? }.kernel("saxpy")?;
    let (x, mut input) = (
        device.upload(&[1.0f32, 2.0, 3.0])?,
        device.pinned::<f32>(3)?,
    );
    let (mut sum, mut output) = (device.zeros::<f32>(3)?, device.pinned::<f32>(3)?);
    let (mut graph, ()) = device.capture(|stream| {
        let mut y = stream.zeros::<f32>(3)?;
        stream.copy(input.slice(..1)?, y.slice_mut(..1)?)?;
        stream.fill(y.slice_mut(1..2)?, 0.5)?;
        unsafe {
            saxpy.launch_on(stream, Grid::elements(3), (10.0f32, &x, &mut y, 3u32))?;
            saxpy.launch_on(stream, Grid::elements(3), (1.0f32, &y, &mut sum, 3u32))?;
        }
        stream.copy(&sum, &mut output)
    })?;
    drop((x, saxpy));
    let _in_its_place = device.upload(&[9.0f32; 3])?;
    assert_eq!(sum.to_vec()?, [0.0; 3]);

    let stream = device.new_stream()?;
    for (first, expected) in [(100.0, [110.0, 20.5, 30.0]), (200.0, [320.0, 41.0, 60.0])] {
        input.write()?[0] = first;
        unsafe { graph.launch(&stream)? };
        assert_eq!(output.read()?, expected);
    }
    unsafe { graph.launch(&stream)? };
    drop(graph);
    assert_eq!(sum.to_vec()?, [530.0, 61.5, 90.0]);
    Ok(())
}

fn a_capture_reuses_its_own_temporaries_only(device: &Device) -> Outcome {
    let (saxpy, one) = (kernel(device, "saxpy/saxpy")?, device.upload(&[1.0f32])?);
    let (half, mut addresses) = (device.upload(&[0.5f32])?, Vec::new());
    let (mut graph, result) = device.capture(|stream| {
        let mut x = stream.zeros::<f32>(1)?;
        for constant in [one, half] {
            unsafe {
                saxpy.launch_on(stream, Grid::elements(1), (1.0f32, &constant, &mut x, 1u32))?
            };
        }
        for _ in 0..10 {
            let mut y = stream.zeros::<f32>(1)?;
            unsafe { saxpy.launch_on(stream, Grid::elements(1), (2.0f32, &x, &mut y, 1u32))? };
            addresses.push(y.as_ptr());
            x = y;
        }
        Ok::<_, Error>(x)
    })?;
    addresses.sort();
    addresses.dedup();
    assert_eq!(addresses.len(), 2);
    for _ in 0..2 {
        unsafe { graph.launch(&device.stream()?)? };
        assert_eq!(result.to_vec()?, [1536.0]);
    }
    Ok(())
}

fn a_graph_is_ordered_with_other_streams(device: &Device) -> Outcome {
    let (first, second) = (device.new_stream()?, device.new_stream()?);
    let (mut state, mut copy) = (device.zeros::<u32>(1)?, device.zeros::<u32>(1)?);
    let (mut graph, ()) = device.capture(|stream| stream.copy(&state, &mut copy))?;
    first.copy(&busy(device, &first)?, &mut state)?;
    unsafe { graph.launch(&second)? };
    first.fill(&mut state, 0)?;
    assert_eq!(
        (copy.to_vec()?, state.to_vec()?),
        (vec![after_slow(1)], vec![0])
    );
    Ok(())
}

fn another_librarys_calls_are_captured_or_refused(device: &Device) -> Outcome {
    let mut words = device.zeros::<u32>(2)?;
    if device.backend() == Backend::Host
        || device.backend() == Backend::Hip && device.runtime_version() < Some((6, 0))
    {
        let captured = device.capture(|stream| stream.enqueue((&mut words,), |_| ()));
        refused(
            captured,
            Invalid,
            &["cannot capture another library's calls"],
        );
        return Ok(());
    }
    type Fill = unsafe extern "C" fn(*mut u32, u32, usize, *mut c_void) -> i32;
    let address = words.as_ptr();
    let fill: Fill = unsafe { vendor_function(device, ["hipMemsetD32Async", "cuMemsetD32Async"]) };
    let (mut graph, status) = device.capture(|stream| {
        stream.enqueue((&mut words,), |raw| unsafe { fill(address, 9, 2, raw) })
    })?;
    assert_eq!((status, words.to_vec()?), (0, vec![0, 0]));
    unsafe { graph.launch(&device.stream()?)? };
    assert_eq!(words.to_vec()?, [9, 9]);
    Ok(())
}

fn what_cannot_be_captured_is_refused(device: &Device) -> Outcome {
    let (main, mut buffer) = (device.stream()?, device.upload(&[1u32, 2])?);
    let (mut empty, ()) = device.capture(|_| Ok::<_, Error>(()))?;
    unsafe { empty.launch(&main)? };
    let (event, words) = (main.record()?, ["being captured", "outside the capture"]);
    let (mut graph, ()) = device.capture(|stream| {
        refused(stream.synchronize(), Invalid, &words);
        refused(stream.record(), Invalid, &words);
        refused(stream.wait_for(&event), Invalid, &words);
        refused(stream.write(&[3, 4], &mut buffer), Invalid, &words);
        refused(stream.read(&buffer, &mut [0, 0]), Invalid, &words);
        refused(unsafe { empty.launch(stream) }, Invalid, &["in a capture"]);
        stream.fill(&mut unsafe { device.import_buffer(buffer.as_ptr(), 2) }, 0)
    })?;
    refused(
        unsafe { graph.launch(&main) },
        Invalid,
        &["imported buffer that has been dropped"],
    );

    let fill_and_panic = |stream: &hipkiln::Stream| -> hipkiln::Result<()> {
        resume_unwind(Box::new(stream.fill(&mut buffer, 0)))
    };
    assert!(catch_unwind(AssertUnwindSafe(|| device.capture(fill_and_panic))).is_err());
    assert_eq!(buffer.to_vec()?, [1, 2]);
    Ok(())
}
