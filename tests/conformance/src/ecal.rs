//! The ECAL workload against the reference data in `tests/data/ecal`.

use hipkiln::kernels::ecal::{Channel, Ecal, Hits, Weights};
use hipkiln::{Device, ErrorKind, Pod};

use crate::support::{Outcome, cases, refused};

cases![ecal_matches_the_reference, ecal_takes_any_number_of_channels, ecal_takes_other_weights];

macro_rules! data {
    ($($name:literal),+) => {
        values(include_bytes!(concat!("../../data/ecal/", $($name),+, ".npy")))
    };
}

/// These files have a header of 128 bytes.
fn values<T: Pod>(file: &[u8]) -> Vec<T> {
    file[128..].chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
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
        let hits = Ecal::new(device, weights)?.run(&channels)?;
        assert!(hits.flags == flags);
        let sums =
            [(hits.amplitude, amplitude, weights.amplitude), (hits.jitter, jitter, weights.time)];
        for (found, expected, weights) in sums {
            for (at, channel) in channels.iter().enumerate() {
                // The sums cancel heavily, so the tolerance goes by their terms.
                let trace = channel
                    .map(|s| f32::from(s & 0xfff) * if s & 0x1000 == 0 { 10.0 } else { 1.0 });
                let terms: f32 = trace.iter().zip(weights).map(|(t, w)| t * w.abs()).sum();
                let error = (f64::from(found[at]) - expected[at]).abs();
                assert!(error <= 2e-6 * f64::from(terms), "channel {at} is off by {error}");
            }
        }
    }
    Ok(())
}

fn ecal_takes_any_number_of_channels(device: &Device) -> Outcome {
    let (ecal, event): (_, Vec<Channel>) =
        (Ecal::new(device, Weights::default())?, data!("event.digis"));
    assert_eq!(ecal.run(&[])?, Hits::default());
    // More than one launch holds.
    let (one, many) = (ecal.run(&event)?, ecal.run(&event.repeat(211))?);
    assert!(many.amplitude == one.amplitude.repeat(211) && many.jitter == one.jitter.repeat(211));
    assert!(many.flags == one.flags.repeat(211));
    Ok(())
}

fn ecal_takes_other_weights(device: &Device) -> Outcome {
    let mut weights = Weights::default();
    (weights.amplitude, weights.time, weights.gains) = ([1.0; 16], [-0.5; 16], [1.0, 10.0]);
    let hits = Ecal::new(device, weights)?.run(&[[3; 16], [0x1003; 16]])?;
    assert_eq!((hits.amplitude, hits.jitter), (vec![48.0, 480.0], vec![-24.0, -240.0]));
    weights.time[3] = f32::NAN;
    refused(Ecal::new(device, weights), ErrorKind::Invalid, &["finite"]);
    Ok(())
}
