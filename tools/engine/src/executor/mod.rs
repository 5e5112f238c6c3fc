//! Walks the graph: looks each job up once its inputs are ready, and runs those that it does not
//! find. Nothing else reads or writes a job's result in the store.
//!
//! A planner adds jobs to [`Executor::graph`], and calls [`Executor::next`] for each result in
//! turn. It may add more jobs between two calls, as when a generator or a probe has finished.

mod completion;
mod cut_off;
mod dispatch;
mod headers;
mod history;
mod keep;
mod lookup;
mod node;
mod options;
mod places;
mod protocol;
mod remote;
mod verify;

use std::collections::{HashMap, HashSet};
use std::hash::RandomState;
use std::sync::Arc;

use hipkiln_jobs::Pool;

use self::headers::Headers;
pub use self::history::{History, LastRun};
pub use self::node::serve_node;
pub use self::options::Options;
use self::protocol::{Task, TaskResult};
use self::remote::Lookups;
use crate::action::{Action, Answer, Probe};
use crate::artifact::Artifact;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::events::label::{Kind, Label};
use crate::events::progress::{Event, Progress};
use crate::events::report::{self, Report};
use crate::events::reporter::{Reporter, Start};
use crate::graph::{Graph, Job, JobId, Outcome, State};
use crate::store::cache::RemoteFailure;

type Queue<'s, 'e> = hipkiln_jobs::Queue<'s, 'e, Arc<Task>, TaskResult>;

pub struct Executor<'a, 's, 'e> {
    pub context: &'a Context<'a>,
    pub pool: &'a Pool,
    pub graph: Graph,
    pub reporter: Reporter<'a>,
    pub history: History,
    /// Whether some result could not be cached, so that the next build must run its job again.
    pub any_uncacheable: bool,
    options: &'a Options,
    queue: &'a mut Queue<'s, 'e>,
    lookups: Lookups<'a>,
    savings: HashMap<JobId, dispatch::Saving>,
    headers: Headers,
    /// The jobs that have been looked up, and have to run.
    missed: HashMap<JobId, dispatch::Missed>,
    /// The probes in the queue. Their answers may bring more users for a header, so its choice waits.
    probes: HashSet<JobId>,
    /// The jobs that a dry run is to run all the same.
    released: HashSet<JobId>,
    /// The groups of sibling jobs of which one has been queued.
    begun: HashSet<u32>,
    /// After a failure, only this job's siblings still start.
    failed: Option<Label>,
    /// Chooses the jobs to verify.
    random: RandomState,
}

/// A job that has ended.
pub struct Finished {
    pub job: Arc<Job>,
    /// Its result, or else what it printed as it failed.
    pub result: std::result::Result<Arc<Artifact>, String>,
}

/// Calls `body` with an executor of an empty graph. Whatever still runs afterwards is stopped.
pub fn run<T>(
    context: &Context,
    pool: &Pool,
    progress: &mut dyn Progress,
    start: Start,
    options: &Options,
    body: impl FnOnce(&mut Executor) -> Result<T>,
) -> Result<(T, Report)> {
    if let Some(warning) = pool.warning() {
        progress.event(Event::Note(&warning));
    }
    let cluster = options
        .slurm
        .as_ref()
        .map(|program| node::Cluster::new(context, program))
        .transpose()?;
    let allocation = cluster.as_ref().map(|cluster| &cluster.allocation);

    let work = |task: &Arc<Task>, runner: &mut hipkiln_jobs::Runner| {
        protocol::execute(context, task, runner)
    };
    let walk = |queue: &mut Queue, lookups: Lookups| {
        let reporter = Reporter::new(progress, start, pool.jobs(), context.origin.package.clone());
        let mut executor = Executor {
            context,
            pool,
            graph: Graph::default(),
            reporter,
            history: History::new(context.state.clone(), &options.project),
            any_uncacheable: false,
            options,
            queue,
            lookups,
            savings: HashMap::new(),
            headers: Headers::default(),
            missed: HashMap::new(),
            probes: HashSet::new(),
            released: HashSet::new(),
            begun: HashSet::new(),
            failed: None,
            random: RandomState::new(),
        };
        (body(&mut executor), executor.close())
    };
    let (result, report) = pool.run_on(allocation, work, |queue| {
        std::thread::scope(|scope| walk(queue, Lookups::new(scope, context)))
    });
    pool.check()?;
    Ok((result?, report))
}

impl Executor<'_, '_, '_> {
    /// Works until one of the planner's jobs has ended. `None` means that no more can.
    pub fn next(&mut self) -> Result<Option<Finished>> {
        loop {
            self.pool.check()?;
            let finished = if let Some(id) = self.graph.next_ready() {
                self.examine(id)?
            } else if let Some((id, found)) = self.lookups.next_answer() {
                self.settle(id, found, true)?
            } else if self.is_time_to_choose_headers() {
                self.choose_headers()?;
                None
            } else {
                let Some(event) = self.queue.wait()? else {
                    return Ok(None);
                };
                self.handle(event)?
            };
            let is_planners = |done: &Finished| {
                !matches!(
                    done.job.action,
                    Action::Precompile(_) | Action::CheckMacros(_)
                )
            };
            if let Some(finished) = finished.filter(is_planners) {
                return Ok(Some(finished));
            }
        }
    }

    /// The more compiles have missed, the better the choice. But a long run of look-ups must not keep
    /// them all from starting.
    fn is_time_to_choose_headers(&self) -> bool {
        let enough = if self.lookups.pending > 0 {
            remote::MOST_AT_ONCE
        } else {
            1
        };
        self.headers.undecided.len() >= enough && self.probes.is_empty()
    }

    /// Answers one probe, while the graph holds nothing else that is unfinished.
    pub fn ask(&mut self, probe: Probe) -> Result<Answer> {
        self.graph.add(Job::probe(probe));
        let finished = self.next()?.expect("a probe always runs");
        Answer::of(&*finished.result.map_err(Error::Toolchain)?)
    }

    fn finish(
        &mut self,
        id: JobId,
        outcome: Outcome,
        result: std::result::Result<Artifact, String>,
    ) -> Finished {
        let result = result.map(Arc::new);
        self.missed.remove(&id);
        self.probes.remove(&id);
        self.graph.finish(id, outcome, result.as_ref().ok());
        Finished {
            job: self.graph.job(id).clone(),
            result,
        }
    }

    /// Stores what this build has learnt, and keeps the cache within its limit.
    fn close(self) -> Report {
        let Executor {
            context,
            graph,
            mut reporter,
            history,
            queue,
            lookups,
            savings,
            ..
        } = self;
        drop(lookups);
        reporter.overhead.cpu_seconds += queue.end_steps();
        for id in graph
            .ids()
            .filter(|&id| graph.state(id) == State::Done(Outcome::Hit))
        {
            let label = &graph.job(id).label;
            if label.kind != Kind::Probe {
                // A plain build would not have made a header, so finding one saves it nothing.
                let saving = savings.get(&id).filter(|_| label.kind != Kind::Precompile);
                let saving = saving.copied().unwrap_or_default();
                reporter.jobs.push(report::Job {
                    cached: true,
                    remote: saving.is_remote,
                    saved_cpu_seconds: saving.cpu_seconds.into(),
                    ..reporter.job(label)
                });
            }
        }
        drop(graph);
        history.save();
        // The uploads read the cache's files, so they come before its eviction.
        let cache = context
            .state
            .0
            .as_ref()
            .filter(|_| self.pool.check().is_ok());
        if let Some(RemoteFailure { text, is_new }) = cache.and_then(|cache| cache.close_remote()) {
            // A run says it once for all its builds, and where no build system hides it.
            let is_set = |name| context.variables.undeclared(name).is_some();
            if is_set("HIPKILN_EXE") && is_set("HIPKILN_JOURNAL") {
                reporter.note_for_run(&text);
            } else if is_new {
                reporter.note(&text);
            }
        }
        let flushed = context
            .state
            .0
            .as_ref()
            .map_or(Ok(()), |cache| cache.flush());
        if let Some(error) = context.store_failure.get().or(flushed.as_ref().err()) {
            reporter.note(&format!("some results were not cached: {error}"));
        }
        reporter.report()
    }
}
