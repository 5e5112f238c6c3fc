//! Launches a kernel of a file on an AMD GPU, with one `int` for each block.

use hipkiln::{Backend, Device, Grid};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let usage = "usage: blocks FILE KERNEL BLOCKS [ordinary|captured]";
    let argument = |place| std::env::args().nth(place);
    let device = Device::open(Backend::Hip, 0)?;
    // SAFETY: the tests give it files that a compiler made.
    let module = unsafe { device.load_file(argument(1).ok_or(usage)?)? };
    let mut kernel = module.kernel(&argument(2).ok_or(usage)?)?;
    let blocks: u32 = argument(3).ok_or(usage)?.parse()?;
    let way = argument(4).unwrap_or_default();
    if way == "ordinary" {
        kernel = kernel.assume_no_grid_sync();
    }
    let mut values = device.zeros::<i32>(blocks as usize)?;
    // SAFETY: the tests' kernels keep to the element of their block.
    let mut launch = |stream: &hipkiln::Stream| unsafe {
        kernel.launch_on(stream, Grid::new([blocks], [1]), (&mut values,))
    };
    if way == "captured" {
        device.capture(launch)?;
    } else {
        launch(&device.stream()?)?;
    }
    println!("{} blocks ran", values.to_vec()?.iter().sum::<i32>());
    Ok(())
}
