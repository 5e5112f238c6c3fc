//! What a device says of itself and of a kernel: properties, occupancy and raw handles.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;

use hipkiln::{Backend, Device, ErrorKind, Grid};

use crate::support::{Outcome, cases, kernel, refused, vendor_function};

cases![
    properties_describe_the_hardware,
    a_pci_address_leads_back_to_its_gpu,
    occupancy_falls_as_a_block_takes_more,
    the_best_block_fills_a_unit,
    the_driver_launches_a_kernel_by_its_raw_handle,
];

fn properties_describe_the_hardware(device: &Device) -> Outcome {
    let found = device.properties();
    let figures = [found.threads_per_unit, found.clock_khz, found.cache_bytes];
    if device.backend() == Backend::Host {
        let name = format!("CPU, {} thread", found.compute_units);
        assert!(device.to_string().contains(&name), "{device}: {found:?}");
        assert_eq!((figures, &found.pci_address), ([None; 3], &None));
        return Ok(());
    }
    // No two of these ranges overlap much, so an attribute that is taken for another shows.
    let [threads, clock, cache] = figures.map(Option::unwrap);
    assert!((1..=1024).contains(&found.compute_units), "{found:?}");
    assert!((1024..=4096).contains(&threads), "{found:?}");
    assert!((200_000..=5_000_000).contains(&clock), "{found:?}");
    assert!(cache >= 256 << 10 && cache % (64 << 10) == 0, "{found:?}");
    Ok(())
}

fn a_pci_address_leads_back_to_its_gpu(device: &Device) -> Outcome {
    let Some(address) = &device.properties().pci_address else {
        assert_eq!(device.backend(), Backend::Host);
        return Ok(());
    };
    type Find = unsafe extern "C" fn(&mut i32, *const c_char) -> i32;
    let names = ["hipDeviceGetByPCIBusId", "cuDeviceGetByPCIBusId"];
    let find: Find = unsafe { vendor_function(device, names) };
    let (mut index, text) = (-1, CString::new(&**address)?);
    assert_eq!(unsafe { find(&mut index, text.as_ptr()) }, 0, "{address}");
    assert_eq!(index as usize, device.index(), "{address}");
    Ok(())
}

fn occupancy_falls_as_a_block_takes_more(device: &Device) -> Outcome {
    let nothing = kernel(device, "basic/nothing")?;
    let all = device.shared_bytes() as usize;
    let small = nothing.blocks_per_unit(128, 0)?;
    let wide = nothing.blocks_per_unit(1024, 0)?;
    let greedy = nothing.blocks_per_unit(128, all)?;
    match device.properties().threads_per_unit {
        Some(most) => {
            assert!(small * 128 <= most && small >= 8, "{small} of {most}");
            assert!(wide * 1024 <= most && wide >= 1, "{wide} of {most}");
            // Two compute units of gfx10 and later may count as one.
            assert!(matches!(greedy, 1 | 2), "{greedy}");
        }
        None => assert_eq!([small, wide, greedy], [1; 3]),
    }

    let bounded = kernel(device, "basic/coordinates")?;
    let invalid = |result, words| refused(result, ErrorKind::Invalid, &[words]);
    invalid(bounded.blocks_per_unit(0, 0), "0 threads");
    invalid(bounded.blocks_per_unit(97, 0), "takes 1 to 96");
    invalid(bounded.blocks_per_unit(1, all + 1), "shared memory");
    invalid(bounded.best_block(all + 1), "shared memory");
    Ok(())
}

fn the_best_block_fills_a_unit(device: &Device) -> Outcome {
    for name in ["basic/nothing", "basic/coordinates", "blocks/sum"] {
        let kernel = kernel(device, name)?;
        let best = kernel.best_block(0)?;
        let resident =
            |threads| Ok::<_, hipkiln::Error>(kernel.blocks_per_unit(threads, 0)? * threads);
        for threads in [32, 64, 96, 128, 256, 512, 1024] {
            if threads <= kernel.max_block() {
                assert!(
                    resident(threads)? <= resident(best)?,
                    "{name}: {threads} beats {best}"
                );
            }
        }
    }
    // Where a unit holds one block, the largest is best.
    let nothing = kernel(device, "basic/nothing")?;
    let all = device.shared_bytes() as usize;
    assert_eq!(nothing.best_block(all)?, 1024);
    unsafe { nothing.launch(Grid::elements(5000).block(1024).shared_bytes(all), ())? };
    Ok(device.stream()?.synchronize()?)
}

fn the_driver_launches_a_kernel_by_its_raw_handle(device: &Device) -> Outcome {
    type Handle = *mut c_void;
    #[rustfmt::skip]
    type Launch = unsafe extern "C" fn(
        Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const Handle, Handle,
    ) -> i32;

    let last_block = kernel(device, "basic/last_block")?;
    let Some(function) = last_block.as_raw() else {
        assert_eq!(device.backend(), Backend::Host);
        return Ok(());
    };
    let names = ["hipModuleLaunchKernel", "cuLaunchKernel"];
    let launch: Launch = unsafe { vendor_function(device, names) };
    let mut out = device.zeros::<u32>(1)?;
    let mut address = out.as_ptr();
    let values = [(&raw mut address).cast()];
    let status = device.new_stream()?.enqueue((&mut out,), |stream| unsafe {
        launch(
            function,
            7,
            1,
            1,
            1,
            1,
            1,
            0,
            stream,
            values.as_ptr(),
            null_mut(),
        )
    })?;
    assert_eq!((status, out.to_vec()?), (0, vec![6]));
    Ok(())
}
