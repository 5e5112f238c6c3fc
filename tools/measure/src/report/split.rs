//! Divides a report's cost by package, program, target, kind and kernel.

use hipkiln_engine::Job;

use super::names::{self, Sources};
use super::packages;
use super::rows::{self, Row, Summable};
use super::saved::Saved;

/// What hipkiln, the build system, its scripts and the host's links have used.
const OUTSIDE_JOBS: &str = "(outside the jobs)";
/// A smaller share would be shown as zero.
const LEAST_SHARE: f64 = 0.0005;

/// One way to divide the cost.
pub struct Split {
    pub by: &'static str,
    /// What a row counts.
    pub unit: &'static str,
    /// The costliest comes first.
    pub rows: Vec<Row>,
}

impl Split {
    /// Keeps at most `most` named rows, and adds one for whatever they lack of the whole.
    pub fn shorten(&mut self, most: usize, saved: &Saved) {
        rows::shorten(&mut self.rows, most);
        let shown: f64 = self.rows.iter().map(|row| row.cpu_seconds).sum();
        let rest = saved.report.cpu_seconds - shown;
        if saved.share(rest) >= LEAST_SHARE {
            self.rows.push(Row {
                cpu_seconds: rest,
                ..Row::named(OUTSIDE_JOBS.into())
            });
        }
    }
}

/// Those of the splits that have rows.
pub fn splits(saved: &Saved) -> Vec<Split> {
    let jobs = &saved.report.jobs;
    let sources = Sources::of(jobs);
    let mut splits = vec![
        Split {
            by: "package",
            unit: "jobs",
            rows: packages::package_rows(saved),
        },
        by_program(saved),
        by_target(jobs),
        of_jobs("kind", jobs, |job| names::kind(job).into()),
        of_jobs("kernel", jobs, |job| sources.name(job)),
    ];
    splits.retain(|split| !split.rows.is_empty());
    for split in &mut splits {
        if split.by == "kernel" {
            // What is in brackets is no kernel.
            split.rows.sort_by_key(|row| row.name.starts_with('('));
        }
    }
    splits
}

pub fn by_target(jobs: &[Job]) -> Split {
    of_jobs("target", jobs, |job| names::target(job).into())
}

fn of_jobs(by: &'static str, jobs: &[Job], name: impl Fn(&Job) -> String) -> Split {
    Split {
        by,
        unit: "jobs",
        rows: rows::sorted(rows::by_name(jobs, name)),
    }
}

fn by_program(saved: &Saved) -> Split {
    let mut named = Vec::new();
    for program in &saved.outside.programs {
        let row = Row {
            cpu_seconds: program.cpu_seconds,
            count: program.processes,
            peak_rss_bytes: program.peak_rss_bytes,
            sampled: true,
            ..Row::default()
        };
        named.push((program.name.clone(), row));
    }
    Split {
        by: "program",
        unit: "processes",
        rows: rows::sorted(named),
    }
}
