//! Queued work keeps its order and its memory. `slow` holds a stream up, so a lost wait shows.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use hipkiln::{Buffer, Device, ErrorKind, Stream, Wait};

use crate::kernels::{saxpy_stops_at_the_last_element, shared_memory_sums_a_block};
use crate::support::{
    Outcome, SLOW, after_slow, cases, kernel, one_thread, refused, vendor_function,
};

cases![
    a_read_on_another_stream_follows_the_write,
    a_write_on_another_stream_follows_the_read,
    a_write_follows_the_reads_of_every_thread,
    the_halves_of_a_buffer_are_written_from_two_threads,
    pinned_memory_waits_for_its_copies,
    dropped_memory_outlives_its_work,
    events_order_and_time_streams,
    polling_waits_as_long_as_sleeping,
    raw_streams_and_pointers_go_out_and_in,
];

/// Queues `slow` on a buffer that holds 1.
pub fn busy(device: &Device, stream: &Stream) -> hipkiln::Result<Buffer<u32>> {
    let mut state = device.upload(&[1u32])?;
    unsafe { kernel(device, "basic/slow")?.launch_on(stream, one_thread(), (&mut state, SLOW))? };
    Ok(state)
}

fn a_read_on_another_stream_follows_the_write(device: &Device) -> Outcome {
    let (first, second, mut copy) = (device.new_stream()?, device.new_stream()?, device.zeros(1)?);
    let state = busy(device, &first)?;
    second.copy(&state, &mut copy)?;
    assert_eq!(copy.to_vec()?, [after_slow(1)]);
    Ok(())
}

fn a_write_on_another_stream_follows_the_read(device: &Device) -> Outcome {
    let (first, second) = (device.new_stream()?, device.new_stream()?);
    let (mut source, mut copy) = (device.upload(&[5u32])?, device.zeros(1)?);
    let _delay = busy(device, &first)?;
    first.copy(&source, &mut copy)?;
    second.fill(&mut source, 6)?;
    assert_eq!((source.to_vec()?, copy.to_vec()?), (vec![6], vec![5]));
    Ok(())
}

fn a_write_follows_the_reads_of_every_thread(device: &Device) -> Outcome {
    let mut source = device.upload(&[5u32])?;
    let read = || -> hipkiln::Result<_> {
        let (stream, mut copy) = (device.new_stream()?, device.zeros(50)?);
        let delay = busy(device, &stream)?;
        (0..50).try_for_each(|at| stream.copy(&source, copy.slice_mut(at..at + 1)?))?;
        Ok((copy, delay, stream))
    };
    let readers = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(read))
            .map(|thread| thread.join().unwrap())
    });
    device.new_stream()?.fill(&mut source, 6)?;
    for reader in readers {
        assert_eq!(reader?.0.to_vec()?, [5; 50]);
    }
    Ok(())
}

fn the_halves_of_a_buffer_are_written_from_two_threads(device: &Device) -> Outcome {
    let (first, second) = (device.new_stream()?, device.new_stream()?);
    let (mut whole, state) = (device.zeros::<u32>(2)?, busy(device, &first)?);
    let (left, right) = whole.split_at_mut(1)?;
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| first.copy(&state, left));
        second.fill(right, 7).and(slow.join().unwrap())
    })?;
    let mut found = [0; 2];
    second.read(&whole, &mut found)?;
    assert_eq!(found, [after_slow(1), 7]);
    Ok(())
}

fn pinned_memory_waits_for_its_copies(device: &Device) -> Outcome {
    let (stream, mut pinned, mut copy) =
        (device.new_stream()?, device.pinned(1)?, device.zeros(1)?);
    let state = busy(device, &stream)?;
    stream.copy(&state, &mut pinned)?;
    assert_eq!(pinned.read()?, [after_slow(1)]);

    let _delay = busy(device, &stream)?;
    stream.copy(&pinned, &mut copy)?;
    pinned.write()?[0] = 0;
    assert_eq!(copy.to_vec()?, [after_slow(1)]);
    Ok(())
}

fn dropped_memory_outlives_its_work(device: &Device) -> Outcome {
    let (stream, mut pinned, mut copy) =
        (device.new_stream()?, device.pinned(1)?, device.zeros(2)?);
    let source = device.upload(&[5u32])?;
    pinned.write()?[0] = 6;
    let _delay = busy(device, &stream)?;
    let end_of_delay = stream.record()?;
    stream.copy(&source, copy.slice_mut(..1)?)?;
    stream.copy(&pinned, copy.slice_mut(1..)?)?;
    drop(source);
    let _in_its_place = device.upload(&[7u32])?;
    drop(pinned);
    assert!(end_of_delay.is_done()?);
    assert_eq!(copy.to_vec()?, [5, 6]);
    Ok(())
}

fn events_order_and_time_streams(device: &Device) -> Outcome {
    let (first, second, clock) = (device.new_stream()?, device.new_stream()?, Instant::now());
    let start = first.record()?;
    let _delay = busy(device, &first)?;
    let end = first.record()?;
    second.wait_for(&end)?;
    second.synchronize()?;
    assert!(end.is_done()?);
    // No processor does a round of `slow` in a tenth of a nanosecond.
    let (least, taken) = (
        Duration::from_nanos(u64::from(SLOW) / 10),
        end.since(&start)?,
    );
    assert!(least < taken && taken < clock.elapsed() * 2, "{taken:?}");
    assert_eq!(start.since(&end)?, Duration::ZERO);
    Ok(())
}

fn polling_waits_as_long_as_sleeping(device: &Device) -> Outcome {
    let (stream, mut pinned) = (device.new_stream()?, device.pinned(1)?);
    device.set_wait(Wait::Poll);
    let state = busy(device, &stream)?;
    stream.copy(&state, &mut pinned)?;
    let found = pinned.read()?[0];
    device.set_wait(Wait::Sleep);
    assert_eq!(found, after_slow(1));
    Ok(())
}

fn raw_streams_and_pointers_go_out_and_in(device: &Device) -> Outcome {
    let (owner, buffer) = (device.new_stream()?, device.upload(&[1u32, 2, 3, 4])?);
    let mut tail = unsafe { device.import_buffer(buffer.as_ptr().add(2), 2) };
    assert_eq!(tail.to_vec()?, [3, 4]);
    let Some(raw) = owner.as_raw() else {
        refused(
            owner.enqueue((&mut tail,), |_| ()),
            ErrorKind::Invalid,
            &["no raw streams"],
        );
        return Ok(());
    };
    // The driver's own fill stands for a call of rocBLAS.
    type Fill = unsafe extern "C" fn(*mut u32, u32, usize, *mut c_void) -> i32;
    let fill: Fill = unsafe { vendor_function(device, ["hipMemsetD32Async", "cuMemsetD32Async"]) };
    let (stream, address) = (unsafe { device.import_stream(raw)? }, tail.as_ptr());
    let _delay = busy(device, &owner)?;
    assert_eq!(
        stream.enqueue((&mut tail,), |raw| unsafe { fill(address, 9, 2, raw) })?,
        0
    );
    assert_eq!(tail.to_vec()?, [9, 9]);
    assert_eq!(buffer.to_vec()?, [1, 2, 9, 9]);

    // What was queued before a panic is still waited for.
    let _delay = busy(device, &owner)?;
    let fill_and_panic = |raw| resume_unwind(Box::new(unsafe { fill(address, 7, 2, raw) }));
    let enqueue = || stream.enqueue::<()>((&mut tail,), fill_and_panic);
    assert!(catch_unwind(AssertUnwindSafe(enqueue)).is_err());
    assert_eq!(tail.to_vec()?, [7, 7]);
    Ok(())
}

/// Every thread uses every device in turn, each starting with another.
pub fn several_devices(devices: &[Device]) -> Outcome {
    std::thread::scope(|scope| {
        let work = |first| {
            devices
                .iter()
                .cycle()
                .skip(first)
                .take(2 * devices.len())
                .try_for_each(|device| {
                    saxpy_stops_at_the_last_element(device)?;
                    shared_memory_sums_a_block(device)
                })
        };
        let threads: Vec<_> = (0..4)
            .map(|first| scope.spawn(move || work(first)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    let (first, second) = (devices[0].new_stream()?, devices[1].new_stream()?);
    let _delay = busy(&devices[0], &first)?;
    let event = first.record()?;
    second.wait_for(&event)?;
    second.synchronize()?;
    assert!(event.is_done()?);

    // A copy between two devices may be queued on either, and follows the work of both.
    for stream in [&first, &second] {
        let (state, mut copy) = (busy(&devices[0], &first)?, second.zeros(1)?);
        stream.copy(&state, &mut copy)?;
        assert_eq!(copy.to_vec()?, [after_slow(1)]);
    }
    Ok(())
}
