//! The commands that run the library's workloads on files.

#![allow(missing_docs)]

mod ecal;
mod files;
mod hamming;
mod npy;
mod scale_fit;

use hipkiln::kernels::LIBRARY;
use hipkiln::{Backend, Device};

use hipkiln_io::output::tell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Reconstruct ECAL amplitudes and timing from digitised samples
    Ecal(ecal::Args),
    /// Find the pairs of receptor sequences within a Hamming distance, as a sparse matrix
    Hamming(hamming::Args),
    /// Fit the bulk solvent and the anisotropic scale of a crystal model to its data
    ScaleFit(scale_fit::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Ecal(args) => ecal::run(args),
            Command::Hamming(args) => hamming::run(args),
            Command::ScaleFit(args) => scale_fit::run(args),
        }
    }
}

/// Where a workload runs.
#[derive(clap::Args)]
struct Placement {
    /// hip, cuda or host [default: HIPKILN_BACKEND, else a GPU if there is one]
    #[arg(long)]
    backend: Option<Backend>,
    /// The device's number, as `hipkiln devices` shows it [default: the best]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

impl Placement {
    /// Picks the device, and says which it is.
    fn open(&self) -> hipkiln::Result<Device> {
        let device = match (self.backend, self.device) {
            (Some(backend), Some(index)) => Device::open(backend, index)?,
            (Some(backend), None) => Device::best_of(backend, &LIBRARY)?,
            (None, Some(index)) => Device::open(Device::best(&LIBRARY)?.backend(), index)?,
            (None, None) => Device::best(&LIBRARY)?,
        };
        device.code_in(&LIBRARY)?;
        tell(format_args!("hipkiln: running on {device}"));
        Ok(device)
    }
}

/// An error that ends the program with the status of bad arguments.
fn usage(message: impl Into<String>) -> anyhow::Error {
    hipkiln_engine::Error::Usage(message.into()).into()
}

/// Parses an argument such as `10,1`.
fn two_numbers(text: &str) -> Result<[f64; 2], &'static str> {
    let (first, second) = text
        .split_once(',')
        .ok_or("give two numbers with a comma between")?;
    Ok([number(first)?, number(second)?])
}

/// Parses an argument that the kernels take in single precision.
fn number(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|&it: &f64| (it as f32).is_finite())
        .ok_or("not a finite number")
}
