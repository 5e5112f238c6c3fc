//! Weights reconstruction for the CMS barrel calorimeter: a pulse's amplitude and timing from
//! its 16 samples, as in CMSSW's Phase 2 producers.
//!
//! ```
//! use hipkiln::kernels::ecal::{Ecal, Weights};
//! use hipkiln::{Backend, Device};
//!
//! let ecal = Ecal::new(&Device::open(Backend::Host, 0)?, Weights::default())?;
//! let hits = ecal.run(&[[12, 12, 12, 91, 659, 1012, 767, 394, 161, 61, 26, 16, 13, 12, 12, 12]])?;
//! assert!((hits.amplitude[0] - 9955.35).abs() < 0.05);
//! # Ok::<(), hipkiln::Error>(())
//! ```

use super::LIBRARY;
use crate::error::fail;
use crate::{Device, Grid, Kernel, Result};

/// One crystal's samples: the ADC count in bits 0 to 11, and the gain id in bit 12.
pub type Channel = [u16; 16];

/// The flag of a channel in which a sample has gain id 1.
pub const GAIN_SWITCHED: u32 = 1 << 5;

/// Channels in one launch: 88 MiB of device memory, however large the input.
const BATCH: usize = 1 << 21;

/// The settings. The defaults are CMSSW's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Weights {
    /// Each sample's weight in the amplitude.
    pub amplitude: [f32; 16],
    /// Each sample's weight in the jitter.
    pub time: [f32; 16],
    /// What a count is multiplied by, for gain ids 0 and 1.
    pub gains: [f32; 2],
}

impl Default for Weights {
    fn default() -> Weights {
        Weights {
            amplitude: [
                -0.121016, -0.119899, -0.120923, -0.0848959, 0.261041, 0.509881, 0.373591,
                0.134899, -0.0233605, -0.0913195, -0.112452, -0.118596, -0.121737, -0.121737,
                -0.121737, -0.121737,
            ],
            time: [
                0.429452, 0.442762, 0.413327, 0.858327, 4.42324, 2.04369, -3.42426, -4.16258,
                -2.36061, -0.725371, 0.0727267, 0.326005, 0.402035, 0.404287, 0.434207, 0.422775,
            ],
            gains: [10.0, 1.0],
        }
    }
}

/// The results, with one element for each channel.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hits {
    /// The pulse's height. Noise makes it negative at times.
    pub amplitude: Vec<f32>,
    /// The timing estimate, which is not divided by the amplitude.
    pub jitter: Vec<f32>,
    /// [`GAIN_SWITCHED`], or 0.
    pub flags: Vec<u32>,
}

/// The reconstruction, ready on one device.
#[derive(Clone, Debug)]
pub struct Ecal {
    device: Device,
    kernel: Kernel,
    /// `Weights` of `hip/ecal.hip`.
    weights: [f32; 34],
}

impl Ecal {
    /// Loads the kernel. A weight or gain that is not finite is an error.
    pub fn new(device: &Device, Weights { amplitude, time, gains }: Weights) -> Result<Ecal> {
        let all = [&amplitude[..], &time, &gains].concat();
        if let Some(bad) = all.iter().find(|value| !value.is_finite()) {
            fail!(Invalid, "weights and gains must be finite, but one is {bad}");
        }
        let kernel = device.load(&LIBRARY, "ecal")?.kernel("ecal")?;
        Ok(Ecal { device: device.clone(), kernel, weights: std::array::from_fn(|at| all[at]) })
    }

    /// Reconstructs any number of channels.
    pub fn run(&self, channels: &[Channel]) -> Result<Hits> {
        let (device, len) = (&self.device, channels.len());
        let mut hits =
            Hits { amplitude: vec![0.0; len], jitter: vec![0.0; len], flags: vec![0; len] };
        let (stream, room) = (device.stream()?, len.min(BATCH));
        let mut input = device.zeros::<Channel>(room)?;
        let (mut amplitude, mut jitter) = (device.zeros::<f32>(room)?, device.zeros::<f32>(room)?);
        let mut flags = device.zeros::<u32>(room)?;
        for (batch, start) in channels.chunks(BATCH).zip((0..).step_by(BATCH)) {
            let n = batch.len();
            stream.write(batch, input.slice_mut(..n)?)?;
            let arguments =
                (&input, &mut amplitude, &mut jitter, &mut flags, n as u32, self.weights);
            // SAFETY: the kernel keeps to the first n elements, and only reads the input.
            unsafe { self.kernel.launch(Grid::elements(n), arguments)? };
            stream.read(amplitude.slice(..n)?, &mut hits.amplitude[start..][..n])?;
            stream.read(jitter.slice(..n)?, &mut hits.jitter[start..][..n])?;
            stream.read(flags.slice(..n)?, &mut hits.flags[start..][..n])?;
        }
        Ok(hits)
    }
}
