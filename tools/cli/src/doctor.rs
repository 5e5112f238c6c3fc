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
    args.flags
        .iter()
        .fold(build.targets(args.targets.join(";")), Build::flag);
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
        findings
            .iter()
            .try_for_each(|finding| print(line(finding)))?;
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
    let version = devices.first().and_then(Device::runtime_version);
    let runtime = version.map(|(major, minor)| note("runtime", Ok(format!("HIP {major}.{minor}"))));
    let gpu = |device: &Device| {
        // SAFETY: the code was just compiled from our own source, and is not launched.
        let loaded = trial.exists().then(|| unsafe { device.load_file(trial) });
        match loaded {
            None => Ok(format!("{device}: this user may use it")),
            Some(Ok(_)) => Ok(format!(
                "{device}: this user may use it, and it loads the trial"
            )),
            Some(Err(error)) => Err(error
                .to_string()
                .replace(&format!("{}: ", trial.display()), "")),
        }
    };
    let amd = devices.iter().map(|device| note("AMD GPU", gpu(device)));
    runtime.into_iter().chain(amd).collect()
}

fn line(
    Finding {
        part, health, text, ..
    }: &Finding,
) -> String {
    let mark = match health {
        Health::Ok => "ok",
        Health::Failed => "FAILED",
        _ => "note",
    };
    format!(
        "{mark:<7}{part:<17}{}",
        text.replace('\n', &format!("\n{:24}", ""))
    )
}
