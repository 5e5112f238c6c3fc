//! `hipkiln doctor`.

use std::path::Path;

use anyhow::Context;
use hipkiln::{Backend, Device};
use hipkiln_build::{Build, Finding, Health};
use hipkiln_io::output::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// The targets to try [default: HIPKILN_TARGETS, GPU_TARGETS…, then kiln.toml's]
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Flags for the trial compile
    #[arg(last = true, value_name = "COMPILER-FLAGS")]
    flags: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut build = Build::new();
    build.targets(args.targets.join(";"));
    for flag in &args.flags {
        build.flag(flag);
    }
    if Path::new("kiln.toml").exists() {
        build.manifest("kiln.toml");
    }
    let out = hipkiln_jobs::TemporaryFolder::new("hipkiln-doctor-")
        .context("cannot make a temporary folder; check TMPDIR")?;
    let mut findings = build.examine(out.path(), hipkiln_launcher::try_line)?;
    findings.extend(amd_gpus(&out.path().join("trial.hipfb")));
    for device in Device::all(Backend::Cuda).unwrap_or_default() {
        findings.push(note("NVIDIA GPU", Ok(device.to_string())));
    }

    let ok = findings
        .iter()
        .all(|finding| finding.health != Health::Failed);
    if args.json {
        print_json(&serde_json::json!({ "ok": ok, "findings": findings }))?;
    } else {
        for finding in &findings {
            print(line(finding))?;
        }
    }
    anyhow::ensure!(ok, "a build would fail; the cure is given above");
    Ok(())
}

/// A machine that only builds needs no GPU, so none of its troubles is a failure.
fn note(part: &'static str, found: Result<String, String>) -> Finding {
    Finding::new(part, found, Health::Note)
}

fn amd_gpus(trial: &Path) -> Vec<Finding> {
    let devices = match Device::all(Backend::Hip) {
        Ok(devices) => devices,
        Err(error) => return vec![note("AMD GPU", Err(error.to_string()))],
    };
    let mut findings = Vec::new();
    if let Some((major, minor)) = devices.first().and_then(Device::runtime_version) {
        findings.push(note("runtime", Ok(format!("HIP {major}.{minor}"))));
    }
    for device in &devices {
        findings.push(note("AMD GPU", try_device(device, trial)));
    }
    findings
}

fn try_device(device: &Device, trial: &Path) -> Result<String, String> {
    if !trial.exists() {
        return Ok(format!("{device}: this user may use it"));
    }
    // SAFETY: the code was just compiled from our own source, and is not launched.
    if let Err(error) = unsafe { device.load_file(trial) } {
        // The temporary file's name would tell the user nothing.
        let name = format!("{}: ", trial.display());
        return Err(error.to_string().replace(&name, ""));
    }
    Ok(format!(
        "{device}: this user may use it, and it loads the trial"
    ))
}

fn line(finding: &Finding) -> String {
    let mark = match finding.health {
        Health::Ok => "ok",
        Health::Failed => "FAILED",
        _ => "note",
    };
    let text = finding.text.replace('\n', &format!("\n{:24}", ""));
    format!("{mark:<7}{:<17}{text}", finding.part)
}
