//! What each job cost when it last ran here, whatever its inputs were then.

use std::cell::OnceCell;
use std::collections::HashMap;

use hipkiln_jobs::Cost;
use serde::{Deserialize, Serialize};

use super::label::{Kind, Label};
use super::report;
use crate::base::digest::Key;
use crate::store::cache::{LocalState, Table};

/// Past this many, only the jobs of the latest build are kept.
const MOST: usize = 2_000_000;

/// For each project, its jobs by the hash of their labels.
const HISTORIES: Table<HashMap<u64, LastRun>> = Table::new("history");

/// One run of a job.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LastRun {
    /// How long it took.
    pub wall_seconds: f32,
    /// User plus system time.
    pub cpu_seconds: f32,
    /// The largest resident size that one of its processes reached.
    pub peak_rss_bytes: u64,
    /// Whether it used a precompiled header.
    pub precompiled: bool,
    /// What it was run on.
    pub fingerprint: Fingerprint,
}

/// Short hashes that tell why a job is to run again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Of its key, if its result was stored.
    pub key: Option<u64>,
    /// Of its source.
    pub source: u64,
    /// Of its tools, flags and variables.
    pub recipe: u64,
}

/// The shortcuts that a run took, as reports and history show them.
#[derive(Clone, Default)]
pub struct Breakdown {
    /// The name of its precompiled header.
    pub header: Option<String>,
    /// An estimate of the CPU time that the header saved.
    pub header_seconds: f64,
    /// The project's header that its source starts with, if that could be precompiled.
    pub first_header: Option<String>,
    /// An estimate of the CPU time that a plain run would not have spent.
    pub overhead_seconds: f64,
    /// Present if it ran in two stages.
    pub stages: Option<Stages>,
}

/// The CPU time of a compile in two stages.
#[derive(Clone, Copy)]
pub struct Stages {
    /// What the front end took.
    pub front_end_seconds: f64,
    /// What the back end took, now or when its result was stored.
    pub back_end_seconds: f64,
    /// Whether the back end did not run.
    pub is_cut_off: bool,
}

impl Breakdown {
    /// The CPU time that stored parts of the result once took.
    pub fn saved_seconds(&self) -> f64 {
        match self.stages {
            Some(stages) if stages.is_cut_off => stages.back_end_seconds,
            _ => 0.0,
        }
    }

    /// An estimate of what a plain run costs, given what this one did.
    pub fn plain_seconds(&self, cpu_seconds: f64) -> f64 {
        (cpu_seconds - self.overhead_seconds).max(0.0) + self.header_seconds + self.saved_seconds()
    }

    /// The same for the front end of a compile alone.
    pub fn plain_front_end_seconds(&self, cpu_seconds: f64) -> f64 {
        const USUAL_SHARE: f64 = 0.7;
        match self.stages {
            Some(stages) => stages.front_end_seconds + self.header_seconds,
            None => self.plain_seconds(cpu_seconds) * USUAL_SHARE,
        }
    }

    /// Fills in the job's entry in a report.
    pub fn add_to(&self, job: &mut report::Job) {
        job.precompiled = self.header.is_some();
        job.header = self.header.clone();
        job.header_saved_seconds = self.header_seconds;
        job.first_header = self.first_header.clone();
        job.overhead_seconds = self.overhead_seconds;
        if let Some(stages) = self.stages {
            job.front_end_seconds = Some(stages.front_end_seconds);
            job.cut_off = stages.is_cut_off;
            job.cached = stages.is_cut_off;
            job.saved_cpu_seconds = self.saved_seconds();
        }
    }
}

/// The runs of one project's jobs. They are read only by a build that has something to do.
pub struct History {
    state: LocalState,
    project: String,
    old: OnceCell<HashMap<u64, LastRun>>,
    new: HashMap<u64, LastRun>,
}

fn id(label: &Label) -> u64 {
    let target = label.target.map(|target| target.to_string());
    Key::new(label.kind.name())
        .with(&*label.module)
        .with(target.unwrap_or_default())
        .with(label.source.as_deref().unwrap_or(""))
        .finish()
        .short()
}

impl History {
    pub(crate) fn new(state: LocalState, project: &str) -> History {
        History {
            state,
            project: project.into(),
            old: OnceCell::new(),
            new: HashMap::new(),
        }
    }

    fn load(&self) -> HashMap<u64, LastRun> {
        self.state
            .get(&HISTORIES, &self.project)
            .unwrap_or_default()
    }

    /// The last run of the job with this label.
    pub fn get(&self, label: &Label) -> Option<LastRun> {
        if label.kind == Kind::Probe {
            return None;
        }
        let old = self.old.get_or_init(|| self.load());
        let id = id(label);
        self.new.get(&id).or(old.get(&id)).copied()
    }

    pub(crate) fn record(
        &mut self,
        label: &Label,
        cost: Cost,
        breakdown: &Breakdown,
        fingerprint: Fingerprint,
    ) {
        let last = self.get(label).unwrap_or_default();
        let mut run = LastRun {
            wall_seconds: cost.wall_seconds as f32,
            cpu_seconds: cost.cpu_seconds as f32,
            peak_rss_bytes: cost.peak_rss_bytes,
            precompiled: breakdown.header.is_some(),
            fingerprint,
        };
        if breakdown.stages.is_some_and(|stages| stages.is_cut_off) {
            // The next run may need its back end, and with it the time and the memory.
            run.cpu_seconds = run.cpu_seconds.max(last.cpu_seconds);
            run.wall_seconds = run.wall_seconds.max(last.wall_seconds);
            run.peak_rss_bytes = run.peak_rss_bytes.max(last.peak_rss_bytes);
        }
        self.new.insert(id(label), run);
    }

    pub(crate) fn save(mut self) {
        if self.new.is_empty() {
            return;
        }
        // It is read again, as another build may have added its own jobs meanwhile.
        self.old.take();
        let old = self.load();
        if old.len() < MOST {
            for (id, run) in old {
                self.new.entry(id).or_insert(run);
            }
        }
        self.state.put(&HISTORIES, &self.project, &self.new);
    }
}
