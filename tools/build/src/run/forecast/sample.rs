//! Runs a few of the jobs that have never been measured, so that a forecast has costs to go by.

use hipkiln_engine::error::Result;
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::executor::Executor;
use hipkiln_engine::graph::{Graph, JobId, State};

use crate::library::Library;

/// Besides one module for every target, a sample takes up to this many jobs…
const MOST_JOBS: usize = 24;
/// …and no more than one in this many.
const SHARE: usize = 8;
/// Steps of this share of the list keep clear of the periods in a grid of variants.
const GOLDEN_RATIO: f64 = 0.618_033_988_75;

pub(super) fn run(library: &mut Library, executor: &mut Executor) -> Result<()> {
    // Only running a generator tells how many jobs it stands for.
    for id in unmeasured(executor, Kind::Generate) {
        executor.release(id);
    }
    library.work(executor)?;
    for kind in [Kind::Compile, Kind::Assemble] {
        for id in choose(&executor.graph, &unmeasured(executor, kind)) {
            executor.release(id);
        }
    }
    library.work(executor)
}

/// The jobs of one kind that would run and have no history, in the order of their modules.
fn unmeasured(executor: &Executor, kind: Kind) -> Vec<JobId> {
    let graph = &executor.graph;
    let mut found = Vec::new();
    for id in graph.ids() {
        let label = &graph.job(id).label;
        let would_run = !matches!(graph.state(id), State::Done(_));
        if would_run && label.kind == kind && executor.history.get(label).is_none() {
            found.push(id);
        }
    }
    found.sort_by_key(|&id| graph.job(id).owner);
    found
}

/// One module for every target, and others spread evenly.
fn choose(graph: &Graph, jobs: &[JobId]) -> Vec<JobId> {
    let Some(&middle) = jobs.get(jobs.len() / 2) else {
        return Vec::new();
    };
    let mut sample = jobs.to_vec();
    sample.retain(|&id| graph.job(id).label.is_sibling(&graph.job(middle).label));
    for step in 1..=MOST_JOBS.min(jobs.len() / SHARE) {
        let place = (step as f64 * GOLDEN_RATIO).fract() * jobs.len() as f64;
        sample.push(jobs[place as usize]);
    }
    sample
}
