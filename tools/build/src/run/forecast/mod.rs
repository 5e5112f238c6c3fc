//! What a build would run, why, and what it would cost.

mod model;

use std::collections::BTreeMap;

use hipkiln_object::Target;
use serde::Serialize;

use self::model::{Mean, Model};
use crate::library::Library;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::executor::Executor;
use hipkiln_engine::graph::{JobId, Outcome, State};

/// Besides one module for every target, a sample takes up to this many jobs…
const SAMPLE: usize = 24;
/// …and no more than one in this many.
const SAMPLE_SHARE: usize = 8;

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
    /// How many of those to run are left out of the figures, as nothing like them has been measured.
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
pub(crate) fn forecast(
    library: &mut Library,
    executor: &mut Executor,
    sample: bool,
) -> Result<Forecast> {
    library.work(executor)?;
    if sample {
        // Only running a generator tells how many jobs it stands for.
        for id in unmeasured(executor, Kind::Generate) {
            executor.release(id);
        }
        library.work(executor)?;
        for kind in [Kind::Compile, Kind::Assemble] {
            for id in choose_sample(executor, &unmeasured(executor, kind)) {
                executor.release(id);
            }
        }
        library.work(executor)?;
    }
    add_up(executor)
}

/// The jobs of one kind that would run and have no history, in the order of their modules.
fn unmeasured(executor: &Executor, kind: Kind) -> Vec<JobId> {
    let (graph, mut found) = (&executor.graph, Vec::new());
    for id in graph
        .ids()
        .filter(|&id| !matches!(graph.state(id), State::Done(_)))
    {
        let label = &graph.job(id).label;
        if label.kind == kind && executor.history.get(label).is_none() {
            found.push(id);
        }
    }
    found.sort_by_key(|&id| graph.job(id).owner);
    found
}

/// One module for every target, and others spread evenly.
fn choose_sample(executor: &Executor, jobs: &[JobId]) -> Vec<JobId> {
    let Some(&middle) = jobs.get(jobs.len() / 2) else {
        return Vec::new();
    };
    let label = |id: JobId| &executor.graph.job(id).label;
    let mut sample: Vec<JobId> = jobs
        .iter()
        .copied()
        .filter(|&id| label(id).is_sibling(label(middle)))
        .collect();
    for step in 1..=SAMPLE.min(jobs.len() / SAMPLE_SHARE) {
        // Steps of the golden ratio keep clear of the periods in a grid of variants.
        let place = (step as f64 * 0.618_033_988_75).fract() * jobs.len() as f64;
        sample.push(jobs[place as usize]);
    }
    sample
}

fn add_up(executor: &Executor) -> Result<Forecast> {
    let Executor {
        graph,
        history,
        pool,
        ..
    } = executor;
    let mut jobs: Vec<JobId> = graph
        .ids()
        .filter(|&id| graph.job(id).label.kind != Kind::Probe)
        .collect();
    jobs.sort_by_key(|&id| {
        (
            graph.job(id).label.kind == Kind::Precompile,
            graph.job(id).owner,
        )
    });
    let labels = jobs.iter().map(|&id| &graph.job(id).label);
    let measured: Vec<_> = labels
        .filter_map(|label| Some((label, history.get(label)?)))
        .collect();
    let model = Model::fit(&measured);

    let mut forecast = Forecast {
        tokens: pool.jobs(),
        ..Forecast::default()
    };
    // The total and each target's estimate, with the wall time of its longest job.
    let mut rows: BTreeMap<Option<Target>, (Estimate, f64)> = BTreeMap::new();
    for id in jobs {
        let label = &graph.job(id).label;
        if let State::Done(outcome) = graph.state(id) {
            forecast.sampled += usize::from(outcome == Outcome::Ran);
            for row in [None, label.target] {
                rows.entry(row).or_default().0.cached += 1;
            }
            continue;
        }
        let precompiled = executor.has_helpers(id);
        let own = history
            .get(label)
            .filter(|last| last.precompiled == precompiled);
        let guess = own
            .as_ref()
            .map(Mean::of)
            .or_else(|| model.guess(label, precompiled));
        let Mean {
            cpu, wall, memory, ..
        } = guess.unwrap_or_default();
        for row in [None, label.target] {
            let (estimate, longest) = rows.entry(row).or_default();
            estimate.to_run += 1;
            estimate.unknown += usize::from(guess.is_none());
            estimate.cpu_seconds += cpu;
            estimate.wall_seconds += wall;
            estimate.peak_rss_bytes = estimate.peak_rss_bytes.max(memory);
            *longest = longest.max(wall);
        }
        let hipkiln_engine::events::report::Job {
            kind,
            module,
            target,
            source,
            ..
        } = label.job();
        let (cpu_seconds, peak_rss_bytes) = guess.map(|guess| (guess.cpu, guess.memory)).unzip();
        let reason = executor.reason(id)?;
        forecast.jobs.push(Planned {
            kind,
            module,
            target,
            source,
            reason,
            cpu_seconds,
            peak_rss_bytes,
        });
    }
    for (target, (mut estimate, longest)) in rows {
        let fit_in_memory = pool.memory() / estimate.peak_rss_bytes.max(1);
        let lanes = fit_in_memory.clamp(1, pool.jobs() as u64);
        estimate.wall_seconds = (estimate.wall_seconds / lanes as f64).max(longest);
        estimate.target = target.map(|target| target.to_string());
        match target {
            None => forecast.total = estimate,
            Some(_) => forecast.targets.push(estimate),
        }
    }
    Ok(forecast)
}
