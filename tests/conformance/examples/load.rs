//! Loads saxpy from a file on each device, runs it, and prints the chosen target and the result.
//! The devices are AMD GPUs, unless `HIPKILN_BACKEND` names others.

use hipkiln::{Backend, Device, Grid};

fn main() -> hipkiln::Result<()> {
    let path = std::env::args_os().nth(1).expect("usage: load FILE");
    for device in Device::all(Backend::from_env()?.unwrap_or(Backend::Hip))? {
        // SAFETY: the tests give it files that a compiler made.
        let module = unsafe { device.load_file(&path)? };
        let (x, mut y) = (device.upload(&[3.0f32])?, device.upload(&[1.0f32])?);
        // SAFETY: saxpy keeps to the one element.
        unsafe {
            module
                .kernel("saxpy")?
                .launch(Grid::elements(1), (2.0f32, &x, &mut y, 1u32))?
        };
        println!("{} {:?}", module.target(), y.to_vec()?);
    }
    Ok(())
}
