//! The commands that run the library's workloads on files.

mod ecal;
mod npy;

use hipkiln::kernels::LIBRARY;
use hipkiln::{Backend, Device};

use crate::output::tell;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Reconstruct ECAL amplitudes and timing from digitised samples
    Ecal(ecal::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Ecal(args) => ecal::run(args),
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
