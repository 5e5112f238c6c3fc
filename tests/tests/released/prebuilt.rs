//! A crate that was published with prebuilt kernels.

use hipkiln::{Backend, Device, Grid};

use super::copy_of;

/// What `include_bindings!` gives, from another folder than `OUT_DIR`.
mod kernels {
    use hipkiln::{Library, bindings as __hipkiln};

    const BYTES: &[u8] = include_bytes!("../../data/released/prebuilt/prebuilt/kernels.hipkiln");
    // SAFETY: a build script made these bytes.
    pub static LIBRARY: Library = unsafe { Library::embedded("kernels", BYTES) };
    include!("../../data/released/prebuilt/prebuilt/kernels.hipkiln.rs");
}

#[test]
fn its_record_still_vouches_for_it() {
    let script = env!("CARGO_BIN_EXE_build-script");
    let line = format!(
        "mkdir ../out; OUT_DIR=$PWD/../out TARGET=x86_64-unknown-linux-gnu \
         {script} prebuilt bindings host && cmp ../out/kernels.hipkiln prebuilt/kernels.hipkiln"
    );
    let ran = copy_of("prebuilt").sh(&line).ok();
    assert!(ran.report.is_null(), "{}", ran.text());
}

#[test]
fn its_bindings_launch() -> hipkiln::Result<()> {
    let device = Device::open(Backend::Host, 0)?;
    let module = kernels::scale::load(&device)?;
    let x = device.upload(&[3.0f32])?;
    let mut y = device.upload(&[0.0f32])?;
    let operands = kernels::Operands_f32 {
        x: (&x).into(),
        y: (&mut y).into(),
    };
    let factor = kernels::Factor { value: 2.0 };
    let stream = device.stream()?;
    let grid = Grid::new([1], [1]);
    // SAFETY: the one thread uses the first element of each buffer.
    unsafe { module.scale::<f32>(&stream, grid, operands, factor, kernels::Sign::Flip)? };
    assert_eq!(y.to_vec()?, [-6.0]);

    let error = kernels::cdna::load(&device).unwrap_err().to_string();
    assert!(error.contains("only for gfx9*"), "{error}");
    Ok(())
}
