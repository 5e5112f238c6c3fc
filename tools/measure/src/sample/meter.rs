//! Samples a running command as often as its overhead allows, and makes the report.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hipkiln_engine::{Report, format_seconds};
use hipkiln_jobs::{Cost, Pool};
use rustix::time::{ClockId, clock_gettime};

use super::child::Child;
use super::jobs;
use super::tree::{Moment, Tree};
use super::waste::Waste;
use crate::report::{Outside, Package, Passed, Program, Sample, Saved, TargetCount};
use hipkiln_io::output::{printable, tell};

/// The share of the build's CPU time that sampling may use.
const SHARE: f64 = 0.004;

/// A report keeps at most this many points; neighbours are merged to make room.
const MOST_POINTS: usize = 2000;

pub struct Meter {
    start: Instant,
    /// The same moment, in seconds since 1970.
    clock: f64,
    own_at_start: f64,
    tree: Tree,
    waste: Waste,
    last: Moment,
    points: Points,
}

impl Meter {
    pub fn start() -> Meter {
        let clock = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs_f64();
        let (tree, waste, last, points) = Default::default();
        Meter {
            start: Instant::now(),
            clock,
            own_at_start: own_seconds(),
            tree,
            waste,
            last,
            points,
        }
    }

    /// Says that the command is about to start.
    pub fn ignore_running(&mut self) {
        self.tree.ignore_running();
    }

    pub fn follow(&mut self, child: &mut Child, tokens: usize) -> ExitStatus {
        let mut due = Instant::now() + Duration::from_millis(10);
        let (mut spent, mut cost) = (own_seconds(), 0.0);
        loop {
            let status = child.wait(due.saturating_duration_since(Instant::now()));
            if status.is_none() && Instant::now() < due {
                continue;
            }
            let now = self
                .tree
                .sample(self.start.elapsed().as_secs_f64(), child.cost);
            self.waste.add(&self.last, &now, tokens);
            self.points.add(&now);
            let before = std::mem::replace(&mut self.last, now);
            if let Some(status) = status {
                return status;
            }
            let latest = own_seconds() - spent;
            spent += latest;
            cost += (latest - cost) / 4.0;
            due = Instant::now() + pause(cost, &before, &self.last);
        }
    }

    pub fn report(mut self, reaped: Cost, pool: &Pool, journal: Option<&Path>) -> Saved {
        let mut report = Report::default();
        report.wall_seconds = self.last.seconds;
        report.tokens = pool.jobs();
        report.major_faults = self.last.major_faults;
        let mut left = self.tree.finish();
        if self.last.living_cpu_seconds >= 0.1 {
            left.sort();
            left.dedup();
            tell(format_args!(
                "hipkiln: still running, and counted up to now with {} of CPU: {}",
                format_seconds(self.last.living_cpu_seconds),
                printable(&left.join(", "))
            ));
        }
        let booked = self.tree.booked();
        let command_seconds = booked.max(reaped.cpu_seconds + self.last.living_cpu_seconds);
        let gathered = jobs::gather(journal, self.clock, self.tree.seen, &self.tree.pythons);
        report.jobs = gathered.jobs;
        report.saved_cpu_seconds = report.jobs.iter().map(|job| job.saved_cpu_seconds).sum();

        report.own_cpu_seconds = own_seconds() - self.own_at_start;
        report.own_peak_rss_bytes = Cost::own().peak_rss_bytes;
        report.cpu_seconds = command_seconds + report.own_cpu_seconds;
        let named = |(name, program)| Program { name, ..program };
        let mut programs: Vec<Program> = self.tree.programs.into_iter().map(named).collect();
        let peaks = programs.iter().map(|program| program.peak_rss_bytes);
        report.peak_rss_bytes = peaks.fold(reaped.peak_rss_bytes, u64::max);
        programs.push(Program {
            name: "hipkiln run".into(),
            cpu_seconds: report.own_cpu_seconds,
            peak_rss_bytes: report.own_peak_rss_bytes,
            processes: 1,
        });
        programs.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        programs.push(Program {
            name: "(between samples)".into(),
            cpu_seconds: command_seconds - booked,
            ..Program::default()
        });
        *self.tree.packages.entry(String::new()).or_default() += report.own_cpu_seconds;
        let outside = Outside {
            packages: packages(self.tree.packages, gathered.dropping.saved),
            notes: gathered.notes.into_iter().collect(),
            passed: Passed::list(&gathered.compiles),
            memory_budget_bytes: pool.memory(),
            peak_total_rss_bytes: self.waste.peak_total_rss_bytes.max(report.peak_rss_bytes),
            dropped: TargetCount::list(gathered.dropping.counts),
            programs,
            compiles: gathered.compiles,
            bypassed: gathered.bypassed,
            samples: self.points.samples(),
            waste: self
                .waste
                .findings(&report, pool.memory(), self.tree.spinning),
            ..Outside::default()
        };
        Saved { report, outside }
    }
}

fn packages(mut used: BTreeMap<String, f64>, dropped: BTreeMap<String, f64>) -> Vec<Package> {
    for name in dropped.keys() {
        used.entry(name.clone()).or_default();
    }
    let package = |(name, seconds): (String, f64)| Package {
        cpu_seconds: seconds.max(0.0),
        dropped_cpu_seconds: dropped.get(&name).copied().unwrap_or(0.0),
        name,
    };
    used.into_iter().map(package).collect()
}

/// How long to sleep when a sample costs `cost` seconds of CPU.
fn pause(cost: f64, before: &Moment, now: &Moment) -> Duration {
    let lately = (now.cpu_seconds - before.cpu_seconds) / (now.seconds - before.seconds);
    let cores = ((lately + now.cpu_seconds / now.seconds) / 2.0).max(0.2);
    // The first samples come quickly at any price, so that a short command is seen at all.
    let affordable = (cost / (SHARE * cores)).min(now.seconds / 3.0);
    // A long build gains nothing from more than ten samples a second.
    let useful = (0.01 + now.seconds / 1000.0).min(0.1);
    Duration::from_secs_f64(affordable.max(useful))
}

fn own_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The moments that a report keeps, each with the highest counts since the one before.
#[derive(Default)]
struct Points {
    kept: Vec<Moment>,
    doublings: i32,
}

impl Points {
    fn add(&mut self, now: &Moment) {
        // The kernel counts in ticks of 10 ms, so a shorter span would show mostly rounding.
        let span = 0.1 * 2f64.powi(self.doublings);
        let mut ends = self.kept.iter().rev().map(|moment| moment.seconds);
        let filled = ends
            .next()
            .map(|end| end - ends.next().unwrap_or(0.0) >= span);
        match (filled, self.kept.last_mut()) {
            (Some(false), Some(last)) => *last = merged(last, now),
            _ => self.kept.push(now.clone()),
        }
        if self.kept.len() > MOST_POINTS {
            self.kept = self
                .kept
                .chunks(2)
                .map(|pair| merged(&pair[0], &pair[pair.len() - 1]))
                .collect();
            self.doublings += 1;
        }
    }

    fn samples(&self) -> Vec<Sample> {
        let mut before = (0.0, 0.0);
        let sample = |now: &Moment| {
            let (seconds, cpu) = std::mem::replace(&mut before, (now.seconds, now.cpu_seconds));
            let cores = (now.cpu_seconds - cpu) / (now.seconds - seconds).max(0.1);
            Sample {
                seconds: now.seconds,
                cores,
                busy: now.busy,
                rss_bytes: now.rss_bytes,
            }
        };
        self.kept.iter().map(sample).collect()
    }
}

fn merged(earlier: &Moment, later: &Moment) -> Moment {
    let (busy, rss_bytes) = (
        earlier.busy.max(later.busy),
        earlier.rss_bytes.max(later.rss_bytes),
    );
    Moment {
        busy,
        rss_bytes,
        ..later.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_hours_keep_their_total_and_their_peak_in_few_points() {
        let mut points = Points::default();
        for step in 1..=216_000 {
            let (seconds, rss_bytes) = (step as f64 / 10.0, if step == 777 { 9 } else { 1 });
            points.add(&Moment {
                seconds,
                cpu_seconds: 3.0 * seconds,
                rss_bytes,
                ..Moment::default()
            });
        }
        let samples = points.samples();
        assert!(
            (MOST_POINTS / 4..=MOST_POINTS).contains(&samples.len()),
            "{}",
            samples.len()
        );
        assert!(
            samples
                .iter()
                .all(|sample| (sample.cores - 3.0).abs() < 1e-6)
        );
        assert_eq!(samples.iter().map(|sample| sample.rss_bytes).max(), Some(9));
        assert_eq!(samples.last().unwrap().seconds, 21_600.0);
    }
}
