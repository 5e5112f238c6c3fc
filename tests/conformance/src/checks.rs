//! A wrong launch is refused with both values, and runs nothing.

use hipkiln::ErrorKind::Invalid;
use hipkiln::{Backend, Device, Grid};

use crate::support::{Outcome, cases, kernel, launch, one_thread, refused};

cases![
    wrong_arguments_are_refused,
    wrong_grids_are_refused,
    another_devices_things_are_refused
];

fn wrong_arguments_are_refused(device: &Device) -> Outcome {
    let (x, mut y) = (device.upload(&[1.0f32])?, device.upload(&[5.0f32])?);
    let (saxpy, grid) = ("saxpy/saxpy", one_thread());
    let result = launch(device, saxpy, grid, (2.0f32, &x, &mut y));
    refused(
        result,
        Invalid,
        &["cannot launch saxpy", "takes 4 arguments, but got 3"],
    );
    let result = launch(device, saxpy, grid, (2.0f32, &x, &mut y, 1usize));
    refused(result, Invalid, &["argument 4", "takes 4 bytes, but got 8"]);
    let result = launch(device, saxpy, grid, (2.0f32, 0u64, &mut y, 1u32));
    refused(
        result,
        Invalid,
        &["argument 2", "takes a buffer, but got a value"],
    );
    let result = launch(device, saxpy, grid, (&x, &x, &mut y, 1u32));
    refused(
        result,
        Invalid,
        &["argument 1", "takes a value, but got a buffer"],
    );
    let result = launch(
        device,
        "basic/mixed",
        grid,
        (0u8, 0.0, [0i16; 3], [0f32; 4], 0, &mut y),
    );
    refused(
        result,
        Invalid,
        &["argument 4", "offset 32", "puts it at 24"],
    );
    assert_eq!(y.to_vec()?, [5.0]);
    Ok(())
}

fn wrong_grids_are_refused(device: &Device) -> Outcome {
    let most = device.shared_bytes() as usize;
    for (grid, words) in [
        (
            Grid::new([1], [33, 32]),
            "1056 threads, but the kernel takes 1 to 1024",
        ),
        (Grid::elements(5).block(0), "0 threads"),
        (Grid::elements(-1), "out of range"),
        (
            Grid::new([1, 70_000], [1]),
            "70000 blocks in y, over the limit of 65535",
        ),
        (
            Grid::new([1 << 31], [1]),
            "2147483648 blocks in x, over the limit of 2147483647",
        ),
        (
            Grid::elements(1u64 << 32),
            "4294967296 threads in x, over the limit of 4294967295",
        ),
        (
            one_thread().shared_bytes(most + 1),
            &*format!("{} dynamic and 0 static", most + 1),
        ),
    ] {
        refused(launch(device, "basic/nothing", grid, ()), Invalid, &[words]);
    }
    let (input, mut out) = (device.zeros::<u32>(512)?, device.zeros::<u32>(512)?);
    let result = launch(
        device,
        "blocks/sum",
        Grid::new([1], [512]),
        (&input, &mut out),
    );
    refused(result, Invalid, &["512 threads", "1 to 256"]);
    let grid = Grid::new([1], [256]).shared_bytes(most);
    let result = launch(device, "blocks/sum", grid, (&input, &mut out));
    refused(
        result,
        Invalid,
        &["and 1024 static", &format!("has {most}")],
    );
    Ok(())
}

fn another_devices_things_are_refused(device: &Device) -> Outcome {
    let mut others = Device::all(device.backend())?;
    others.push(Device::open(Backend::Host, 0)?);
    let (slow, mut ours) = (kernel(device, "basic/slow")?, device.zeros::<u32>(1)?);
    for other in others {
        let (mut theirs, stream) = (other.zeros::<u32>(1)?, other.stream()?);
        let mut results = vec![
            unsafe { slow.launch(one_thread(), (&mut theirs, 1u32)) },
            unsafe { slow.launch_on(&stream, one_thread(), (&mut ours, 1u32)) },
            stream.copy(&device.pinned(1)?, &mut theirs),
        ];
        if other.backend() != device.backend() {
            results.push(stream.copy(&ours, &mut theirs));
        }
        for result in results {
            if other == *device {
                result?;
            } else {
                refused(result, Invalid, &[&device.to_string(), &other.to_string()]);
            }
        }
    }
    Ok(())
}
