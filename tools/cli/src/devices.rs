//! `hipkiln devices`.

use hipkiln::{Backend, Device, Target};
use serde_json::json;

use hipkiln_io::output::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut devices, mut unavailable, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for &backend in Backend::ALL {
        let found = Device::all(backend).unwrap_or_else(|error| {
            lines.push(format!("{backend}: no device: {error}"));
            unavailable
                .push(json!({ "backend": backend.to_string(), "reason": error.to_string() }));
            Vec::new()
        });
        for device in found {
            let (code, wave_size) = (code(&device), device.wave_size());
            let gib = device.memory_bytes() as f64 / f64::from(1 << 30);
            lines.push(format!("{device}: {gib:.1} GiB, waves of {wave_size}"));
            lines.push(match &code {
                Ok(target) => format!("  this binary has code for it: {target}"),
                Err(reason) => format!("  {reason}"),
            });
            devices.push(json!({
                "backend": backend.to_string(),
                "index": device.index(),
                "name": device.name(),
                "target": device.target().to_string(),
                "wave_size": wave_size,
                "memory_bytes": device.memory_bytes(),
                "runtime": device.runtime_version().map(|(major, minor)| format!("{major}.{minor}")),
                "code": code.as_ref().ok().map(Target::to_string),
                "no_code_reason": code.err(),
            }));
        }
    }
    if args.json {
        return print_json(&json!({ "devices": devices, "unavailable": unavailable }));
    }
    Ok(print(lines.join("\n"))?)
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
