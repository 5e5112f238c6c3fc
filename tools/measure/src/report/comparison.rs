//! Compares the CPU time of a report with that of a baseline.

use std::collections::BTreeMap;

use serde::Serialize;

use super::rows::{Row, Summable};
use super::saved::Saved;
use super::split::splits;

/// The two reports side by side, for the total or for one way to divide it.
pub struct Comparison {
    pub by: &'static str,
    /// The largest comes first.
    pub changes: Vec<Change>,
}

#[derive(Default, Serialize)]
pub struct Change {
    pub name: String,
    pub cpu_seconds: f64,
    pub baseline_cpu_seconds: f64,
}

impl Change {
    pub fn difference(&self) -> f64 {
        self.cpu_seconds - self.baseline_cpu_seconds
    }
}

impl Summable for Change {
    fn named(name: String) -> Change {
        Change {
            name,
            ..Change::default()
        }
    }

    fn add(&mut self, other: Change) {
        self.cpu_seconds += other.cpu_seconds;
        self.baseline_cpu_seconds += other.baseline_cpu_seconds;
    }
}

/// Compares the totals, and then each split that both reports have.
pub fn compare(saved: &Saved, baseline: &Saved) -> Vec<Comparison> {
    let total = Change {
        name: "all".into(),
        cpu_seconds: saved.report.cpu_seconds,
        baseline_cpu_seconds: baseline.report.cpu_seconds,
    };
    let mut comparisons = vec![Comparison {
        by: "total",
        changes: vec![total],
    }];
    let baseline_splits = splits(baseline);
    for split in splits(saved) {
        if let Some(other) = baseline_splits.iter().find(|other| other.by == split.by) {
            comparisons.push(Comparison {
                by: split.by,
                changes: changes(&split.rows, &other.rows),
            });
        }
    }
    comparisons
}

fn changes(rows: &[Row], baseline: &[Row]) -> Vec<Change> {
    let mut by_name: BTreeMap<&str, Change> = BTreeMap::new();
    for row in rows {
        by_name.entry(&row.name).or_default().cpu_seconds += row.cpu_seconds;
    }
    for row in baseline {
        by_name.entry(&row.name).or_default().baseline_cpu_seconds += row.cpu_seconds;
    }
    let mut changes = Vec::new();
    for (name, mut change) in by_name {
        change.name = name.into();
        changes.push(change);
    }
    changes.sort_by(|a, b| b.difference().abs().total_cmp(&a.difference().abs()));
    changes
}
