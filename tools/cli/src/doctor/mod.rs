//! `hipkiln doctor`: looks at all that a build needs, and tries one.

mod finding;
mod gpus;
mod settings;
mod toolchain;
mod trial;

use std::path::Path;

use anyhow::Context;
use hipkiln_build::Build;
use hipkiln_engine::base::paths::current_dir;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_io::output::{print, print_json};
use hipkiln_jobs::TemporaryFolder;

use self::finding::{Finding, none_failed};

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
    let out = TemporaryFolder::new("hipkiln-doctor-")
        .context("cannot make a temporary folder; check TMPDIR")?;
    let findings = examine(&args, out.path())?;
    let ok = none_failed(&findings);
    if args.json {
        print_json(&serde_json::json!({ "ok": ok, "findings": findings }))?;
    } else {
        for finding in &findings {
            print(finding)?;
        }
    }
    anyhow::ensure!(ok, "a build would fail; the cure is given above");
    Ok(())
}

/// The trial's files go into `out`.
fn examine(args: &Args, out: &Path) -> anyhow::Result<Vec<Finding>> {
    let variables = Variables::of_process();
    let dir = current_dir()?;
    let mut trial_build = Build::new();
    for flag in &args.flags {
        trial_build.flag(flag);
    }
    let mut build = trial_build.clone();
    build.targets(args.targets.join(";"));
    if Path::new("kiln.toml").exists() {
        build.manifest("kiln.toml");
    }

    let (of_targets, named) = settings::targets(&build);
    let targets = named.unwrap_or_else(trial::default_targets);
    let toolchain = Toolchain::find(&variables, &dir);
    let mut findings = toolchain::examine(&toolchain, &variables, &dir, &targets);
    findings.push(of_targets);
    findings.extend(settings::limits(&variables));
    findings.push(settings::cache(&build));
    if none_failed(&findings) {
        findings.push(trial::build(trial_build, &targets, out));
        findings.extend(trial::launcher(&toolchain, &targets, out));
    }
    findings.extend(gpus::examine(&out.join(trial::BUNDLE)));
    Ok(findings)
}
