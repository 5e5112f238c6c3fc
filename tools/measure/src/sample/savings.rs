//! Estimates what the targets that launchers dropped would have cost.

use std::collections::{BTreeMap, HashMap};

use hipkiln_engine::Job;

/// What is known of one launcher's line.
#[derive(Default)]
struct Launch {
    dropped: Vec<String>,
    /// Each target that stayed, with what its compiles cost now or when they were cached.
    kept: BTreeMap<String, f64>,
    package: String,
}

/// It takes each dropped target to cost as much as the mean of those that stayed on the same line.
#[derive(Default)]
pub struct Dropping {
    open: HashMap<i32, Launch>,
    /// From how many lines each target was dropped.
    pub counts: BTreeMap<String, u64>,
    /// CPU seconds by package.
    pub saved: BTreeMap<String, f64>,
}

impl Dropping {
    pub fn begin(&mut self, pid: i32, dropped: Vec<String>) {
        for target in &dropped {
            *self.counts.entry(target.clone()).or_default() += 1;
        }
        self.open.insert(
            pid,
            Launch {
                dropped,
                ..Launch::default()
            },
        );
    }

    pub fn add(&mut self, pid: i32, job: &Job) {
        let is_device_compile = job.kind == "compile" && job.target.starts_with("gfx");
        if let Some(line) = self.open.get_mut(&pid).filter(|_| is_device_compile) {
            let cost = job.cpu_seconds + job.saved_cpu_seconds;
            *line.kept.entry(job.target.clone()).or_default() += cost;
            line.package = job.package.clone().unwrap_or_default();
        }
    }

    pub fn end(&mut self, pid: i32) {
        let Some(Launch {
            dropped,
            kept,
            package,
        }) = self.open.remove(&pid)
        else {
            return;
        };
        if kept.is_empty() {
            return;
        }
        // Where the list's entry has replaced a processor's, one compile for that processor stays.
        let processor = |id: &str| id.split(':').next().map(String::from);
        let is_replacement = |id: &&String| dropped.iter().any(|it| processor(it) == processor(id));
        let spared = dropped
            .len()
            .saturating_sub(kept.keys().filter(is_replacement).count());
        let mean = kept.values().sum::<f64>() / kept.len() as f64;
        *self.saved.entry(package).or_default() += mean * spared as f64;
    }
}
