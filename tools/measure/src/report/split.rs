//! Divides a report's cost by package, program, target, kind and kernel.

use hipkiln_engine::Job;

use super::names::{self, Sources};
use super::packages;
use super::rows::{self, Row};
use super::saved::Saved;

/// One way to divide the cost.
pub struct Split {
    pub by: &'static str,
    /// What a row counts.
    pub unit: &'static str,
    /// The costliest comes first.
    pub rows: Vec<Row>,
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
