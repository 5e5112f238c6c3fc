//! Finds the compiles that have ignored a run's list of targets.

use std::collections::BTreeMap;

use hipkiln_engine::Job;
use hipkiln_object::Target;

use super::TargetCount;
use super::names::is_probe;

/// How many compiles, cached or not, were for each target whose processor serves none in the list.
pub fn other_targets(jobs: &[Job], list: &[Target]) -> Vec<TargetCount> {
    if list.is_empty() {
        return Vec::new();
    }
    let mut wanted = Vec::new();
    for target in list.iter().filter_map(|target| target.amd()) {
        wanted.push(target.processor);
        wanted.extend(target.processor.generic());
    }
    let mut counts = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.kind == "compile") {
        let Ok(Target::Amd(target)) = job.target.parse() else {
            continue;
        };
        if !is_probe(job) && !wanted.contains(&target.processor) {
            *counts.entry(job.target.clone()).or_default() += 1;
        }
    }
    TargetCount::list(counts)
}
