//! Ballots and shuffles, at the device's own wave size.

use hipkiln::{Backend, Device, ErrorKind, Grid, HostOptions};

use crate::support::{Outcome, cases, kernel, launch, refused};

cases![
    ballots_count_the_lanes_that_are_left,
    shuffles_stay_within_their_width,
    masks_choose_the_lanes,
    cudas_warps_have_32_lanes
];

fn ballots_count_the_lanes_that_are_left(device: &Device) -> Outcome {
    let wave = u64::from(kernel(device, "blocks/ballots")?.wave_size());
    assert_eq!(wave, u64::from(device.wave_size()));
    for alive in [150u32, 71] {
        let mut out = device.zeros::<[u64; 4]>(alive as usize)?;
        launch(
            device,
            "blocks/ballots",
            Grid::new([1], [30, 5]),
            (&mut out, alive),
        )?;
        for (found, i) in out.to_vec()?.into_iter().zip(0u64..) {
            let lanes = i / wave * wave..(i / wave * wave + wave).min(alive.into());
            let ballot = lanes
                .clone()
                .filter(|i| i % 3 == 0)
                .map(|i| 1 << (i % wave))
                .sum();
            let votes = u64::from(lanes.contains(&40)) + 2 * u64::from(!lanes.contains(&5));
            assert_eq!(
                found,
                [ballot, votes, i % wave, wave],
                "thread {i} of {alive}"
            );
        }
    }
    Ok(())
}

fn shuffles_stay_within_their_width(device: &Device) -> Outcome {
    let wave = device.wave_size();
    let mut out = device.zeros::<[f64; 5]>(192)?;
    for width in [8, wave] {
        launch(
            device,
            "blocks/shuffles",
            Grid::new([1], [192]),
            (&mut out, width),
        )?;
        for (found, i) in out.to_vec()?.into_iter().zip(0u32..) {
            let up = if i % width >= 2 { i - 2 } else { i };
            let down = if i % width + 5 < width { i + 5 } else { i };
            let sum = (i / wave * wave..).take(wave as usize).sum();
            let expected = [i / width * width + 3, up, down, i ^ 6, sum].map(f64::from);
            assert_eq!(found, expected, "thread {i}, width {width}");
        }
    }
    Ok(())
}

fn masks_choose_the_lanes(device: &Device) -> Outcome {
    masks(device, "masks/masks", device.wave_size().into())
}

fn cudas_warps_have_32_lanes(device: &Device) -> Outcome {
    masks(device, "spelled/warp_masks", 32)
}

fn masks(device: &Device, kernel: &str, wave: u64) -> Outcome {
    let mut out = device.zeros::<[u64; 10]>(128)?;
    launch(device, kernel, Grid::new([1], [128]), (&mut out,))?;
    let thirds: u64 = (0..wave).step_by(3).map(|lane| 1 << lane).sum();
    for (found, i) in out.to_vec()?.into_iter().zip(0u64..) {
        let (lane, first) = (i % wave, i / wave * wave);
        let mut branch = [first + 1, 0, 1, 0];
        if lane % 3 == 0 {
            branch = [first + 3, thirds & 0xaaaa_aaaa_aaaa_aaaa, 2, thirds];
            // A GPU may run the lanes of a branch in several parts.
            if device.backend() != Backend::Host {
                branch[3] &= found[4] | 1 << lane;
            }
        }
        let up = if i % 8 >= 2 { i - 2 } else { i };
        let down = if i % 8 < 5 { i + 3 } else { i };
        let rest = [
            lane / 8 * (i ^ 5),
            up,
            down,
            i ^ 7,
            (first..first + wave).sum(),
        ];
        assert_eq!(
            found[..],
            [&[thirds][..], &branch, &rest].concat(),
            "thread {i}"
        );
    }
    Ok(())
}

/// On a device of its own, since a fault stays with the stream.
pub fn divergence() -> Outcome {
    let is_checked = option_env!("HIPKILN_CHECK") == Some("1");
    let kind = if is_checked {
        ErrorKind::Mistake
    } else {
        ErrorKind::Driver
    };
    let device = Device::host_with(HostOptions::default())?;
    let mut out = device.zeros::<u64>(2)?;
    launch(&device, "blocks/diverge", Grid::new([1], [64]), (&mut out,))?;
    refused(
        out.to_vec(),
        kind,
        &["did not all reach the same wave operation"],
    );
    for (mask, cause) in [
        (0b0111u64, "is not in the mask"),
        (0b1_1111, "did not all reach"),
    ] {
        let device = Device::host_with(HostOptions::default())?;
        let mut out = device.zeros::<u64>(1)?;
        launch(
            &device,
            "masks/wrong_mask",
            Grid::new([1], [64]),
            (&mut out, mask),
        )?;
        refused(out.to_vec(), kind, &[cause]);
    }
    Ok(())
}
