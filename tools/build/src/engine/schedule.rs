//! Runs a batch of tasks, each after the precompiled header that it needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use hipkiln_jobs::{Cost, Event, Needs, Pool, format_size};

use super::history::History;
use super::tally::Tally;
use super::{Cluster, Engine, Failure, Label, Made, Past, Task, Work};
use crate::inputs::scan::word_hash;
use crate::pch::{self, Ready};
use crate::progress::Progress;
use crate::recipe::probe::{Probe, STEP_VARIABLES};
use crate::recipe::{Recipe, Script};
use crate::{Error, Result};

/// A compiler driver that only prints.
const PROBE_MEMORY: u64 = 100 << 20;

/// A build as its main thread sees it.
pub(crate) struct Session<'a> {
    pub engine: &'a Engine<'a>,
    pub pool: &'a Pool,
    pub tally: Tally<'a>,
    pub use_pch: bool,
    pub cluster: Option<Cluster>,
    /// The memory to expect of a job with no history, where its siblings ran in other processes.
    pub assumed_memory: Option<u64>,
    /// Whether some result rests on more than its facts can tell.
    pub doubted: bool,
    /// Every recipe that was asked for.
    pub recipes: HashMap<Probe, Arc<Recipe>>,
    history: History,
}

/// What a caller can do when one of its tasks has finished.
#[derive(Default)]
pub(crate) struct Control {
    pub then: Vec<Task>,
    /// Start nothing more, except the same source for other targets.
    pub stop: bool,
}

#[derive(Clone)]
struct Ticket {
    task: Arc<Task>,
    header: Option<Arc<Ready>>,
    expected: Option<f64>,
}

type Queue<'s, 'e> = hipkiln_jobs::Queue<'s, 'e, Ticket, std::result::Result<Made, Failure>>;

impl<'a> Session<'a> {
    /// `project` is the folder whose history applies; `start` is when, and at what cost, it began.
    pub fn new(
        engine: &'a Engine<'a>,
        pool: &'a Pool,
        progress: &'a mut dyn Progress,
        project: &str,
        start: (Instant, Cost),
    ) -> Self {
        let mut tally = Tally::new(progress, start.0, start.1, pool.jobs());
        pool.warning().inspect(|warning| tally.note(warning));
        let history = History::new(project);
        Session {
            engine,
            pool,
            tally,
            use_pch: true,
            cluster: None,
            assumed_memory: None,
            doubted: false,
            recipes: HashMap::new(),
            history,
        }
    }

    pub fn past(&self, label: &Label) -> Option<Past> {
        self.history.get(&self.engine.cache, label)
    }

    /// Answers these probes, from the cache where it can, into [`Session::recipes`].
    pub fn ask<'p>(&mut self, probes: impl IntoIterator<Item = &'p Probe>) -> Result<()> {
        let mut asked = std::collections::HashSet::new();
        let mut tasks = Vec::new();
        for probe in probes.into_iter().filter(|probe| asked.insert(*probe)) {
            let cached = self.engine.fetch(probe.key(self.engine), &probe.dir);
            if !cached.is_some_and(|made| self.learn(probe, &made)) {
                let label = Label { kind: "probe", module: "".into(), target: None, source: None };
                tasks.push(Task {
                    label,
                    work: Work::Probe(Box::new(probe.clone())),
                    id: 0,
                    first: true,
                });
            }
        }
        self.run(tasks, &mut |session, task, result, _| {
            let Work::Probe(probe) = &task.work else { return Ok(()) };
            match result {
                Ok(made) => _ = session.learn(probe, &made),
                Err(Failure::Other(error)) => return Err(error),
                Err(Failure::Exit { text, .. }) => return Err(Error::Toolchain(text)),
            }
            Ok(())
        })
    }

    fn learn(&mut self, probe: &Probe, made: &Made) -> bool {
        let Ok(script) = rmp_serde::from_slice::<Script>(&made.bytes) else { return false };
        script.warnings.lines().for_each(|warning| self.tally.note(warning));
        let variables = self.engine.variables.settings(STEP_VARIABLES);
        let recipe = Recipe::new(script, &self.engine.inputs.files, &probe.dir, &variables);
        self.recipes.insert(probe.clone(), Arc::new(recipe));
        true
    }

    /// Runs the tasks, with the headers that pay for themselves, and calls `finished` after each.
    pub fn run(&mut self, tasks: Vec<Task>, finished: &mut Finished) -> Result<()> {
        let plan = self.plan_headers(&tasks.iter().collect::<Vec<_>>());
        plan.remember(self.engine);
        self.run_planned(tasks, plan, finished)
    }

    pub fn plan_headers(&self, tasks: &[&Task]) -> pch::Plan {
        match self.use_pch {
            true => pch::plan(self.engine, tasks),
            false => pch::Plan { choices: vec![None; tasks.len()], ..Default::default() },
        }
    }

    pub fn run_planned(
        &mut self,
        tasks: Vec<Task>,
        plan: pch::Plan,
        finished: &mut Finished,
    ) -> Result<()> {
        let mut waiting: Vec<Vec<Ticket>> = vec![Vec::new(); plan.headers.len()];
        let mut ready = Vec::new();
        for (task, choice) in tasks.into_iter().zip(plan.choices) {
            choice.map_or(&mut ready, |header| &mut waiting[header]).push(self.ticket(task));
        }
        for (id, header) in plan.headers.into_iter().enumerate() {
            let Some(user) = waiting[id].first() else { continue };
            let label = header.label(user.task.label.target);
            if let Some(header) = header.cached(self.engine) {
                self.tally.hit(&label);
                ready.extend(
                    waiting[id].drain(..).map(|ticket| Ticket { header: header.clone(), ..ticket }),
                );
            } else {
                ready.push(self.ticket(Task {
                    label,
                    work: Work::Precompile(Box::new(header)),
                    id,
                    first: true,
                }));
            }
        }
        let (engine, pool) = (self.engine, self.pool);
        // Probes ask about this machine. A generator fills a fixed folder, in which one on a lost
        // node would go on writing, and it may read files that nobody can compare.
        let travels =
            |ticket: &Ticket| !matches!(ticket.task.work, Work::Probe(_) | Work::Generate(_));
        let cluster = self.cluster.take_if(|_| ready.iter().all(travels));
        let result = pool.run_on(
            cluster.as_ref().map(|cluster| &cluster.allocation),
            |ticket: &Ticket, runner| engine.work(&ticket.task, ticket.header.as_ref(), runner),
            |queue| {
                ready.into_iter().for_each(|ticket| self.push(queue, ticket));
                let result = self.drive(queue, waiting, finished);
                self.tally.overhead.cpu_seconds += queue.end_steps();
                result
            },
        );
        self.cluster = self.cluster.take().or(cluster);
        result
    }

    fn drive(
        &mut self,
        queue: &mut Queue,
        mut waiting: Vec<Vec<Ticket>>,
        finished: &mut Finished,
    ) -> Result<()> {
        let mut stopped = false;
        while let Some(event) = queue.wait()? {
            let (ticket, result) = match event {
                Event::Finished { task: ticket, mut result, cost, started, lane, node, .. } => {
                    // A terminal's Ctrl-C reaches the compiler too, and that is no compile error.
                    self.pool.check()?;
                    self.record(&ticket, &mut result, cost, started, (lane, node));
                    (ticket, result)
                }
                Event::Started(ticket) => {
                    self.tally.started(&ticket.task.label);
                    continue;
                }
                Event::Retrying(ticket, cost) => {
                    let (job, peak) = (&ticket.task.label, format_size(cost.peak_rss_bytes));
                    self.tally.note(&format!(
                        "{job} ran out of memory at {peak}; it will run again alone"
                    ));
                    continue;
                }
                Event::Joined(lanes) => {
                    self.tally.lanes = lanes;
                    continue;
                }
                Event::Left(text) => {
                    self.tally.note(&text);
                    continue;
                }
                _ => continue,
            };
            if let Work::Precompile(_) = ticket.task.work {
                // Without the header, its users compile plainly and show what is wrong.
                if let Err(Failure::Exit { text, .. }) = &result {
                    let name = &ticket.task.label.module;
                    let cause =
                        text.lines().find(|line| line.contains("error")).or(text.lines().next());
                    let cause = cause.unwrap_or_default();
                    self.tally.note(&format!("compiling without a precompiled {name}: {cause}"));
                }
                let header = result.ok().and_then(|made| made.header);
                for user in std::mem::take(&mut waiting[ticket.task.id]) {
                    self.push(queue, Ticket { header: header.clone(), ..user });
                }
                continue;
            }
            let mut control = Control::default();
            finished(self, &ticket.task, result, &mut control)?;
            for task in control.then.into_iter().filter(|_| !stopped) {
                let ticket = self.ticket(task);
                self.push(queue, ticket);
            }
            if control.stop && !std::mem::replace(&mut stopped, true) {
                let failed = &ticket.task.label;
                let sibling = |other: &Ticket| {
                    (&other.task.label.module, &other.task.label.source)
                        == (&failed.module, &failed.source)
                };
                waiting.iter_mut().for_each(|users| users.retain(sibling));
                queue.retain(|other| match other.task.work {
                    Work::Precompile(_) => !waiting[other.task.id].is_empty(),
                    _ => sibling(other),
                });
            }
        }
        Ok(())
    }

    fn past_of(&self, task: &Task) -> Option<Past> {
        (!matches!(task.work, Work::Probe(_))).then(|| self.past(&task.label)).flatten()
    }

    fn ticket(&mut self, task: Task) -> Ticket {
        let expected = self.past_of(&task).map(|past| past.spent.wall_seconds.into());
        self.tally.expect(&task.label, expected);
        Ticket { task: Arc::new(task), header: None, expected }
    }

    fn push(&self, queue: &mut Queue, ticket: Ticket) {
        let Task { label, work, first, .. } = &*ticket.task;
        let hash = |text: &str| word_hash(text.as_bytes());
        let (kind, module) = (hash(label.kind), hash(&label.module));
        let source = label.source.as_deref().map(hash);
        let mut needs = Needs::default();
        needs.seconds = ticket.expected;
        needs.memory = self
            .past_of(&ticket.task)
            .map(|past| past.spent.peak_rss_bytes)
            .or(self.assumed_memory);
        if let Work::Probe(_) = work {
            needs.memory = Some(PROBE_MEMORY);
        }
        needs.groups = [
            kind ^ module ^ source.unwrap_or(0).rotate_left(16),
            kind ^ source.unwrap_or(module),
            kind,
        ];
        // With nothing measured, a larger source is likely to take longer.
        let size = if let Work::Compile(unit) = work {
            self.engine.inputs.files.size(&unit.path())
        } else {
            0
        };
        needs.rank = if *first { size.leading_zeros() } else { u32::MAX };
        needs.urgent = matches!(work, Work::Precompile(_) | Work::Link(_));
        queue.push(ticket, needs);
    }

    fn record(
        &mut self,
        ticket: &Ticket,
        result: &mut std::result::Result<Made, Failure>,
        cost: Cost,
        started: Instant,
        (lane, node): (usize, Option<Arc<str>>),
    ) {
        let Task { label, work, .. } = &*ticket.task;
        let made = result.as_ref().ok();
        self.tally.finished(label, ticket.expected, cost, started, |job| {
            job.lane = lane;
            job.node = node.as_deref().map(Into::into);
            job.failed = made.is_none() && !matches!(work, Work::Precompile(_));
            job.cached = made.is_some_and(|made| made.cached);
            job.precompiled =
                matches!(work, Work::Compile(_)) && made.is_some_and(|made| made.header.is_some());
        });
        if let Some(made) = made.filter(|made| !made.cached && !matches!(work, Work::Probe(_))) {
            let key = made.stored.map_or(0, |(key, _)| key.short());
            let mut past = Past {
                spent: cost.into(),
                precompiled: made.header.is_some(),
                key,
                ..Past::default()
            };
            if let Work::Compile(unit) = work {
                past.source =
                    self.engine.inputs.files.digest(&unit.path()).unwrap_or_default().short();
                past.recipe = unit.recipe.key.short();
            }
            self.history.record(label, past);
            if let Some(doubt) = &made.doubt {
                self.doubted = true;
                self.tally.note(&format!("not cached, because {doubt}"));
            }
        }
        if let Err(Failure::Exit { text, out_of_memory: true }) = result {
            *text += &format!(
                "{label} ran out of memory even when run alone, with a peak of {}; give the build \
                 more memory, or split the source\n",
                format_size(cost.peak_rss_bytes)
            );
        }
    }

    /// Stores what this build has learnt, and keeps the cache within its limit.
    pub fn close(&mut self) {
        let engine = self.engine;
        engine.or_note(self.history.save(&engine.cache).and_then(|()| engine.cache.settle()));
        if let Some(error) = engine.cache_trouble.get() {
            self.tally.note(&format!("some results were not cached: {error}"));
        }
    }
}

pub(crate) type Finished<'f> = dyn FnMut(&mut Session, &Task, std::result::Result<Made, Failure>, &mut Control) -> Result<()>
    + 'f;

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.module)?;
        self.source.iter().try_for_each(|source| write!(f, " ({source})"))?;
        self.target.iter().try_for_each(|target| write!(f, " for {target}"))
    }
}
