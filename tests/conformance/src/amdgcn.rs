//! AMD's built-ins on the host, where each lane holds what it would on a GPU.

use hipkiln::{Arguments, Device, Grid, Library};

use crate::support::{Outcome, cases, launch, one_thread};

cases![
    matrix_cores_multiply,
    a_matrix_core_needs_its_whole_wave,
    words_move_between_lanes,
    a_wide_vector_survives_a_call,
    a_trap_fails_only_its_launch
];

static AMDGCN: Library = hipkiln::include_library!("amdgcn");

/// The kernel, the lanes of its wave, and the size and depth of its product.
const PRODUCTS: [(&str, u32, usize, usize); 7] = [
    ("mfma_f32_32x32x2", 64, 32, 2),
    ("mfma_f16_16x16x16", 64, 16, 16),
    ("mfma_f64_16x16x4", 64, 16, 4),
    ("mfma_i8_16x16x16", 64, 16, 16),
    ("mfma_blocks_16x16x1", 64, 16, 1),
    ("wmma_gfx11", 32, 16, 16),
    ("wmma_gfx12", 32, 16, 16),
];

type Matrix = [[f32; 32]; 32];

/// A fault stays with its stream, so each kernel gets a device of its own.
fn like(device: &Device) -> hipkiln::Result<Device> {
    let mut options = hipkiln::HostOptions::default();
    (options.wave_size, options.threads) = (device.wave_size(), 1);
    Device::host_with(options)
}

fn run(device: &Device, name: &str, threads: u32, with: impl Arguments) -> hipkiln::Result<()> {
    let kernel = device.load(&AMDGCN, "amdgcn")?.kernel(name)?;
    unsafe { kernel.launch(Grid::new([1], [threads]), with) }
}

/// Small whole numbers, whose products are exact in every format.
fn matrix(seed: usize) -> Matrix {
    let element = |i: usize, j: usize| ((i * i * seed + j * (i + seed) + j * j) % 23) as f32 - 11.0;
    std::array::from_fn(|i| std::array::from_fn(|j| element(i, j)))
}

fn multiply(device: &Device, name: &str, threads: u32) -> hipkiln::Result<Vec<[f32; 32]>> {
    let device = like(device)?;
    let (a, b) = (device.upload(&matrix(1))?, device.upload(&matrix(2))?);
    let mut d = device.upload(&matrix(3))?;
    run(&device, name, threads, (&a, &b, &mut d))?;
    d.to_vec()
}

fn matrix_cores_multiply(device: &Device) -> Outcome {
    let (a, b) = (matrix(1), matrix(2));
    for (name, lanes, size, depth) in PRODUCTS {
        let found = multiply(device, name, lanes);
        if lanes != device.wave_size() {
            let message = found.unwrap_err().to_string();
            assert!(message.contains(&format!("waves of {lanes}")), "{message}");
            continue;
        }
        let mut expected = matrix(3);
        for at in 0..size * size {
            let (i, j) = (at / size, at % size);
            expected[i][j] += (0..depth).map(|k| a[i][k] * b[k][j]).sum::<f32>();
        }
        assert_eq!(found?, expected, "{name}");
    }
    Ok(())
}

fn a_matrix_core_needs_its_whole_wave(device: &Device) -> Outcome {
    for (name, lanes, ..) in PRODUCTS {
        if lanes == device.wave_size() {
            let message = multiply(device, name, lanes - 1).unwrap_err().to_string();
            assert!(message.contains("needs all lanes"), "{message}");
        }
    }
    Ok(())
}

fn a_trap_fails_only_its_launch(device: &Device) -> Outcome {
    let device = like(device)?;
    launch(&device, "spelled/traps", one_thread(), ())?;
    let message = device.stream()?.synchronize().unwrap_err().to_string();
    assert!(message.contains("__trap"), "{message}");
    Ok(())
}

fn words_move_between_lanes(device: &Device) -> Outcome {
    let device = like(device)?;
    let mut out = device.zeros::<i32>(8 * 64)?;
    run(&device, "moves", 64, (&mut out,))?;
    if device.wave_size() == 32 {
        // No such GPU broadcasts between rows.
        let message = out.to_vec().unwrap_err().to_string();
        assert!(message.contains("waves of 64"), "{message}");
        return Ok(());
    }
    let out = out.to_vec()?;
    for lane in 0..64 {
        let (row, column) = (lane / 16, lane % 16);
        let expected = [
            105,
            100 + (lane ^ 3),
            100 + (lane + 63) % 64,
            100 + (lane ^ 1),
            if column >= 2 { 98 + lane } else { -1 },
            if row % 2 == 1 { 99 + 16 * row } else { -1 },
            lane,
            if lane >= 9 { 109 } else { 0 },
        ];
        let found: Vec<i32> = out[lane as usize..].iter().step_by(64).copied().collect();
        assert_eq!(found, expected, "lane {lane}");
    }
    Ok(())
}

fn a_wide_vector_survives_a_call(device: &Device) -> Outcome {
    let mut vector = device.upload(&[1.0f64, 2.0, 3.0, 4.0])?;
    run(device, "wide_call", 1, (&mut vector,))?;
    assert_eq!(vector.to_vec()?, [2.0, 4.0, 6.0, 8.0]);
    Ok(())
}
