//! Counts what a build does, for its progress display and its report.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use hipkiln_jobs::Cost;

use super::Label;
use crate::progress::{Event, Progress, Status};
use crate::report::{Job, Report};

/// The jobs of one kind that are still to finish.
#[derive(Default)]
struct Outlook {
    /// The sum of the times that history gives.
    known_seconds: f64,
    unknown: usize,
    finished: usize,
    finished_seconds: f64,
}

pub(crate) struct Tally<'a> {
    progress: &'a mut dyn Progress,
    start: Instant,
    own_at_start: Cost,
    pub lanes: usize,
    jobs: Vec<Job>,
    /// What the probes used, and the steps on Slurm's nodes.
    pub overhead: Cost,
    outlook: HashMap<&'static str, Outlook>,
    done: usize,
    total: usize,
    said: HashSet<String>,
}

impl Label {
    fn job(&self) -> Job {
        Job {
            kind: self.kind.into(),
            module: self.module.to_string(),
            target: self.target.map(|target| target.to_string()).unwrap_or_default(),
            source: self.source.as_deref().map(Into::into),
            ..Job::default()
        }
    }

    fn is_probe(&self) -> bool {
        self.kind == "probe"
    }
}

impl<'a> Tally<'a> {
    pub fn new(
        progress: &'a mut dyn Progress,
        start: Instant,
        own_at_start: Cost,
        lanes: usize,
    ) -> Self {
        let (jobs, overhead, outlook, said) = Default::default();
        Tally {
            progress,
            start,
            own_at_start,
            lanes,
            jobs,
            overhead,
            outlook,
            done: 0,
            total: 0,
            said,
        }
    }

    pub fn event(&mut self, event: Event) {
        self.progress.event(event);
    }

    /// Whether this text has not been shown yet.
    pub fn is_new(&mut self, text: &str) -> bool {
        !self.said.contains(text) && self.said.insert(text.to_owned())
    }

    /// Says something, once.
    pub fn note(&mut self, text: &str) {
        if self.is_new(text) {
            self.event(Event::Note(text));
        }
    }

    pub fn hit(&mut self, label: &Label) {
        self.jobs.push(Job { cached: true, ..label.job() });
    }

    pub fn expect(&mut self, label: &Label, seconds: Option<f64>) {
        if !label.is_probe() {
            let outlook = self.outlook.entry(label.kind).or_default();
            outlook.known_seconds += seconds.unwrap_or(0.0);
            outlook.unknown += usize::from(seconds.is_none());
            self.total += 1;
        }
    }

    pub fn started(&mut self, label: &Label) {
        if !label.is_probe() {
            self.progress.event(Event::Started(&label.job(), self.status()));
        }
    }

    /// `expected` is what [`Tally::expect`] was told. `describe` fills in how the job went.
    pub fn finished(
        &mut self,
        label: &Label,
        expected: Option<f64>,
        cost: Cost,
        started: Instant,
        describe: impl FnOnce(&mut Job),
    ) {
        if label.is_probe() {
            return self.overhead.add(cost);
        }
        let outlook = self.outlook.entry(label.kind).or_default();
        outlook.known_seconds -= expected.unwrap_or(0.0);
        outlook.unknown -= usize::from(expected.is_none());
        outlook.finished += 1;
        outlook.finished_seconds += cost.wall_seconds;
        self.done += 1;
        let mut job = Job {
            cpu_seconds: cost.cpu_seconds,
            peak_rss_bytes: cost.peak_rss_bytes,
            major_faults: cost.major_faults,
            start_seconds: started.duration_since(self.start).as_secs_f64(),
            wall_seconds: started.elapsed().as_secs_f64(),
            ..label.job()
        };
        describe(&mut job);
        self.progress.event(Event::Finished(&job, self.status()));
        self.jobs.push(job);
    }

    fn status(&self) -> Status {
        let mean = |outlook: &Outlook| {
            (outlook.finished > 0).then(|| outlook.finished_seconds / outlook.finished as f64)
        };
        let any_mean = self.outlook.values().filter_map(mean).reduce(f64::min);
        let seconds = self.outlook.values().map(|outlook| match outlook.unknown {
            0 => Some(outlook.known_seconds),
            unknown => Some(outlook.known_seconds + unknown as f64 * mean(outlook).or(any_mean)?),
        });
        let lanes = self.lanes.min(self.total - self.done).max(1) as f64;
        let left = seconds
            .sum::<Option<f64>>()
            .and_then(|sum| Duration::try_from_secs_f64(sum.max(0.0) / lanes).ok());
        Status { done: self.done, total: self.total, left }
    }

    /// The jobs so far, and whether each was run.
    pub fn labels(&self) -> Vec<(Label, bool)> {
        let label = |job: &Job| {
            let kind = ["compile", "assemble", "link", "generate", "pch"]
                .into_iter()
                .find(|kind| *kind == job.kind)?;
            let source = job.source.as_deref().map(Into::into);
            Some((
                Label {
                    kind,
                    module: job.module.as_str().into(),
                    target: job.target.parse().ok(),
                    source,
                },
                !job.cached,
            ))
        };
        self.jobs.iter().filter_map(label).collect()
    }

    pub fn report(&mut self) -> Report {
        let own = Cost::own();
        let own_cpu_seconds = own.cpu_seconds - self.own_at_start.cpu_seconds;
        let jobs = std::mem::take(&mut self.jobs);
        let peaks = jobs.iter().map(|job| job.peak_rss_bytes).chain([self.overhead.peak_rss_bytes]);
        Report {
            wall_seconds: self.start.elapsed().as_secs_f64(),
            cpu_seconds: own_cpu_seconds
                + self.overhead.cpu_seconds
                + jobs.iter().map(|j| j.cpu_seconds).sum::<f64>(),
            own_cpu_seconds,
            peak_rss_bytes: peaks.fold(own.peak_rss_bytes, u64::max),
            own_peak_rss_bytes: own.peak_rss_bytes,
            major_faults: own.major_faults
                + self.overhead.major_faults
                + jobs.iter().map(|j| j.major_faults).sum::<u64>(),
            tokens: self.lanes,
            jobs,
            ..Report::default()
        }
    }
}
