//! Compares the CPU time of a report with that of a baseline.

use std::collections::BTreeMap;

use hipkiln_engine::format_seconds;
use serde::Serialize;

use super::Saved;
use super::split::splits;

#[derive(Default, Serialize)]
pub struct Change {
    name: String,
    cpu_seconds: f64,
    baseline_cpu_seconds: f64,
}

impl Change {
    fn difference(&self) -> f64 {
        self.cpu_seconds - self.baseline_cpu_seconds
    }

    fn cells(self) -> Vec<String> {
        let (difference, now, then) = (
            self.difference(),
            self.cpu_seconds,
            self.baseline_cpu_seconds,
        );
        let sign = if difference < 0.0 { '-' } else { '+' };
        let ratio = if then < 0.005 {
            "-".into()
        } else {
            format!("{:.2}", now / then)
        };
        let change = format!("{sign}{}", format_seconds(difference.abs()));
        vec![
            self.name,
            format_seconds(now),
            format_seconds(then),
            change,
            ratio,
        ]
    }
}

/// For the total and for each way to divide it, the rows with the largest change first.
pub fn compare(saved: &Saved, baseline: &Saved) -> Vec<(&'static str, Vec<Change>)> {
    let (cpu_seconds, baseline_cpu_seconds) =
        (saved.report.cpu_seconds, baseline.report.cpu_seconds);
    let total = Change {
        name: "all".into(),
        cpu_seconds,
        baseline_cpu_seconds,
    };
    let (ours, theirs, mut tables) = (
        splits(saved),
        splits(baseline),
        vec![("total", vec![total])],
    );
    for split in ours {
        let Some(other) = theirs.iter().find(|other| other.by == split.by) else {
            continue;
        };
        let mut changes: BTreeMap<String, Change> = BTreeMap::new();
        for row in split.rows {
            changes.entry(row.name).or_default().cpu_seconds += row.cpu_seconds;
        }
        for row in &other.rows {
            changes
                .entry(row.name.clone())
                .or_default()
                .baseline_cpu_seconds += row.cpu_seconds;
        }
        let mut changes: Vec<Change> = changes
            .into_iter()
            .map(|(name, change)| Change { name, ..change })
            .collect();
        changes.sort_by(|a, b| b.difference().abs().total_cmp(&a.difference().abs()));
        tables.push((split.by, changes));
    }
    tables
}

/// The same as text, each table with its headings and at most `most` named rows.
pub fn tables(saved: &Saved, baseline: &Saved, most: usize) -> Vec<Vec<Vec<String>>> {
    let mut tables = Vec::new();
    for (by, mut changes) in compare(saved, baseline) {
        if changes.len() - 1 > most {
            let rest = changes.split_off(most);
            changes.push(Change {
                name: format!("({} more)", rest.len()),
                cpu_seconds: rest.iter().map(|change| change.cpu_seconds).sum(),
                baseline_cpu_seconds: rest.iter().map(|change| change.baseline_cpu_seconds).sum(),
            });
        }
        let headings = [by, "CPU", "baseline", "change", "ratio"]
            .map(String::from)
            .to_vec();
        tables.push(
            [headings]
                .into_iter()
                .chain(changes.into_iter().map(Change::cells))
                .collect(),
        );
    }
    tables
}
