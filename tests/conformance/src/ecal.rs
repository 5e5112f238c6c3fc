//! The ECAL workload against the reference data in `tests/data/ecal`.

use hipkiln::kernels::ecal::{Channel, DeviceHits, Ecal, Hits, Weights};
use hipkiln::{Device, ErrorKind, Pod};

use crate::support::{Outcome, cases, refused};

cases![
    ecal_matches_the_reference,
    ecal_takes_any_number_of_channels,
    ecal_takes_other_weights,
    ecal_takes_channels_on_the_device
];

macro_rules! data {
    ($($name:literal),+) => {
        values(include_bytes!(concat!("../../data/ecal/", $($name),+, ".npy")))
    };
}

/// These files have a header of 128 bytes.
fn values<T: Pod>(file: &[u8]) -> Vec<T> {
    file[128..]
        .chunks(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
        .collect()
}

fn ecal_matches_the_reference(device: &Device) -> Outcome {
    macro_rules! case {
        ($name:literal) => {
            (
                data!($name, ".digis"),
                data!($name, ".amplitude"),
                data!($name, ".jitter"),
                data!($name, ".flags"),
            )
        };
    }
    type Case = (Vec<Channel>, Vec<f64>, Vec<f64>, Vec<u32>);
    let (weights, cases): (_, [Case; 2]) = (Weights::default(), [case!("event"), case!("edges")]);
    for (channels, amplitude, jitter, flags) in cases {
        let hits = Ecal::new(device, weights)?.run(&channels, None)?;
        assert!(hits.flags == flags);
        let sums = [
            (hits.amplitude, amplitude, weights.amplitude),
            (hits.jitter, jitter, weights.time),
        ];
        for (found, expected, weights) in sums {
            for (at, channel) in channels.iter().enumerate() {
                // The sums cancel heavily, so the tolerance goes by their terms.
                let trace = channel
                    .map(|s| f32::from(s & 0xfff) * if s & 0x1000 == 0 { 10.0 } else { 1.0 });
                let terms: f32 = trace.iter().zip(weights).map(|(t, w)| t * w.abs()).sum();
                let error = (f64::from(found[at]) - expected[at]).abs();
                assert!(
                    error <= 2e-6 * f64::from(terms),
                    "channel {at} is off by {error}"
                );
            }
        }
    }
    Ok(())
}

fn ecal_takes_any_number_of_channels(device: &Device) -> Outcome {
    let (ecal, event): (_, Vec<Channel>) =
        (Ecal::new(device, Weights::default())?, data!("event.digis"));
    assert_eq!(ecal.run(&[], None)?, Hits::default());
    // More batches than lanes, and once from an address that the kernel cannot read in place.
    let (one, times) = (ecal.run(&event, None)?, 121);
    let ids: Vec<u32> = (0..(event.len() * times) as u32).collect();
    let shifted = [&[0], event.repeat(times).as_flattened()].concat();
    for channels in [&event.repeat(times), bytemuck::cast_slice(&shifted[1..])] {
        let many = ecal.run(channels, Some(&ids))?;
        assert!(many.amplitude == one.amplitude.repeat(times));
        assert!(many.jitter == one.jitter.repeat(times) && many.flags == one.flags.repeat(times));
        assert!(many.amplitude_error == vec![1.0; ids.len()] && many.ids.as_ref() == Some(&ids));
    }
    refused(
        ecal.run(&event, Some(&[1, 2])),
        ErrorKind::Invalid,
        &["10007 channels", "2 ids"],
    );
    Ok(())
}

fn ecal_takes_channels_on_the_device(device: &Device) -> Outcome {
    let (ecal, event): (_, Vec<Channel>) =
        (Ecal::new(device, Weights::default())?, data!("event.digis"));
    let (stream, channels) = (device.new_stream()?, device.upload(&event)?);
    let ids: Vec<u32> = (7..1007).collect();
    let on_device = device.upload(&ids)?;
    for len in [0, 1, 255, 256, 257, 999] {
        let mut hits = DeviceHits::new(device, 1000)?;
        ecal.run_on(
            &stream,
            channels.slice(3..3 + len)?,
            Some(on_device.slice(..len)?),
            &mut hits,
        )?;
        // Nothing is written past the last channel.
        let mut expected = ecal.run(&event[3..3 + len], Some(&ids[..len]))?;
        [&mut expected.amplitude, &mut expected.jitter]
            .into_iter()
            .for_each(|it| it.resize(1000, 0.0));
        [&mut expected.flags, expected.ids.as_mut().unwrap()]
            .into_iter()
            .for_each(|it| it.resize(1000, 0));
        assert!(hits.amplitude.to_vec()? == expected.amplitude);
        assert!(hits.jitter.to_vec()? == expected.jitter && hits.flags.to_vec()? == expected.flags);
        assert!(Some(hits.ids.to_vec()?) == expected.ids);
        assert!(hits.amplitude_error.to_vec()? == [1.0; 1000]);
    }
    let too_many = ecal.run_on(&stream, &channels, None, &mut DeviceHits::new(device, 5)?);
    refused(
        too_many,
        ErrorKind::Invalid,
        &["10007 channels", "room for 5"],
    );
    Ok(())
}

fn ecal_takes_other_weights(device: &Device) -> Outcome {
    let mut weights = Weights::default();
    (weights.amplitude, weights.time, weights.gains) = ([1.0; 16], [-0.5; 16], [1.0, 10.0]);
    let hits = Ecal::new(device, weights)?.run(&[[3; 16], [0x1003; 16]], None)?;
    assert_eq!(
        (hits.amplitude, hits.jitter),
        (vec![48.0, 480.0], vec![-24.0, -240.0])
    );
    weights.time[3] = f32::NAN;
    refused(Ecal::new(device, weights), ErrorKind::Invalid, &["finite"]);
    Ok(())
}
