//! Tells the user's [`Progress`] what a build does, and gathers its report.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use hipkiln_jobs::Cost;

use crate::events::label::{Kind, Label};
use crate::events::progress::{Event, Message, Progress, Status};
use crate::events::report::{Job, Report};

/// When a build began, and what this process had cost by then.
#[derive(Clone, Copy)]
pub struct Start {
    time: Instant,
    own_cpu_seconds: f64,
}

impl Start {
    /// For a build that begins now.
    pub fn now() -> Start {
        Start {
            time: Instant::now(),
            own_cpu_seconds: Cost::own().cpu_seconds,
        }
    }
}

/// The times of the jobs of one kind.
#[derive(Default)]
struct Times {
    /// The sum that history gives for the unfinished ones.
    known_seconds: f64,
    /// The number of unfinished ones that have no history.
    unknown: usize,
    finished: usize,
    finished_seconds: f64,
}

impl Times {
    /// The mean time of those that have finished.
    fn mean(&self) -> Option<f64> {
        if self.finished == 0 {
            return None;
        }
        Some(self.finished_seconds / self.finished as f64)
    }
}

/// All that one build says of itself goes through this.
pub struct Reporter<'a> {
    progress: &'a mut dyn Progress,
    start: Start,
    package: Option<String>,
    /// How many jobs can run at once.
    pub lanes: usize,
    /// The report's entries so far.
    pub jobs: Vec<Job>,
    /// What the probes used, and the steps on Slurm's nodes.
    pub overhead: Cost,
    times: HashMap<Kind, Times>,
    done: usize,
    total: usize,
    /// The notes and messages that the user has had.
    shown: HashSet<String>,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(
        progress: &'a mut dyn Progress,
        start: Start,
        lanes: usize,
        package: Option<String>,
    ) -> Reporter<'a> {
        Reporter {
            progress,
            start,
            package,
            lanes,
            jobs: Vec::new(),
            overhead: Cost::default(),
            times: HashMap::new(),
            done: 0,
            total: 0,
            shown: HashSet::new(),
        }
    }

    /// A job's entry in this report, with no cost yet.
    pub fn job(&self, label: &Label) -> Job {
        Job {
            package: self.package.clone(),
            ..label.job()
        }
    }

    /// Notes that a text is being shown, and says whether that is for the first time.
    fn first_showing(&mut self, text: &str) -> bool {
        if self.shown.contains(text) {
            return false;
        }
        self.shown.insert(text.to_owned())
    }

    /// Says something, once.
    pub fn note(&mut self, text: &str) {
        if self.first_showing(text) {
            self.progress.event(Event::Note(text));
        }
    }

    /// Leaves something for the `hipkiln run` above this build to say.
    pub(crate) fn note_for_run(&mut self, text: &str) {
        self.progress.event(Event::NoteForRun(text));
    }

    /// Shows what a tool printed, once: the variants of one source would all say the same.
    pub fn message(&mut self, message: &Message) {
        if !message.text.is_empty() && self.first_showing(message.text) {
            self.progress.event(Event::Message(message));
        }
    }

    /// Counts a job that has to run, and that took this long last time.
    pub(crate) fn expect(&mut self, kind: Kind, seconds: Option<f64>) {
        if kind == Kind::Probe {
            return;
        }
        let times = self.times.entry(kind).or_default();
        match seconds {
            Some(seconds) => times.known_seconds += seconds,
            None => times.unknown += 1,
        }
        self.total += 1;
    }

    pub(crate) fn started(&mut self, label: &Label) {
        if label.kind != Kind::Probe {
            let status = self.status();
            self.progress.event(Event::Started(&label.job(), status));
        }
    }

    /// The report's entry for a job that began at `started` and has just ended.
    pub(crate) fn measured(&self, label: &Label, cost: Cost, started: Instant) -> Job {
        Job {
            cpu_seconds: cost.cpu_seconds,
            peak_rss_bytes: cost.peak_rss_bytes,
            major_faults: cost.major_faults,
            start_seconds: started.duration_since(self.start.time).as_secs_f64(),
            wall_seconds: started.elapsed().as_secs_f64(),
            ..self.job(label)
        }
    }

    /// Ends a job of which [`Reporter::expect`] was told `kind` and `expected`. `entries` are what
    /// it adds to the report: none if it turned out to be cached, and two if it was verified too.
    pub(crate) fn finished(&mut self, kind: Kind, expected: Option<f64>, entries: Vec<Job>) {
        let times = self.times.entry(kind).or_default();
        match expected {
            Some(seconds) => times.known_seconds -= seconds,
            None => times.unknown -= 1,
        }
        times.finished += 1;
        times.finished_seconds += entries.iter().map(|job| job.wall_seconds).sum::<f64>();
        self.done += 1;
        for job in entries {
            self.progress.event(Event::Finished(&job, self.status()));
            self.jobs.push(job);
        }
    }

    fn status(&self) -> Status {
        Status {
            done: self.done,
            total: self.total,
            left: self.time_left(),
        }
    }

    /// A job without history is expected to take as long as the others of its kind so far, or
    /// else as the quickest kind.
    fn time_left(&self) -> Option<Duration> {
        let least_mean = self.times.values().filter_map(Times::mean).reduce(f64::min);
        let mut seconds = 0.0;
        for times in self.times.values() {
            seconds += times.known_seconds;
            if times.unknown > 0 {
                seconds += times.unknown as f64 * times.mean().or(least_mean)?;
            }
        }
        let lanes = self.lanes.min(self.total - self.done).max(1);
        Duration::try_from_secs_f64(seconds.max(0.0) / lanes as f64).ok()
    }

    /// Ends the build, and adds up its cost.
    pub(crate) fn report(self) -> Report {
        let own = Cost::own();
        let own_cpu_seconds = own.cpu_seconds - self.start.own_cpu_seconds;
        let mut report = Report {
            wall_seconds: self.start.time.elapsed().as_secs_f64(),
            cpu_seconds: own_cpu_seconds + self.overhead.cpu_seconds,
            own_cpu_seconds,
            overhead_seconds: own_cpu_seconds + self.overhead.cpu_seconds,
            peak_rss_bytes: own.peak_rss_bytes.max(self.overhead.peak_rss_bytes),
            own_peak_rss_bytes: own.peak_rss_bytes,
            major_faults: own.major_faults + self.overhead.major_faults,
            tokens: self.lanes,
            jobs: self.jobs,
            ..Report::default()
        };
        for job in &report.jobs {
            report.cpu_seconds += job.cpu_seconds;
            report.saved_cpu_seconds += job.saved_cpu_seconds;
            report.peak_rss_bytes = report.peak_rss_bytes.max(job.peak_rss_bytes);
            report.major_faults += job.major_faults;
        }
        report
    }
}
