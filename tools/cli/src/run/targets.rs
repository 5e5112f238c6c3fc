//! The list of `run -t`: gives it to the command, and finds the compiles that ignored it.

use std::collections::BTreeMap;
use std::process::Command;

use hipkiln_build::Build;
use hipkiln_engine::{Error, Job, resolve_targets};
use hipkiln_object::Target;

use crate::progress;
use hipkiln_io::output::tell;
use hipkiln_measure::report::{TargetCount, is_probe};

/// The targets in these lists. No compiler is asked, as the build may bring its own.
pub fn resolve(lists: &[String]) -> Result<Vec<Target>, Error> {
    let mut notes = Vec::new();
    let targets = resolve_targets(&lists.join(";"), "the target list", &mut notes)?;
    if targets.is_empty() && !lists.is_empty() {
        // As for a build, an empty list leaves the choice to the variables.
        return Build::new().target_list(&mut progress::tell_news);
    }
    for note in notes {
        tell(format_args!("hipkiln: {note}"));
    }
    Ok(targets)
}

pub fn amd_ids(targets: &[Target]) -> Vec<String> {
    targets
        .iter()
        .filter_map(|target| Some(target.amd()?.to_string()))
        .collect()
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

/// How many compiles, cached or not, were for each target whose processor serves none in the list.
pub fn others(jobs: &[Job], list: &[Target]) -> Vec<TargetCount> {
    let mut wanted: Vec<_> = list
        .iter()
        .filter_map(|it| Some(it.amd()?.processor))
        .collect();
    let generics: Vec<_> = wanted
        .iter()
        .filter_map(|processor| processor.generic())
        .collect();
    wanted.extend(generics);
    let mut counts = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.kind == "compile") {
        let Ok(Target::Amd(target)) = job.target.parse() else {
            continue;
        };
        if !list.is_empty() && !is_probe(job) && !wanted.contains(&target.processor) {
            *counts.entry(job.target.clone()).or_default() += 1;
        }
    }
    TargetCount::list(counts)
}
