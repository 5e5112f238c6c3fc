use hipkiln::{Device, Grid, Library};

static KERNELS: Library = hipkiln::include_library!("kernels");

fn main() -> hipkiln::Result<()> {
    let n = 1_000_000u32;
    let xs: Vec<f32> = (0..n).map(|i| i as f32).collect();

    let device = Device::best(&KERNELS)?;
    let saxpy = device.load(&KERNELS, "saxpy")?.kernel("saxpy")?;
    let (x, mut y) = (device.upload(&xs)?, device.upload(&vec![1.0f32; xs.len()])?);
    // SAFETY: the kernel reads x and updates y, which both have n elements.
    unsafe { saxpy.launch(Grid::elements(n), (2.0f32, &x, &mut y, n))? };

    println!(
        "2x + 1 on {device} ends in {:?}",
        &y.to_vec()?[xs.len() - 2..]
    );
    Ok(())
}
