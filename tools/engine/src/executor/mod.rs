//! Walks the graph: looks each job up once its inputs are ready, and runs those that it does not
//! find. It knows jobs only as [actions](crate::graph::Action) and [shortcuts](Shortcuts).
//!
//! A planner adds jobs to [`Executor::graph`], and calls [`Executor::next_finished`] for each result
//! in turn. It may add more jobs between two calls, as when a generator or a probe has finished.

mod attempt;
mod completion;
mod dispatch;
mod examine;
mod keep;
pub(crate) mod lookup;
mod node;
mod options;
mod protocol;
mod remote;
mod shortcuts;
mod task;
mod verify;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use hipkiln_jobs::{Pool, Runner};

use self::node::Cluster;
pub use self::node::serve_node;
pub use self::options::Options;
use self::protocol::TaskResult;
use self::remote::Lookups;
pub use self::shortcuts::{Shortcut, Shortcuts};
use self::task::Task;
pub use self::verify::reject;
use crate::context::Context;
use crate::error::Result;
use crate::events::history::History;
use crate::events::label::{Kind, Label};
use crate::events::progress::{Event, Progress};
use crate::events::report::Report;
use crate::events::reporter::{Reporter, Start};
use crate::graph::{Artifact, Graph, Job, JobId, Outcome, Role, State};

type Queue<'s, 'e> = hipkiln_jobs::Queue<'s, 'e, Arc<Task>, TaskResult>;

/// The state of one walk of a graph.
pub struct Executor<'a, 's, 'e> {
    /// What the build's threads share.
    pub context: &'a Context<'a>,
    /// The tokens and the memory.
    pub pool: &'a Pool,
    /// The jobs, to which a planner adds.
    pub graph: Graph,
    /// Speaks to the user.
    pub reporter: Reporter<'a>,
    /// What each job cost when it last ran.
    pub history: History,
    /// Whether some result could not be cached, so that the next build must run its job again.
    pub any_uncacheable: bool,
    /// Its settings.
    pub options: &'a Options,
    queue: &'a mut Queue<'s, 'e>,
    lookups: Lookups<'a>,
    shortcuts: &'a mut dyn Shortcuts,
    savings: HashMap<JobId, Saving>,
    /// The jobs that have been looked up, and have to run.
    missed: HashMap<JobId, Missed>,
    /// Those of them that may yet be given helpers.
    postponed: Vec<JobId>,
    /// The questions in the queue. Their answers may bring more jobs that could share a helper.
    questions: HashSet<JobId>,
    /// The jobs that a dry run is to run all the same.
    released: HashSet<JobId>,
    /// The groups of sibling jobs of which one has been queued.
    begun: HashSet<u32>,
    /// After a failure, only this job's siblings still start.
    failed: Option<Label>,
    /// The running jobs that have reached their milestones.
    milestones: (Sender<JobId>, Receiver<JobId>),
}

/// A job that has to run.
#[derive(Default)]
struct Missed {
    /// Whether the progress display counts it yet.
    counted: bool,
    /// The time that it was counted with.
    expected_seconds: Option<f64>,
    /// Why it has missed, unless it is new here.
    reason: Option<String>,
}

/// What a hit has saved.
#[derive(Clone, Copy)]
struct Saving {
    cpu_seconds: f32,
    is_remote: bool,
}

/// What a planner hears of one of its jobs.
pub enum News {
    /// It is still running, and has reached its milestone.
    Milestone(Arc<Job>),
    /// It has ended.
    Finished(Finished),
}

/// A job that has ended.
pub struct Finished {
    /// The job.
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
    shortcuts: &mut dyn Shortcuts,
    body: impl FnOnce(&mut Executor) -> Result<T>,
) -> Result<(T, Report)> {
    if let Some(warning) = pool.warning() {
        progress.event(Event::Note(&warning));
    }
    let cluster = match &options.slurm {
        Some(program) => Some(Cluster::new(context, program)?),
        None => None,
    };
    let allocation = cluster.as_ref().map(|cluster| &cluster.allocation);

    let work = |task: &Arc<Task>, runner: &mut Runner| protocol::execute(context, task, runner);
    let walk = |queue: &mut Queue, lookups: Lookups| {
        let mut executor = Executor {
            context,
            pool,
            graph: Graph::default(),
            reporter: Reporter::new(progress, start, pool.jobs(), context.origin.package.clone()),
            history: History::new(context.state.clone(), &options.project),
            any_uncacheable: false,
            options,
            queue,
            lookups,
            shortcuts,
            savings: HashMap::new(),
            missed: HashMap::new(),
            postponed: Vec::new(),
            questions: HashSet::new(),
            released: HashSet::new(),
            begun: HashSet::new(),
            failed: None,
            milestones: mpsc::channel(),
        };
        let result = body(&mut executor);
        (result, executor.close())
    };
    let (result, report) = pool.run_on(allocation, work, |queue| {
        std::thread::scope(|scope| walk(queue, Lookups::new(scope, context)))
    });
    pool.check()?;
    Ok((result?, report))
}

impl Executor<'_, '_, '_> {
    /// Works until one of the planner's jobs has ended. `None` means that no more can.
    pub fn next_finished(&mut self) -> Result<Option<Finished>> {
        while let Some(news) = self.next_news()? {
            if let News::Finished(finished) = news {
                return Ok(Some(finished));
            }
        }
        Ok(None)
    }

    /// The same, but it also returns when a job reaches its milestone.
    pub fn next_news(&mut self) -> Result<Option<News>> {
        loop {
            self.pool.check()?;
            if let Ok(id) = self.milestones.1.try_recv() {
                return Ok(Some(News::Milestone(self.graph.job(id).clone())));
            }
            let finished = if let Some(id) = self.graph.next_ready() {
                self.examine(id)?
            } else if let Some((id, found)) = self.lookups.next_answer() {
                self.settle(id, found?, true)?
            } else if self.is_time_to_add_helpers() {
                self.add_helpers()?;
                None
            } else if let Some(event) = self.queue.wait()? {
                self.handle(event)?
            } else {
                return Ok(None);
            };
            if let Some(finished) = finished {
                if finished.job.action.policy().role != Role::Helper {
                    return Ok(Some(News::Finished(finished)));
                }
            }
        }
    }

    /// The more jobs have missed, the better the choice of helpers. But a long run of look-ups must
    /// not keep them all from starting.
    fn is_time_to_add_helpers(&self) -> bool {
        let enough = if self.lookups.pending > 0 {
            remote::MOST_AT_ONCE
        } else {
            1
        };
        self.postponed.len() >= enough && self.questions.is_empty()
    }

    fn finish(
        &mut self,
        id: JobId,
        outcome: Outcome,
        result: std::result::Result<Artifact, String>,
    ) -> Finished {
        let result = result.map(Arc::new);
        self.missed.remove(&id);
        self.questions.remove(&id);
        self.graph.finish(id, outcome, result.as_ref().ok());
        Finished {
            job: self.graph.job(id).clone(),
            result,
        }
    }

    /// Stores what this build has learnt, and keeps the cache within its limit.
    fn close(mut self) -> Report {
        self.report_hits();
        drop(self.lookups);
        drop(self.graph);
        self.reporter.overhead.cpu_seconds += self.queue.end_steps();
        self.history.save();
        if self.pool.check().is_ok() {
            close_cache(self.context, &mut self.reporter);
        }
        if let Some(error) = self.context.store_failure.get() {
            self.reporter
                .note(&format!("some results were not cached: {error}"));
        }
        self.reporter.report()
    }

    fn report_hits(&mut self) {
        for id in self.graph.ids() {
            let job = self.graph.job(id);
            if self.graph.state(id) != State::Done(Outcome::Hit) || job.label.kind == Kind::Probe {
                continue;
            }
            let mut entry = self.reporter.job(&job.label);
            entry.cached = true;
            // A plain build would not have run a helper, so finding its result saves nothing.
            if job.action.policy().role != Role::Helper {
                if let Some(saving) = self.savings.get(&id) {
                    entry.remote = saving.is_remote;
                    entry.saved_cpu_seconds = saving.cpu_seconds.into();
                }
            }
            self.reporter.jobs.push(entry);
        }
    }
}

fn close_cache(context: &Context, reporter: &mut Reporter) {
    let Some(cache) = &context.state.0 else {
        return;
    };
    // The uploads read the cache's files, so they come before its eviction.
    if let Some(failure) = cache.close_remote() {
        if context.is_below_run() {
            reporter.note_for_run(&failure.text);
        } else if failure.is_new {
            reporter.note(&failure.text);
        }
    }
    if let Err(error) = cache.flush() {
        let _ = context.store_failure.set(error);
    }
}
