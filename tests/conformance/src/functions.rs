//! HIP's functions on integers, its conversions, its rarer atomics and the hints for the caches.

use hipkiln::{Device, Grid};

use crate::support::{Outcome, cases, launch};

cases![
    integer_functions_match_rusts,
    conversions_round_as_they_are_named,
    counters_go_round,
    lanes_are_matched_and_reduced,
    hints_for_the_caches_change_no_byte
];

fn random_words() -> impl Iterator<Item = u32> {
    let next = |word: &u32| Some(word.wrapping_mul(1664525).wrapping_add(1013904223));
    std::iter::successors(Some(1), next).map(|word| word.rotate_left(13))
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// In the order of `hip/functions.hip`.
fn integers(a: u32, b: u32, c: u32) -> [u32; 20] {
    let (ab, bc, ba) = (join(a, b), join(b, c), join(b, a));
    let low_24 = |word: u32| (word << 8) as i32 >> 8;
    let chosen = [0, 4, 8, 12].map(|at| ba.to_le_bytes()[(c >> at & 7) as usize]);
    let field = 511 << (c & 15);
    [
        a.reverse_bits(),
        ab.reverse_bits() as u32,
        low_24(a).wrapping_mul(low_24(b)) as u32,
        (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
        ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32,
        ((i128::from(ab as i64) * i128::from(bc as i64)) >> 64) as u32,
        ((u128::from(ab) * u128::from(bc)) >> 64) as u32,
        (a / 2 + b / 2) / 2,
        (a / 2 + b / 2).div_ceil(2),
        (a as i32 >> 1).abs_diff(b as i32 >> 1).wrapping_add(c),
        a.abs_diff(b).wrapping_add(c),
        u32::from_le_bytes(chosen),
        (ba << (c & 31) >> 32) as u32,
        (ba >> (c & 31)) as u32,
        (ba << (c & 63).min(32) >> 32) as u32,
        (ba >> (c & 63).min(32)) as u32,
        (a >> (b & 15)) % (1 << (c & 15)),
        a & !field | b << (c & 15) & field,
        a >> 2,
        b,
    ]
}

fn integer_functions_match_rusts(device: &Device) -> Outcome {
    let edges = [0, 1, 32, 0x80_0000, 0x7fff_ffff, 0x8000_0000, u32::MAX];
    let mut words: Vec<u32> = random_words().take(3000).collect();
    for at in 0..7 * 7 * 7 {
        words.extend([at % 7, at / 7 % 7, at / 49].map(|at| edges[at]));
    }
    let n = words.len() / 3;
    let (input, mut out) = (device.upload(&words)?, device.zeros::<u32>(20 * n)?);
    let arguments = (&input, &mut out, n as u32);
    launch(device, "functions/integers", Grid::elements(n), arguments)?;
    let out = out.to_vec()?;
    for (at, given) in words.chunks(3).enumerate() {
        let found: Vec<u32> = out[at..].iter().step_by(n).copied().collect();
        assert_eq!(found, integers(given[0], given[1], given[2]), "{given:x?}");
    }
    Ok(())
}

/// To nearest even, towards zero, down and up.
fn to_whole(x: f64) -> [f64; 4] {
    [x.round_ties_even(), x.trunc(), x.floor(), x.ceil()]
}

/// The same four, to single precision. It is never subnormal here.
fn to_single(x: f64) -> [f64; 4] {
    let unit = f64::from_bits(x.to_bits() & 0x7ff << 52) / f64::from(1 << 23);
    if x == 0.0 {
        return [0.0; 4];
    }
    to_whole(x / unit).map(|units| units * unit)
}

fn conversions_round_as_they_are_named(device: &Device) -> Outcome {
    let sizes = [0.0, 0.3, 0.5, 1.5, 2.5, 16777217.0, 2147483646.5];
    let mut numbers: Vec<f64> = sizes.iter().flat_map(|&x| [x, -x]).collect();
    for word in random_words().take(1000) {
        numbers.push(f64::from(word as i32) / f64::from(word % 1000 + 2).powi(2));
        numbers.push(f64::from(word as i32 / 2));
    }
    let n = numbers.len();
    let (input, mut out) = (device.upload(&numbers)?, device.zeros::<f64>(28 * n)?);
    let arguments = (&input, &mut out, n as u32);
    let grid = Grid::elements(n);
    launch(device, "functions/conversions", grid, arguments)?;
    let out = out.to_vec()?;
    for (at, &x) in numbers.iter().enumerate() {
        let single = f64::from(x as f32);
        let expected = [
            to_whole(x),
            to_whole(x.abs()),
            to_whole(single),
            to_whole(single.abs()),
            to_single(x),
            to_single(x.trunc()),
            to_single((x.abs() * 2f64.powi(33)).trunc()),
        ];
        let found: Vec<f64> = out[at..].iter().step_by(n).copied().collect();
        assert_eq!(found, expected.concat(), "{x}");
    }
    Ok(())
}

fn counters_go_round(device: &Device) -> Outcome {
    let (mut whole, mut real) = (device.zeros::<u32>(5)?, device.zeros::<f32>(3)?);
    let grid = Grid::new([10], [100]);
    launch(device, "functions/counters", grid, (&mut whole, &mut real))?;
    assert_eq!(whole.to_vec()?, [1000 % 7, 7 - 1000 % 7, 3000, 99, 1]);
    assert_eq!(real.to_vec()?, [500.0, -2000.0, 7.0]);
    Ok(())
}

fn lanes_are_matched_and_reduced(device: &Device) -> Outcome {
    let wave = u64::from(device.wave_size());
    let mut out = device.zeros::<u64>(4 * 128)?;
    let grid = Grid::new([1], [128]);
    launch(device, "functions/lanes", grid, (&mut out,))?;
    let out = out.to_vec()?;
    for i in 0..128 {
        let threads = i / wave * wave..(i / wave + 1) * wave;
        let same = threads.clone().filter(|other| other % 3 == i % 3);
        let expected = [
            same.map(|other| 1 << (other % wave)).sum(),
            threads.clone().sum(),
            threads.map(|other| other ^ 70).min().unwrap(),
            1 << (i % wave),
        ];
        let found: Vec<u64> = out[i as usize..].iter().step_by(128).copied().collect();
        assert_eq!(found, expected, "thread {i}");
    }
    Ok(())
}

fn hints_for_the_caches_change_no_byte(device: &Device) -> Outcome {
    let bytes: Vec<u8> = random_words().take(1440).map(|word| word as u8).collect();
    let (input, mut out) = (device.upload(&bytes)?, device.zeros::<u8>(1440)?);
    let grid = Grid::new([1], [64]);
    launch(device, "hints/copy_with_hints", grid, (&input, &mut out))?;
    assert_eq!(out.to_vec()?, bytes);
    Ok(())
}
