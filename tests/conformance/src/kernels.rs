//! Kernels compute what their source says.

use bytemuck::{Pod, Zeroable};
use hipkiln::{Device, Grid};

use crate::support::{Outcome, cases, launch, one_thread};

cases![
    saxpy_stops_at_the_last_element,
    threads_know_their_place_in_three_axes,
    a_grid_may_have_millions_of_blocks,
    arguments_of_every_alignment_arrive,
    atomics_lose_no_update,
    bit_operations_match_rusts,
    wide_loads_unpack_and_mixed_signs_compare_as_on_an_amd_gpu,
    shared_memory_sums_a_block,
    dynamic_shared_memory_reaches_the_devices_limit,
    barriers_count_votes,
];

pub fn saxpy_stops_at_the_last_element(device: &Device) -> Outcome {
    let xs: Vec<f32> = (0..100_100).map(|i| i as f32).collect();
    let x = device.upload(&xs)?;
    for n in [0u32, 1, 255, 257, 100_003] {
        let mut y = device.upload(&vec![1.0f32; xs.len()])?;
        launch(
            device,
            "saxpy/saxpy",
            Grid::elements(n),
            (2.0f32, &x, &mut y, n),
        )?;
        let expected = xs
            .iter()
            .map(|&x| if x < n as f32 { 2.0 * x + 1.0 } else { 1.0 });
        assert!(y.to_vec()?.into_iter().eq(expected), "n = {n}");
    }
    Ok(())
}

fn threads_know_their_place_in_three_axes(device: &Device) -> Outcome {
    let sides = [5, 3, 2, 7, 11, 3];
    let mut out = device.zeros::<[u32; 6]>(sides.iter().product::<u32>() as usize)?;
    launch(
        device,
        "basic/coordinates",
        Grid::new([7, 11, 3], [5, 3, 2]),
        (&mut out,),
    )?;
    for (found, mut rest) in out.to_vec()?.into_iter().zip(0..) {
        let digits = sides.map(|side| (rest % side, rest /= side).0);
        assert_eq!(found, digits);
    }
    Ok(())
}

fn a_grid_may_have_millions_of_blocks(device: &Device) -> Outcome {
    let mut out = device.zeros::<u32>(1)?;
    for blocks in [1 << 20, (1 << 20) + 1, 3_000_000] {
        launch(
            device,
            "basic/last_block",
            Grid::new([blocks], [1]),
            (&mut out,),
        )?;
        assert_eq!(out.to_vec()?, [blocks - 1]);
    }
    Ok(())
}

fn arguments_of_every_alignment_arrive(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(16))]
    struct Float4([f32; 4]);

    let mut out = device.zeros::<f64>(6)?;
    let vector = Float4([1.5, 0.0, 0.0, 4.0]);
    launch(
        device,
        "basic/mixed",
        one_thread(),
        (200u8, 0.1, [1i16, 2, -3], vector, -7, &mut out),
    )?;
    assert_eq!(out.to_vec()?, [200.0, 0.1, -3.0, 4.0, 8.0, -7.0]);
    Ok(())
}

fn atomics_lose_no_update(device: &Device) -> Outcome {
    let n = 1001 * 99;
    let mut counts = device.upload(&[0, n, 0, !0, 0, !0, 0, 0, 0, 0u32])?;
    let (mut wide, mut real) = (device.zeros::<u64>(1)?, device.zeros::<f32>(1)?);
    launch(
        device,
        "basic/atomics",
        Grid::new([1001], [99]),
        (&mut counts, &mut wide, &mut real),
    )?;
    let (xor, low) = ((0..n).fold(0, |all, i| all ^ i), (1 << 20) - 1);
    assert_eq!(counts.to_vec()?, [n, 0, n - 1, 5, low, !low, xor, 9, 1, 1]);
    assert_eq!(
        (wide.to_vec()?[0], real.to_vec()?[0]),
        (u64::from(n) << 32, n as f32 / 2.0)
    );
    Ok(())
}

fn wide_loads_unpack_and_mixed_signs_compare_as_on_an_amd_gpu(device: &Device) -> Outcome {
    let words = device.upload(&Vec::from_iter(0..8u32))?;
    let mut out = device.zeros::<i32>(4)?;
    launch(
        device,
        "basic/idioms",
        one_thread(),
        (&words, -4i32, &mut out),
    )?;
    assert_eq!(out.to_vec()?, [22, -4, 1, 1]);
    Ok(())
}

fn bit_operations_match_rusts(device: &Device) -> Outcome {
    let mut out = device.zeros::<u32>(10)?;
    for x in [0u32, 1, 0x00f0_0a00, 0x8000_0000, 0xc123_4567] {
        launch(device, "basic/bits", one_thread(), (x, &mut out))?;
        let wide = u64::from(x) << 20;
        let first = |zeros| if x == 0 { 0 } else { zeros + 1 };
        let square = (u64::from(x).pow(2) >> 32) as u32;
        let narrow = [
            x.count_ones(),
            x.leading_zeros(),
            first(x.trailing_zeros()),
            square,
        ];
        let wide = [
            wide.count_ones(),
            wide.leading_zeros(),
            first(wide.trailing_zeros()),
        ];
        assert_eq!(
            out.to_vec()?,
            [&narrow[..], &wide, &[x ^ 1 << 31, x.min(7), x.max(7)]].concat()
        );
    }
    Ok(())
}

pub fn shared_memory_sums_a_block(device: &Device) -> Outcome {
    let values: Vec<u32> = (0..256 * 100).map(|i| i * 7 % 1001).collect();
    let (input, mut out) = (device.upload(&values)?, device.zeros::<u32>(100)?);
    launch(
        device,
        "blocks/sum",
        Grid::elements(values.len()),
        (&input, &mut out),
    )?;
    assert!(
        out.to_vec()?
            .into_iter()
            .eq(values.chunks(256).map(|block| block.iter().sum::<u32>()))
    );
    Ok(())
}

fn dynamic_shared_memory_reaches_the_devices_limit(device: &Device) -> Outcome {
    for (threads, each, bytes) in [(33, 3u32, 33 * 3 * 4), (1024, 16, device.shared_bytes())] {
        let count = threads * each;
        let mut values: Vec<u32> = (0..count * 5).collect();
        let mut data = device.upload(&values)?;
        let grid = Grid::new([5], [threads]).shared_bytes(bytes as usize);
        launch(device, "blocks/reverse", grid, (&mut data, each))?;
        values.chunks_mut(count as usize).for_each(<[u32]>::reverse);
        assert!(data.to_vec()? == values, "{threads} threads");
    }
    Ok(())
}

fn barriers_count_votes(device: &Device) -> Outcome {
    let mut out = device.zeros::<[i32; 3]>(100)?;
    launch(device, "blocks/votes", Grid::new([1], [100]), (&mut out,))?;
    assert_eq!(out.to_vec()?, [[34, 1, 2]; 100]);
    Ok(())
}
