//! Cooperative groups: tiles, blocks, and the barrier for a whole grid.

use hipkiln::{Backend, Device, ErrorKind, Grid, HostOptions};

use crate::streams::busy;
use crate::support::{Outcome, after_slow, cases, kernel, launch, refused};

cases![
    tiles_keep_to_their_own_threads,
    tiles_reduce_scan_and_vote,
    a_grid_synchronises,
    the_largest_grid_that_fits_synchronises,
    a_grid_synchronises_with_cudas_spellings,
    a_grid_that_does_not_fit_cannot_synchronise,
    a_grid_that_synchronises_keeps_the_order_of_its_stream,
    a_grid_that_synchronises_is_captured_or_refused,
    a_group_that_cannot_meet_is_a_fault_on_the_host,
];

fn tiles_keep_to_their_own_threads(device: &Device) -> Outcome {
    for size in [4, 32, 64] {
        if size > device.wave_size() {
            continue;
        }
        let mut out = device.zeros::<[u32; 10]>(192)?;
        let name = format!("groups/tiles_of_{size}");
        launch(device, &name, Grid::new([1], [12, 8, 2]), (&mut out,))?;
        for (found, i) in out.to_vec()?.into_iter().zip(0u32..) {
            let (tile, rank) = (i / size, i % size);
            let moved = match tile % 2 {
                1 if rank >= 1 => i - 1,
                0 if rank + 2 < size => i + 2,
                _ => i,
            };
            let place = [rank, size, tile, 192 / size];
            let shuffled = [tile * size + 3, moved, i ^ (size / 2)];
            let shared = [i ^ (size - 1), 191 - i];
            let expected = [&place[..], &shuffled, &shared, &[i % 2]].concat();
            assert_eq!(found[..], expected, "thread {i}, in tiles of {size}");
        }
    }
    Ok(())
}

fn tiles_reduce_scan_and_vote(device: &Device) -> Outcome {
    let ballot = |values: &[i32], rest: i32| {
        let bits = values
            .iter()
            .rev()
            .map(|value| i32::from(value % 3 == rest));
        bits.fold(0, |all, bit| all << 1 | bit)
    };
    let least = |values: &[i32]| *values.iter().min().unwrap();
    let most = |values: &[i32]| *values.iter().max().unwrap();
    // The second block ends within a tile. Negative values show a thread that is taken for zero.
    for threads in [128, 77] {
        let values: Vec<i32> = (0..threads).map(|i| -1 - i * 37 % 101).collect();
        let input = device.upload(&values)?;
        let mut out = device.zeros::<[i32; 14]>(values.len())?;
        let grid = Grid::new([1], [threads as u32]);
        launch(device, "reductions/reductions", grid, (&input, &mut out))?;
        for (i, found) in out.to_vec()?.into_iter().enumerate() {
            let warp = values.chunks(32).nth(i / 32).unwrap();
            let eight = values.chunks(8).nth(i / 8).unwrap();
            let first = i / 8 * 8;
            let is_same = i32::from(first / 12 == (first + eight.len() - 1) / 12);
            let expected = [
                warp.iter().sum(),
                least(warp),
                most(warp),
                least(eight),
                most(eight),
                warp[..=i % 32].iter().sum(),
                eight[..i % 8].iter().sum(),
                ballot(warp, 0),
                ballot(eight, 0),
                if eight.contains(&-7) { 1 } else { 2 },
                40 + i as i32 % 32 / 8,
                ballot(eight, values[i] % 3),
                is_same * ((1 << eight.len()) - 1),
                is_same + 2,
            ];
            assert_eq!(found, expected, "thread {i} of {threads}");
        }
    }
    Ok(())
}

/// Says whether the device can synchronise a grid, and holds one that cannot to a clear refusal.
fn can_cooperate(device: &Device) -> hipkiln::Result<bool> {
    let is_too_old = device.backend() == Backend::Hip && device.runtime_version() < Some((5, 3));
    assert_eq!(device.properties().has_cooperative_launch, !is_too_old);
    if is_too_old {
        let mut cells = device.zeros::<u32>(1)?;
        let grid = Grid::new([1], [1]);
        let launched = launch(device, "groups/pass_around", grid, (&mut cells, 1u32));
        refused(launched, ErrorKind::Invalid, &["no cooperative launch"]);
    }
    Ok(!is_too_old)
}

/// The blocks have 40 threads.
fn pass_around(device: &Device, blocks: [u32; 2]) -> Outcome {
    const ROUNDS: u32 = 3;
    let count = blocks[0] * blocks[1] * 40;
    let mut expected: Vec<u32> = (0..count).collect();
    for _ in 0..ROUNDS {
        let next = |i| 3 * expected[((i + 41) % count) as usize] + i / 40;
        expected = (0..count).map(next).collect();
    }
    let mut cells = device.zeros::<u32>(count as usize)?;
    let grid = Grid::new(blocks, [8, 5]);
    launch(device, "groups/pass_around", grid, (&mut cells, ROUNDS))?;
    assert!(cells.to_vec()? == expected, "in {blocks:?} blocks");
    Ok(())
}

fn a_grid_synchronises(device: &Device) -> Outcome {
    if can_cooperate(device)? {
        for blocks in [[1, 1], [2, 1], [3, 2]] {
            pass_around(device, blocks)?;
        }
    }
    Ok(())
}

fn most_blocks(device: &Device) -> hipkiln::Result<u32> {
    let each = kernel(device, "groups/pass_around")?.blocks_per_unit(40, 0)?;
    Ok(each * device.properties().compute_units)
}

fn the_largest_grid_that_fits_synchronises(device: &Device) -> Outcome {
    if can_cooperate(device)? {
        pass_around(device, [most_blocks(device)?, 1])?;
    }
    Ok(())
}

fn a_grid_synchronises_with_cudas_spellings(device: &Device) -> Outcome {
    if !can_cooperate(device)? {
        return Ok(());
    }
    let (mut first, mut second) = (device.zeros::<u32>(12)?, device.zeros::<u32>(12)?);
    let with = (&mut first, &mut second);
    launch(
        device,
        "reductions/mirror_blocks",
        Grid::new([4], [3]),
        with,
    )?;
    assert_eq!(second.to_vec()?, [3, 3, 3, 2, 2, 2, 1, 1, 1, 0, 0, 0]);
    Ok(())
}

fn a_grid_that_does_not_fit_cannot_synchronise(device: &Device) -> Outcome {
    if !can_cooperate(device)? {
        return Ok(());
    }
    let most = most_blocks(device)?;
    let mut cells = device.zeros::<u32>((most as usize + 1) * 40)?;
    let grid = Grid::new([most + 1], [40]);
    let kernel = kernel(device, "groups/pass_around")?;
    let launched = unsafe { kernel.launch(grid, (&mut cells, 1u32)) };
    let words = [&format!("holds {most}:"), "launch fewer"];
    refused(launched, ErrorKind::Invalid, &words);

    // With no rounds it never reaches the barrier. The mock's twin would still take a thread each.
    unsafe {
        kernel
            .assume_no_grid_sync()
            .launch(grid, (&mut cells, 0u32))?
    };
    assert!(cells.to_vec()?.into_iter().eq(0..(most + 1) * 40));
    Ok(())
}

/// HIP runs a cooperative launch on a queue of the device's, and not on the stream's own.
fn a_grid_that_synchronises_keeps_the_order_of_its_stream(device: &Device) -> Outcome {
    if !can_cooperate(device)? {
        return Ok(());
    }
    let mirror = kernel(device, "reductions/mirror_blocks")?;
    let (mut first, mut second) = (device.zeros::<u32>(2)?, device.zeros::<u32>(2)?);
    let mut seen = device.zeros::<u32>(3)?;
    let stream = device.new_stream()?;
    let state = busy(device, &stream)?;
    stream.copy(&state, second.slice_mut(..1)?)?;
    stream.copy(second.slice(..1)?, seen.slice_mut(..1)?)?;
    unsafe { mirror.launch_on(&stream, Grid::new([2], [1]), (&mut first, &mut second))? };
    stream.copy(&second, seen.slice_mut(1..)?)?;
    assert_eq!(seen.to_vec()?, [after_slow(1), 1, 0]);
    Ok(())
}

fn a_grid_that_synchronises_is_captured_or_refused(device: &Device) -> Outcome {
    if !can_cooperate(device)? {
        return Ok(());
    }
    let mirror = kernel(device, "reductions/mirror_blocks")?;
    let (mut first, mut second) = (device.zeros::<u32>(3)?, device.zeros::<u32>(3)?);
    let captured = device.capture(|stream| unsafe {
        mirror.launch_on(stream, Grid::new([3], [1]), (&mut first, &mut second))
    });
    if device.runtime_version() >= Some((6, 0)) {
        refused(
            captured.map(drop),
            ErrorKind::Invalid,
            &["outside the capture"],
        );
        return Ok(());
    }
    let (mut graph, ()) = captured?;
    unsafe { graph.launch(&device.stream()?)? };
    assert_eq!(second.to_vec()?, [2, 1, 0]);
    Ok(())
}

/// Each on a device of its own, since a fault stays with the stream.
fn a_group_that_cannot_meet_is_a_fault_on_the_host(device: &Device) -> Outcome {
    if device.backend() != Backend::Host {
        return Ok(());
    }
    let mut options = HostOptions::default();
    options.wave_size = 32;
    options.threads = device.properties().compute_units as usize;
    let fails = |work: &dyn Fn(&Device) -> hipkiln::Result<()>, words: &str| -> Outcome {
        let device = Device::host_with(options)?;
        work(&device)?;
        let error = device.stream()?.synchronize().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        Ok(())
    };
    for block in [0u32, 3, 6] {
        let grid = Grid::new([7], [2]);
        let leave = |device: &Device| launch(device, "groups/leave_early", grid, (block,));
        fails(&leave, "another block has returned")?;
    }
    let too_wide = |device: &Device| {
        let mut out = device.zeros::<[u32; 10]>(64)?;
        launch(
            device,
            "groups/tiles_of_64",
            Grid::new([1], [64]),
            (&mut out,),
        )
    };
    fails(&too_wide, "a tile has 64 threads, but a wave has 32")?;
    let false_promise = |device: &Device| {
        let kernel = kernel(device, "groups/leave_early")?.assume_no_grid_sync();
        unsafe { kernel.launch(Grid::new([2], [2]), (9u32,)) }
    };
    fails(&false_promise, "although `assume_no_grid_sync` was called")
}
