//! This machine's GPUs. One that only builds needs none, so none of their troubles is a failure.

use std::path::Path;

use hipkiln::{Backend, Device};

use super::finding::{Finding, Health};

/// Each AMD GPU also loads the bundle `trial`, if it has been built.
pub fn examine(trial: &Path) -> Vec<Finding> {
    let mut findings = Vec::new();
    match Device::all(Backend::Hip) {
        Ok(devices) => {
            if let Some((major, minor)) = devices.first().and_then(Device::runtime_version) {
                findings.push(Finding::new(
                    "runtime",
                    Health::Ok,
                    format!("HIP {major}.{minor}"),
                ));
            }
            for device in &devices {
                findings.push(Finding::of("AMD GPU", try_gpu(device, trial), Health::Note));
            }
        }
        Err(error) => findings.push(Finding::new("AMD GPU", Health::Note, error)),
    }
    for device in Device::all(Backend::Cuda).unwrap_or_default() {
        findings.push(Finding::new("NVIDIA GPU", Health::Ok, device));
    }
    findings
}

fn try_gpu(device: &Device, trial: &Path) -> Result<String, String> {
    if !trial.exists() {
        return Ok(format!("{device}: this user may use it"));
    }
    // SAFETY: the code was just compiled from our own source, and is not launched.
    match unsafe { device.load_file(trial) } {
        Ok(_) => Ok(format!(
            "{device}: this user may use it, and it loads the trial"
        )),
        Err(error) => {
            let temporary_name = format!("{}: ", trial.display());
            Err(error.to_string().replace(&temporary_name, ""))
        }
    }
}
