//! The list of `run -t`: gives it to the command, and finds the compiles that ignored it.

use std::collections::BTreeMap;
use std::process::Command;

use hipkiln_build::{Build, Error, Job, Target};

use crate::progress;
use crate::report::{TargetCount, is_probe};

/// The targets in these lists, checked against the compiler.
pub fn resolve(lists: &[String]) -> Result<Vec<Target>, Error> {
    if lists.is_empty() {
        return Ok(Vec::new());
    }
    Build::new().targets(lists.join(";")).target_list(&mut progress::tell_news)
}

pub fn amd_ids(targets: &[Target]) -> Vec<String> {
    targets.iter().filter_map(|target| Some(target.amd()?.to_string())).collect()
}

/// Sets every variable from which builds read their targets, each in its own spelling.
pub fn name(command: &mut Command, targets: &[Target]) {
    if targets.is_empty() {
        return;
    }
    let all: Vec<String> = targets.iter().map(ToString::to_string).collect();
    command.env("HIPKILN_TARGETS", all.join(";"));
    let ids = amd_ids(targets);
    for (variable, separator) in [
        ("GPU_TARGETS", ";"),
        ("AMDGPU_TARGETS", ";"),
        ("GPU_ARCHS", ";"),
        ("PYTORCH_ROCM_ARCH", ";"),
        ("HCC_AMDGPU_TARGET", ","),
    ] {
        match ids.is_empty() {
            true => command.env_remove(variable),
            false => command.env(variable, ids.join(separator)),
        };
    }
}

/// Has every launcher below the command hold its line to these targets.
pub fn enforce(command: &mut Command, targets: &[Target]) -> Result<(), Error> {
    let ids = amd_ids(targets);
    if ids.is_empty() {
        let cause = "--only-targets needs an AMD GPU in the list; add one, as in -t gfx90a";
        return Err(Error::Usage(cause.into()));
    }
    command.env("HIPKILN_ONLY_TARGETS", ids.join(";"));
    Ok(())
}

/// How many compiles, cached or not, were for each target whose processor is not in the list.
pub fn others(jobs: &[Job], list: &[Target]) -> Vec<TargetCount> {
    let wanted: Vec<_> = list.iter().filter_map(|target| Some(target.amd()?.processor)).collect();
    let mut counts = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.kind == "compile") {
        let Ok(Target::Amd(target)) = job.target.parse() else { continue };
        if !list.is_empty() && !is_probe(job) && !wanted.contains(&target.processor) {
            *counts.entry(job.target.clone()).or_default() += 1;
        }
    }
    TargetCount::list(counts)
}
