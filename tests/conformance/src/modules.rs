//! Loading modules, finding what is in them, and warming up.

use hipkiln::ErrorKind::{BadCode, Invalid, NoCode, NotFound};
use hipkiln::{Device, Grid};
use hipkiln_object::bundle;

use crate::kernels::shared_memory_sums_a_block;
use crate::support::{
    KERNELS, Outcome, SLOW, after_slow, cases, code, kernel, one_thread, refused,
};

cases![
    globals_are_read_and_written_between_launches,
    mangled_kernels_are_found_with_their_bounds,
    a_kernel_and_its_work_keep_the_module_loaded,
    unknown_names_and_bad_code_are_refused,
    code_loads_from_any_address,
    warming_up_changes_no_result,
];

fn globals_are_read_and_written_between_launches(device: &Device) -> Outcome {
    // Each load has globals of its own.
    let load = || unsafe { device.load_bytes(&code(device, "globals")) };
    let (module, other) = (load()?, load()?);
    let climb = || unsafe { module.kernel("climb")?.launch(Grid::new([1], [4]), ()) };
    climb()?;
    module.write_global("steps", &[10, 20, 30, 40])?;
    climb()?;
    assert_eq!(
        (module.read_global("total")?, other.read_global("total")?),
        (210, 100)
    );
    refused(
        module.read_global::<i64>("total"),
        Invalid,
        &["4 bytes", "8"],
    );
    refused(
        module.read_global::<i32>("sum"),
        NotFound,
        &["`sum`", "steps, total"],
    );
    Ok(())
}

fn code_loads_from_any_address(device: &Device) -> Outcome {
    let shifted = [&[0][..], &code(device, "globals")].concat();
    assert_eq!(
        unsafe { device.load_bytes(&shifted[1..])? }.read_global::<i32>("total")?,
        100
    );
    Ok(())
}

fn mangled_kernels_are_found_with_their_bounds(device: &Device) -> Outcome {
    let template = kernel(device, "basic/_ZN6shapes8constantIdLi24EEEvPT_")?;
    let (mut real, mut pair) = (device.zeros::<f64>(1)?, device.zeros::<i32>(2)?);
    unsafe {
        template.launch(one_thread(), (&mut real,))?;
        kernel(device, "basic/unmarked")?.launch(one_thread(), (&mut pair,))?;
    }
    assert_eq!(
        (template.max_block(), real.to_vec()?, pair.to_vec()?),
        (48, vec![24.0], vec![3, 4])
    );
    Ok(())
}

fn a_kernel_and_its_work_keep_the_module_loaded(device: &Device) -> Outcome {
    let mut state = device.upload(&[1u32])?;
    let slow = unsafe { device.load_bytes(&code(device, "basic"))? }.kernel("slow")?;
    unsafe { slow.launch(one_thread(), (&mut state, SLOW))? };
    drop(slow);
    assert_eq!(state.to_vec()?, [after_slow(1)]);
    Ok(())
}

fn unknown_names_and_bad_code_are_refused(device: &Device) -> Outcome {
    refused(
        device.load(&KERNELS, "daxpy"),
        NotFound,
        &["`daxpy`", "basic, blocks"],
    );
    refused(
        kernel(device, "saxpy/daxpy"),
        NotFound,
        &["`daxpy`", "has saxpy"],
    );
    let load = |bytes: &[u8]| unsafe { device.load_bytes(bytes) };
    let (good, foreign) = (code(device, "saxpy"), "gfx600".parse()?);
    refused(load(&good[..good.len() / 4]), BadCode, &[]);
    refused(load(b"int main() {}"), BadCode, &["not a code object"]);
    let words = [&device.to_string(), "only for gfx600", "HIPKILN_TARGETS="];
    refused(load(&bundle::write(&[(foreign, &good)])), NoCode, &words);
    refused(
        unsafe { device.load_file("absent.co") },
        BadCode,
        &["absent.co"],
    );
    Ok(())
}

fn warming_up_changes_no_result(device: &Device) -> Outcome {
    let warm_up = KERNELS.warm_up();
    shared_memory_sums_a_block(device)?;
    let module = device.load(&KERNELS, "globals")?;
    module.write_global("total", &7)?;
    warm_up.wait()?;
    device.warm_up(&KERNELS)?;
    assert_eq!(
        device
            .load(&KERNELS, "globals")?
            .read_global::<i32>("total")?,
        7
    );
    shared_memory_sums_a_block(device)
}
