//! Samples a running command as often as its overhead allows, and makes the report.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use hipkiln_engine::events::journal;
use hipkiln_engine::{Report, format_seconds};
use hipkiln_io::output::{printable, tell};
use hipkiln_jobs::{Cost, Pool};
use rustix::time::{ClockId, clock_gettime};

use super::child::Child;
use super::jobs;
use super::readings::{Reading, Series};
use super::tree::Tree;
use super::waste::Waste;
use crate::report::{Outside, Package, Passed, Program, Saved, TargetCount};

/// The share of the build's CPU time that sampling may use.
const SHARE: f64 = 0.004;

/// The shortest time between two samples, in seconds.
const SHORTEST_PAUSE: f64 = 0.01;

/// Measures one command and all its descendants.
pub struct Meter {
    start: Instant,
    /// The same moment on the journal's clock.
    journal_start: f64,
    own_seconds_at_start: f64,
    tree: Tree,
    waste: Waste,
    last: Reading,
    series: Series,
}

impl Meter {
    /// The report's wall time, and hipkiln's own CPU time, count from here.
    pub fn start() -> Meter {
        Meter {
            journal_start: journal::now(),
            start: Instant::now(),
            own_seconds_at_start: own_seconds(),
            tree: Tree::default(),
            waste: Waste::new(),
            last: Reading::default(),
            series: Series::default(),
        }
    }

    /// Says that the command is about to start.
    pub fn ignore_running(&mut self) {
        self.tree.ignore_running();
    }

    /// Samples until the command has ended. More busy processes than `tokens` count as waste.
    pub fn follow(&mut self, child: &mut Child, tokens: usize) -> ExitStatus {
        let mut due = Instant::now() + Duration::from_secs_f64(SHORTEST_PAUSE);
        let mut spent_before = own_seconds();
        // The CPU time of one sample, as a moving average.
        let mut cost = 0.0;
        loop {
            let status = child.wait(due.saturating_duration_since(Instant::now()));
            if status.is_none() && Instant::now() < due {
                continue;
            }
            let seconds = self.start.elapsed().as_secs_f64();
            let now = self.tree.sample(seconds, child.cost);
            self.waste.add(&self.last, &now, tokens);
            self.series.add(&now);
            let before = std::mem::replace(&mut self.last, now);
            if let Some(status) = status {
                return status;
            }
            let spent = own_seconds();
            cost += (spent - spent_before - cost) / 4.0;
            spent_before = spent;
            due = Instant::now() + pause(cost, &before, &self.last);
        }
    }

    /// Joins the samples, the journal and the [`Child::cost`] of the command that has ended.
    pub fn report(self, reaped: Cost, pool: &Pool, journal: Option<&Path>) -> Saved {
        self.tell_of_running_programs();
        let mut accounts = self.tree.into_accounts();
        let sampled_jobs = std::mem::take(&mut accounts.jobs);
        let pythons = &accounts.python_packages;
        let gathered = jobs::gather(journal, self.journal_start, sampled_jobs, pythons);

        let charged = accounts.total();
        let command_seconds = charged.max(reaped.cpu_seconds + self.last.living_cpu_seconds);
        let mut report = Report::default();
        report.wall_seconds = self.last.seconds;
        report.tokens = pool.jobs();
        report.major_faults = self.last.major_faults;
        report.jobs = gathered.jobs;
        report.saved_cpu_seconds = report.jobs.iter().map(|job| job.saved_cpu_seconds).sum();
        report.own_cpu_seconds = own_seconds() - self.own_seconds_at_start;
        report.own_peak_rss_bytes = Cost::own().peak_rss_bytes;
        report.overhead_seconds = report.own_cpu_seconds + gathered.overhead_seconds;
        report.cpu_seconds = command_seconds + report.own_cpu_seconds;

        accounts.charge_package(None, report.own_cpu_seconds);
        let packages = packages(&accounts.packages, &gathered.dropped.saved_seconds);
        let peak_total_rss_bytes = self.waste.peak_total_rss_bytes;
        let waste = self
            .waste
            .findings(&report, pool.memory(), &accounts.spinning);
        let mut programs = accounts.into_programs();
        let peaks = programs.iter().map(|program| program.peak_rss_bytes);
        report.peak_rss_bytes = peaks.fold(reaped.peak_rss_bytes, u64::max);
        complete_programs(&mut programs, &report, command_seconds - charged);

        let outside = Outside {
            dropped: TargetCount::list(gathered.dropped.counts),
            memory_budget_bytes: pool.memory(),
            peak_total_rss_bytes: peak_total_rss_bytes.max(report.peak_rss_bytes),
            programs,
            samples: self.series.samples(),
            waste,
            passed: Passed::list(&gathered.compiles),
            compiles: gathered.compiles,
            bypassed: gathered.bypassed,
            packages,
            notes: gathered.notes.into_iter().collect(),
            ..Outside::default()
        };
        Saved { report, outside }
    }

    fn tell_of_running_programs(&self) {
        if self.last.living_cpu_seconds >= 0.1 {
            tell(format_args!(
                "hipkiln: still running, and counted up to now with {} of CPU: {}",
                format_seconds(self.last.living_cpu_seconds),
                printable(&self.tree.running_programs().join(", "))
            ));
        }
    }
}

/// Adds hipkiln itself and the time that no sample saw, so that the programs add up to the total.
fn complete_programs(programs: &mut Vec<Program>, report: &Report, unseen_seconds: f64) {
    programs.push(Program {
        name: "hipkiln run".into(),
        cpu_seconds: report.own_cpu_seconds,
        peak_rss_bytes: report.own_peak_rss_bytes,
        processes: 1,
    });
    programs.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
    programs.push(Program {
        name: "(between samples)".into(),
        cpu_seconds: unseen_seconds,
        ..Program::default()
    });
}

/// Joins what each package has used with what dropping targets has saved it.
fn packages(used: &BTreeMap<String, f64>, dropped: &BTreeMap<String, f64>) -> Vec<Package> {
    let mut by_name: BTreeMap<&str, Package> = BTreeMap::new();
    for (name, seconds) in used {
        by_name.entry(name).or_default().cpu_seconds = seconds.max(0.0);
    }
    for (name, &seconds) in dropped {
        by_name.entry(name).or_default().dropped_cpu_seconds = seconds;
    }
    let mut packages = Vec::new();
    for (name, mut package) in by_name {
        package.name = name.into();
        packages.push(package);
    }
    packages
}

/// How long to sleep when a sample costs `cost` seconds of CPU.
fn pause(cost: f64, before: &Reading, now: &Reading) -> Duration {
    let cores_lately = (now.cpu_seconds - before.cpu_seconds) / (now.seconds - before.seconds);
    let cores_overall = now.cpu_seconds / now.seconds;
    let cores = ((cores_lately + cores_overall) / 2.0).max(0.2);
    // The first samples come quickly at any price, so that a short command is seen at all.
    let affordable = (cost / (SHARE * cores)).min(now.seconds / 3.0);
    // A long build gains nothing from more than ten samples a second.
    let useful = (SHORTEST_PAUSE + now.seconds / 1000.0).min(0.1);
    Duration::from_secs_f64(affordable.max(useful))
}

/// This process's CPU time.
fn own_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
