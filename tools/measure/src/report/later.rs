//! What the kernels that a build deferred have cost since.

use std::collections::HashSet;

use hipkiln_engine::events::label::Kind;
use hipkiln_engine::store::cache::LocalState;
use hipkiln_ondemand::seconds_spent_later;

use super::combine::combine;
use super::saved::{Program, Saved};

/// Adds a job for each deferred pass of which this cache has seen kernels generated.
pub fn with_later_costs(saved: Saved, state: &LocalState) -> Saved {
    let mut later = Saved::default();
    let mut seen = HashSet::new();
    for deferred in &saved.report.jobs {
        let Some(pass) = deferred.pass.as_ref().filter(|pass| seen.insert(*pass)) else {
            continue;
        };
        let mut job = deferred.clone();
        job.kind = Kind::Generate.name().into();
        job.cached = false;
        job.pass = None;
        job.obstacle = None;
        job.cpu_seconds = seconds_spent_later(state, pass);
        if job.cpu_seconds > 0.0 {
            later.report.cpu_seconds += job.cpu_seconds;
            later.report.jobs.push(job);
        }
    }
    if later.report.jobs.is_empty() {
        return saved;
    }
    later.outside.programs.push(Program {
        name: "(generated later)".into(),
        cpu_seconds: later.report.cpu_seconds,
        ..Program::default()
    });
    combine(vec![saved, later])
}
