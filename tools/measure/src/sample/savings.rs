//! Estimates what the targets that launchers dropped would have cost.

use std::collections::{BTreeMap, HashMap};

use hipkiln_engine::Job;

use crate::report::balance::plain_seconds;
use crate::report::names::processor;

/// What is known of one launcher's line.
#[derive(Default)]
struct Launch {
    dropped: Vec<String>,
    /// Each target that stayed, with what its compiles cost now or when they were cached.
    kept: BTreeMap<String, f64>,
    package: String,
}

impl Launch {
    /// Each dropped target is taken to cost as much as the mean of those that stayed.
    fn saved_seconds(&self) -> f64 {
        let mut spared = self.dropped.len();
        for target in self.kept.keys() {
            // Where the list's entry has replaced a processor's, one compile for it stays.
            let mut dropped = self.dropped.iter();
            if dropped.any(|other| processor(other) == processor(target)) {
                spared = spared.saturating_sub(1);
            }
        }
        let mean = self.kept.values().sum::<f64>() / self.kept.len() as f64;
        mean * spared as f64
    }
}

/// The targets that all the launchers of a run have dropped.
#[derive(Default)]
pub struct DroppedTargets {
    /// The launchers that have not ended, by their process.
    open: HashMap<i32, Launch>,
    /// From how many lines each target was dropped.
    pub counts: BTreeMap<String, u64>,
    /// The CPU time that this has saved for each package.
    pub saved_seconds: BTreeMap<String, f64>,
}

impl DroppedTargets {
    pub fn begin_launch(&mut self, pid: i32, dropped: Vec<String>) {
        for target in &dropped {
            *self.counts.entry(target.clone()).or_default() += 1;
        }
        let launch = Launch {
            dropped,
            ..Launch::default()
        };
        self.open.insert(pid, launch);
    }

    pub fn add_job(&mut self, pid: i32, job: &Job) {
        if !["compile", "skipped"].contains(&&*job.kind) || !job.target.starts_with("gfx") {
            return;
        }
        if let Some(launch) = self.open.get_mut(&pid) {
            let cost = plain_seconds(job);
            *launch.kept.entry(job.target.clone()).or_default() += cost;
            launch.package = job.package.clone().unwrap_or_default();
        }
    }

    pub fn end_launch(&mut self, pid: i32) {
        let Some(launch) = self.open.remove(&pid) else {
            return;
        };
        if !launch.kept.is_empty() {
            let seconds = launch.saved_seconds();
            *self.saved_seconds.entry(launch.package).or_default() += seconds;
        }
    }
}
