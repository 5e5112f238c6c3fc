//! Weights reconstruction for the CMS barrel calorimeter: a pulse's amplitude and timing from
//! its 16 samples, as in CMSSW's Phase 2 producers.
//!
//! ```
//! use hipkiln::kernels::ecal::{Ecal, Weights};
//! use hipkiln::{Backend, Device};
//!
//! let ecal = Ecal::new(&Device::open(Backend::Host, 0)?, Weights::default())?;
//! let pulse = [12, 12, 12, 91, 659, 1012, 767, 394, 161, 61, 26, 16, 13, 12, 12, 12];
//! let hits = ecal.run(&[pulse], None)?;
//! assert!((hits.amplitude[0] - 9955.35).abs() < 0.05);
//! # Ok::<(), hipkiln::Error>(())
//! ```

mod batches;

use std::sync::Mutex;

use super::{LIBRARY, host_memory};
use crate::error::fail;
use crate::{Buffer, Device, Grid, Kernel, Result, Slice, Stream};

/// One crystal's samples: the ADC count in bits 0 to 11, and the gain id in bit 12.
pub type Channel = [u16; 16];

/// The flag of a channel in which a sample has gain id 1.
pub const GAIN_SWITCHED: u32 = 1 << 5;

/// What the kernel needs of the channels' address.
const ALIGNMENT: usize = 16;
const BLOCK: usize = 256;
/// Channels in one launch. The host vectorises no larger grid.
const LAUNCH: usize = 1 << 28;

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
    /// Always 1, as in CMSSW.
    pub amplitude_error: Vec<f32>,
    /// The timing estimate, which is not divided by the amplitude.
    pub jitter: Vec<f32>,
    /// [`GAIN_SWITCHED`], or 0.
    pub flags: Vec<u32>,
    /// The detector ids, if any were given.
    pub ids: Option<Vec<u32>>,
}

/// Room on a device for the results of [`Ecal::run_on`], with the meanings of [`Hits`].
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceHits {
    /// The pulse's height.
    pub amplitude: Buffer<f32>,
    /// Set to 1 once, by [`DeviceHits::new`].
    pub amplitude_error: Buffer<f32>,
    /// The timing estimate.
    pub jitter: Buffer<f32>,
    /// [`GAIN_SWITCHED`], or 0.
    pub flags: Buffer<u32>,
    /// Written only by a run that is given ids.
    pub ids: Buffer<u32>,
}

impl DeviceHits {
    /// Room for up to `len` channels. Any number of runs may use it.
    pub fn new(device: &Device, len: usize) -> Result<DeviceHits> {
        let mut amplitude_error = device.zeros(len)?;
        device.stream()?.fill(&mut amplitude_error, 1.0)?;
        Ok(DeviceHits {
            amplitude: device.zeros(len)?,
            amplitude_error,
            jitter: device.zeros(len)?,
            flags: device.zeros(len)?,
            ids: device.zeros(len)?,
        })
    }

    /// The most channels that it takes. The user may have replaced any of its buffers.
    fn room(&self) -> usize {
        let floats = self.amplitude.len().min(self.jitter.len());
        floats.min(self.flags.len()).min(self.ids.len())
    }
}

/// The buffers that the kernel writes.
struct Outputs<'a> {
    amplitude: &'a mut Buffer<f32>,
    jitter: &'a mut Buffer<f32>,
    flags: &'a mut Buffer<u32>,
}

/// The reconstruction, ready on one device. Several threads may use it at once.
#[derive(Debug)]
pub struct Ecal {
    device: Device,
    kernel: Kernel,
    /// `Weights` of `hip/ecal.hip`.
    weights: [f32; 34],
    /// Kept between runs, as pinning memory takes longer than an event does.
    idle: Mutex<Vec<batches::Pipeline>>,
}

impl Ecal {
    /// Loads the kernel. A weight or gain that is not finite is an error.
    pub fn new(device: &Device, weights: Weights) -> Result<Ecal> {
        let all = [&weights.amplitude[..], &weights.time, &weights.gains].concat();
        if let Some(bad) = all.iter().find(|value| !value.is_finite()) {
            fail!(
                Invalid,
                "weights and gains must be finite, but one is {bad}"
            );
        }
        let kernel = device.load(&LIBRARY, "ecal")?.kernel("ecal")?;
        let weights = std::array::from_fn(|at| all[at]);
        Ok(Ecal {
            device: device.clone(),
            kernel,
            weights,
            idle: Mutex::default(),
        })
    }

    /// Reconstructs any number of channels, from one event or many.
    ///
    /// A GPU takes them in batches, whose copies overlap each other's kernels.
    pub fn run(&self, channels: &[Channel], ids: Option<&[u32]>) -> Result<Hits> {
        let len = channels.len();
        check_ids(len, ids.map(<[u32]>::len))?;
        let columns = 4 + usize::from(ids.is_some());
        host_memory::check(
            format_args!("the hits of {len} channels"),
            4 * (columns * len) as u64,
        )?;
        let mut hits = Hits {
            amplitude: host_memory::zeros(len)?,
            amplitude_error: host_memory::zeros(len)?,
            jitter: host_memory::zeros(len)?,
            flags: host_memory::zeros(len)?,
            ids: ids.map(<[u32]>::to_vec),
        };
        batches::run(self, channels, &mut hits)?;
        Ok(hits)
    }

    /// Queues the reconstruction of channels that are on the device, into the start of `hits`.
    pub fn run_on<'a>(
        &self,
        stream: &Stream,
        channels: impl Into<Slice<'a, Channel>>,
        ids: Option<Slice<u32>>,
        hits: &mut DeviceHits,
    ) -> Result<()> {
        let channels = channels.into();
        let len = channels.len();
        let room = hits.room();
        check_ids(len, ids.map(|ids| ids.len()))?;
        if len > room {
            fail!(
                Invalid,
                "there are {len} channels, but the hits have room for {room}"
            );
        }
        let outputs = Outputs {
            amplitude: &mut hits.amplitude,
            jitter: &mut hits.jitter,
            flags: &mut hits.flags,
        };
        self.launch(stream, channels, outputs)?;
        if let Some(ids) = ids {
            stream.copy(ids, hits.ids.slice_mut(..len)?)?;
        }
        Ok(())
    }

    fn launch(&self, stream: &Stream, channels: Slice<Channel>, outputs: Outputs) -> Result<()> {
        if channels.as_ptr().addr() % ALIGNMENT != 0 {
            fail!(
                Invalid,
                "the channels must start on a multiple of {ALIGNMENT} bytes"
            );
        }
        let mut start = 0;
        while start < channels.len() {
            // Whole blocks first, and then one short block.
            let left = (channels.len() - start).min(LAUNCH);
            let block = left.min(BLOCK);
            let part = start..start + left / block * block;
            let grid = Grid::elements(part.len()).block(block as u32);
            start = part.end;
            let arguments = (
                channels.slice(part.clone())?,
                outputs.amplitude.slice_mut(part.clone())?,
                outputs.jitter.slice_mut(part.clone())?,
                outputs.flags.slice_mut(part)?,
                self.weights,
            );
            // SAFETY: each thread has one element of each slice, and only reads the channel.
            unsafe { self.kernel.launch_on(stream, grid, arguments)? };
        }
        Ok(())
    }
}

fn check_ids(channels: usize, ids: Option<usize>) -> Result<()> {
    match ids {
        Some(ids) if ids != channels => {
            fail!(Invalid, "there are {channels} channels, but {ids} ids")
        }
        _ => Ok(()),
    }
}
