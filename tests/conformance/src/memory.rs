//! Buffers, slices, fills and pinned memory.

use std::fmt::Debug;

use hipkiln::{Device, ErrorKind, Grid, Pod};

use crate::support::{Outcome, cases, launch, refused};

cases![
    a_new_buffer_is_zero_even_in_used_memory,
    slices_bound_copies_and_kernels,
    fills_of_any_type_touch_only_their_range,
    pinned_memory_copies_both_ways,
    slices_are_split_and_cast,
    empty_buffers_work,
    wrong_ranges_and_sizes_are_refused,
];

fn a_new_buffer_is_zero_even_in_used_memory(device: &Device) -> Outcome {
    for _ in 0..3 {
        drop(device.upload(&[0xffu8; 5001])?);
        assert_eq!(device.zeros::<u8>(5001)?.to_vec()?, [0; 5001]);
    }
    Ok(())
}

fn slices_bound_copies_and_kernels(device: &Device) -> Outcome {
    let (x, mut y) = (
        device.upload(&[1.0f32, 2.0, 3.0, 4.0])?,
        device.zeros::<f32>(6)?,
    );
    let stream = device.stream()?;
    let arguments = (10.0f32, x.slice(1..)?, y.slice_mut(2..4)?, 2u32);
    launch(device, "saxpy/saxpy", Grid::elements(2), arguments)?;
    stream.copy(x.slice(2..)?.slice(1..=1)?, y.slice_mut(5..)?)?;
    stream.write(&[7.0], y.slice_mut(..1)?)?;
    assert_eq!(y.to_vec()?, [7.0, 0.0, 20.0, 30.0, 0.0, 4.0]);
    let mut middle = [0.0; 2];
    stream.read(y.slice(2..4)?, &mut middle)?;
    assert_eq!(middle, [20.0, 30.0]);
    Ok(())
}

fn fills_of_any_type_touch_only_their_range(device: &Device) -> Outcome {
    fn fill<T: Pod + PartialEq + Debug>(device: &Device, value: T) -> Outcome {
        for range in [0..1, 0..3, 1..2, 1..3, 8..13, 3..150_001, 0..150_007] {
            let mut buffer = device.zeros::<T>(150_010)?;
            device
                .stream()?
                .fill(buffer.slice_mut(range.clone())?, value)?;
            let mut expected = vec![T::zeroed(); buffer.len()];
            expected[range.clone()].fill(value);
            assert!(buffer.to_vec()? == expected, "{value:?} in {range:?}");
        }
        Ok(())
    }
    fill(device, 7u8)?;
    fill(device, 0x0102u16)?;
    fill(device, 1.5f32)?;
    fill(device, [1u8, 2, 3])?;
    fill(device, [9u32; 2])?;
    fill(device, 0.1f64)
}

fn pinned_memory_copies_both_ways(device: &Device) -> Outcome {
    let n = 1 << 20;
    let (mut from, mut to) = (device.pinned::<u32>(n)?, device.pinned::<u32>(n)?);
    let (mut buffer, stream) = (device.zeros::<u32>(n)?, device.new_stream()?);
    from.write()?
        .iter_mut()
        .zip(0..)
        .for_each(|(element, i)| *element = i);
    stream.copy(&from, &mut buffer)?;
    stream.copy(buffer.slice(1..)?, to.slice_mut(..n - 1)?)?;
    assert!(to.read()?.iter().copied().eq((1..n as u32).chain([0])));
    Ok(())
}

fn slices_are_split_and_cast(device: &Device) -> Outcome {
    let (stream, mut bytes) = (device.stream()?, device.zeros::<u8>(13)?);
    let (words, rest) = bytes.split_at_mut(8)?;
    let (from, to) = words.cast::<f32>()?.split_at_mut(1)?;
    stream.write(&[1.5], from)?;
    stream.fill(to, -2.0)?;
    stream.fill(rest, 3)?;
    let mut found = [0; 3];
    stream.read(bytes.slice(..12)?.cast::<u32>()?, &mut found)?;
    assert_eq!(found, [1.5f32.to_bits(), (-2f32).to_bits(), 0x0303_0303]);

    let cast = |range| bytes.slice(range)?.cast::<u32>().map(drop);
    refused(cast(0..13), ErrorKind::Invalid, &["13 bytes", "u32"]);
    refused(cast(1..13), ErrorKind::Invalid, &["u32", "multiple of 4"]);
    refused(
        bytes.split_at_mut(14).map(drop),
        ErrorKind::Invalid,
        &["14", "13 elements"],
    );
    Ok(())
}

fn empty_buffers_work(device: &Device) -> Outcome {
    let (mut buffer, mut pinned) = (device.upload::<f32>(&[])?, device.pinned::<f32>(0)?);
    device.stream()?.fill(&mut buffer, 0.1)?;
    device.stream()?.copy(&buffer, &mut pinned)?;
    assert_eq!((buffer.to_vec()?, pinned.read()?), (vec![], &[][..]));
    Ok(())
}

fn wrong_ranges_and_sizes_are_refused(device: &Device) -> Outcome {
    let (small, mut large) = (device.zeros::<u8>(3)?, device.zeros::<u8>(4)?);
    refused(
        small.slice(2..5).map(drop),
        ErrorKind::Invalid,
        &["2..5", "3 elements"],
    );
    refused(
        device.stream()?.copy(&small, &mut large),
        ErrorKind::Invalid,
        &["3 elements into 4"],
    );
    refused(
        device.zeros::<u8>(1 << 50),
        ErrorKind::OutOfMemory,
        &["1125899906842624 bytes"],
    );
    refused(
        device.zeros::<u64>(usize::MAX),
        ErrorKind::OutOfMemory,
        &["no memory is that large"],
    );
    assert_eq!(device.upload(&[1u8])?.to_vec()?, [1]);
    Ok(())
}
