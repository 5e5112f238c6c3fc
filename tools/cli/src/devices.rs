//! `hipkiln devices`.

use hipkiln::{Backend, Device, Target};
use hipkiln_io::output::{print, print_json};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.json {
        print_as_json()
    } else {
        print_as_text()
    }
}

fn print_as_text() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    for &backend in Backend::ALL {
        match Device::all(backend) {
            Ok(devices) => lines.extend(devices.iter().map(to_text)),
            Err(error) => lines.push(format!("{backend}: no device: {error}")),
        }
    }
    Ok(print(lines.join("\n"))?)
}

fn to_text(device: &Device) -> String {
    let gib = device.memory_bytes() as f64 / f64::from(1 << 30);
    let wave_size = device.wave_size();
    let code = match code(device) {
        Ok(target) => format!("this binary has code for it: {target}"),
        Err(reason) => reason,
    };
    format!("{device}: {gib:.1} GiB, waves of {wave_size}\n  {code}")
}

fn print_as_json() -> anyhow::Result<()> {
    let mut devices = Vec::new();
    let mut unavailable = Vec::new();
    for &backend in Backend::ALL {
        match Device::all(backend) {
            Ok(found) => devices.extend(found.iter().map(|device| to_json(backend, device))),
            Err(error) => unavailable.push(json!({
                "backend": backend.to_string(),
                "reason": error.to_string(),
            })),
        }
    }
    print_json(&json!({ "devices": devices, "unavailable": unavailable }))
}

fn to_json(backend: Backend, device: &Device) -> Value {
    let code = code(device);
    let version = device.runtime_version();
    json!({
        "backend": backend.to_string(),
        "index": device.index(),
        "name": device.name(),
        "target": device.target().to_string(),
        "wave_size": device.wave_size(),
        "memory_bytes": device.memory_bytes(),
        "runtime": version.map(|(major, minor)| format!("{major}.{minor}")),
        "code": code.as_ref().ok().map(Target::to_string),
        "no_code_reason": code.err(),
    })
}

#[cfg(feature = "kernels")]
fn code(device: &Device) -> Result<Target, String> {
    device
        .code_in(&hipkiln::kernels::LIBRARY)
        .map_err(|error| error.to_string())
}

#[cfg(not(feature = "kernels"))]
fn code(_: &Device) -> Result<Target, String> {
    Err("there is no code for it, as this binary was built without the `kernels` feature".into())
}
