//! The arguments that the programs share.

use hipkiln::kernels::LIBRARY;
use hipkiln::{Backend, Device};
use hipkiln_io::output::tell;

/// Where a workload runs.
#[derive(clap::Args)]
pub struct Placement {
    /// hip, cuda or host [default: HIPKILN_BACKEND, else a GPU if there is one]
    #[arg(long)]
    backend: Option<Backend>,
    /// The device's number, as `hipkiln devices` shows it [default: the best]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

impl Placement {
    /// Picks the device, and says which it is.
    pub fn open(&self) -> hipkiln::Result<Device> {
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

/// Parses an argument such as `10,1`.
pub fn two_numbers(text: &str) -> Result<[f64; 2], &'static str> {
    let (first, second) = text
        .split_once(',')
        .ok_or("give two numbers with a comma between")?;
    Ok([number(first)?, number(second)?])
}

/// Parses an argument that the kernels take in single precision.
pub fn number(text: &str) -> Result<f64, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(number) if (number as f32).is_finite() => Ok(number),
        _ => Err("not a finite number"),
    }
}
