//! What a build would run, why, and what it would cost.

mod model;
mod sample;

use std::collections::BTreeMap;

use hipkiln_engine::error::Result;
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::executor::Executor;
use hipkiln_engine::graph::{Graph, JobId, Outcome, State};
use hipkiln_jobs::Pool;
use hipkiln_object::Target;
use serde::Serialize;

use self::model::{Cost, Model};
use crate::library::Library;

/// The result of [`crate::Build::plan`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The whole build.
    #[serde(flatten)]
    pub total: Estimate,
    /// Each target's share, which is what dropping it would save.
    pub targets: Vec<Estimate>,
    /// How many jobs can run at once.
    pub tokens: usize,
    /// How many jobs were run just now, as a sample. Their results are in the cache.
    pub sampled: usize,
    /// The jobs that would run. What a generator would write is not among them until it has run.
    pub jobs: Vec<Planned>,
}

/// The expected cost of some jobs.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The target, except in the total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// How many jobs would run.
    pub to_run: usize,
    /// How many are cached.
    pub cached: usize,
    /// How many of those to run are not in the figures, as nothing like them has been measured.
    pub unknown: usize,
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The time with the tokens and memory at hand.
    pub wall_seconds: f64,
    /// The peak memory of the largest job.
    pub peak_rss_bytes: u64,
}

/// A job that would run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Planned {
    /// As in [`crate::Job`].
    pub kind: String,
    /// Its module.
    pub module: String,
    /// Its target.
    pub target: String,
    /// Its source file.
    pub source: Option<String>,
    /// Why it is not cached.
    pub reason: String,
    /// Its expected user plus system time.
    pub cpu_seconds: Option<f64>,
    /// Its expected peak memory.
    pub peak_rss_bytes: Option<u64>,
}

/// Walks the graph of a dry run, in which every job that misses is held back.
pub(super) fn forecast(
    library: &mut Library,
    executor: &mut Executor,
    sample: bool,
) -> Result<Forecast> {
    library.work(executor)?;
    if sample {
        sample::run(library, executor)?;
    }
    add_up(executor)
}

fn add_up(executor: &Executor) -> Result<Forecast> {
    let graph = &executor.graph;
    let jobs = jobs_in_order(graph);
    let model = fit_model(executor, &jobs);

    let mut forecast = Forecast {
        tokens: executor.pool.jobs(),
        ..Forecast::default()
    };
    // The total has no target.
    let mut sums: BTreeMap<Option<Target>, Sum> = BTreeMap::new();
    for id in jobs {
        let rows = [None, graph.job(id).label.target];
        if let State::Done(outcome) = graph.state(id) {
            if outcome == Outcome::Ran {
                forecast.sampled += 1;
            }
            for row in rows {
                sums.entry(row).or_default().estimate.cached += 1;
            }
            continue;
        }
        let cost = expected_cost(executor, &model, id);
        for row in rows {
            sums.entry(row).or_default().add(cost);
        }
        forecast.jobs.push(planned(executor, id, cost)?);
    }
    for (target, sum) in sums {
        let estimate = sum.into_estimate(target, executor.pool);
        match target {
            None => forecast.total = estimate,
            Some(_) => forecast.targets.push(estimate),
        }
    }
    Ok(forecast)
}

/// The jobs that a report would list: by module, and then the precompiled headers.
fn jobs_in_order(graph: &Graph) -> Vec<JobId> {
    let mut jobs: Vec<JobId> = graph.ids().collect();
    jobs.retain(|&id| graph.job(id).label.kind != Kind::Probe);
    jobs.sort_by_key(|&id| {
        let job = graph.job(id);
        (job.label.kind == Kind::Precompile, job.owner)
    });
    jobs
}

fn fit_model(executor: &Executor, jobs: &[JobId]) -> Model {
    let mut measured = Vec::new();
    for &id in jobs {
        let label = &executor.graph.job(id).label;
        if let Some(last) = executor.history.get(label) {
            measured.push((label, last));
        }
    }
    Model::fit(&measured)
}

/// What the job cost when it last ran in the same way, or else what the model says.
fn expected_cost(executor: &Executor, model: &Model, id: JobId) -> Option<Cost> {
    let label = &executor.graph.job(id).label;
    let precompiled = executor.has_helpers(id);
    match executor.history.get(label) {
        Some(last) if last.precompiled == precompiled => Some(Cost::of(&last)),
        _ => model.guess(label, precompiled),
    }
}

fn planned(executor: &Executor, id: JobId, cost: Option<Cost>) -> Result<Planned> {
    let job = executor.graph.job(id).label.job();
    Ok(Planned {
        kind: job.kind,
        module: job.module,
        target: job.target,
        source: job.source,
        reason: executor.reason(id)?,
        cpu_seconds: cost.map(|cost| cost.cpu_seconds),
        peak_rss_bytes: cost.map(|cost| cost.peak_rss_bytes),
    })
}

/// An estimate that is being added up. Its wall time is that of one job after another.
#[derive(Default)]
struct Sum {
    estimate: Estimate,
    longest_seconds: f64,
}

impl Sum {
    /// Adds a job that would run.
    fn add(&mut self, cost: Option<Cost>) {
        let estimate = &mut self.estimate;
        estimate.to_run += 1;
        let Some(cost) = cost else {
            estimate.unknown += 1;
            return;
        };
        estimate.cpu_seconds += cost.cpu_seconds;
        estimate.wall_seconds += cost.wall_seconds;
        estimate.peak_rss_bytes = estimate.peak_rss_bytes.max(cost.peak_rss_bytes);
        self.longest_seconds = self.longest_seconds.max(cost.wall_seconds);
    }

    /// Spreads the wall time over as many jobs as the tokens and the memory allow at once.
    fn into_estimate(self, target: Option<Target>, pool: &Pool) -> Estimate {
        let mut estimate = self.estimate;
        let fit_in_memory = pool.memory() / estimate.peak_rss_bytes.max(1);
        let at_once = fit_in_memory.clamp(1, pool.jobs() as u64);
        estimate.wall_seconds = (estimate.wall_seconds / at_once as f64).max(self.longest_seconds);
        estimate.target = target.map(|target| target.to_string());
        estimate
    }
}
