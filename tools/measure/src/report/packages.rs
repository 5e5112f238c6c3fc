//! What each package cost for each target, and what was saved on it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::split::{self, Row, time_cell};
use super::{Saved, names};

/// The table has a column for this many of the dearest targets. The others count as `rest`.
const MOST_TARGETS: usize = 8;

/// What `hipkiln run` has seen of one package.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Package {
    /// Empty for all that belongs to none.
    pub name: String,
    /// That of all its processes, and not only of its compiles.
    pub cpu_seconds: f64,
    /// An estimate of what the targets that were dropped would have cost.
    pub dropped_cpu_seconds: f64,
}

impl Package {
    fn row_name(&self) -> &str {
        if self.name.is_empty() {
            names::NO_PACKAGE
        } else {
            &self.name
        }
    }
}

/// One row for each package, unless the report knows of none.
pub fn rows(saved: &Saved) -> Vec<Row> {
    let mut rows = split::sum(&saved.report.jobs, |job| names::package(job).into());
    for row in rows
        .values_mut()
        .filter(|_| !saved.outside.packages.is_empty())
    {
        row.cpu_seconds = 0.0;
    }
    for package in &saved.outside.packages {
        let row = rows.entry(package.row_name().into()).or_default();
        (row.cpu_seconds, row.sampled) = (row.cpu_seconds + package.cpu_seconds, true);
    }
    if rows.keys().all(|name| name == names::NO_PACKAGE) {
        return Vec::new();
    }
    split::sorted(rows)
}

/// One package's CPU time, divided.
#[derive(Default, Serialize)]
pub struct ByTarget {
    pub name: String,
    pub cpu_seconds: f64,
    /// That of its jobs for each target.
    pub targets: BTreeMap<String, f64>,
    pub saved_cpu_seconds: f64,
    pub dropped_cpu_seconds: f64,
}

/// The costliest comes first.
pub fn by_target(saved: &Saved) -> Vec<ByTarget> {
    let (mut lines, mut places) = (Vec::new(), BTreeMap::new());
    for Row {
        name,
        cpu_seconds,
        saved_cpu_seconds,
        ..
    } in rows(saved)
    {
        places.insert(name.clone(), lines.len());
        lines.push(ByTarget {
            name,
            cpu_seconds,
            saved_cpu_seconds,
            ..ByTarget::default()
        });
    }
    for job in &saved.report.jobs {
        if let Some(&place) = places.get(names::package(job)) {
            *lines[place]
                .targets
                .entry(names::target(job).into())
                .or_default() += job.cpu_seconds;
        }
    }
    for package in &saved.outside.packages {
        if let Some(&place) = places.get(package.row_name()) {
            lines[place].dropped_cpu_seconds += package.dropped_cpu_seconds;
        }
    }
    lines
}

/// The headings, and a row for each of the `most` dearest packages and for the others together.
pub fn table(saved: &Saved, most: usize) -> Option<Vec<Vec<String>>> {
    let mut lines = by_target(saved);
    lines.first()?;
    if lines.len() - 1 > most {
        let rest = lines.split_off(most);
        let mut others = ByTarget {
            name: format!("({} more)", rest.len()),
            ..ByTarget::default()
        };
        for line in rest {
            others.cpu_seconds += line.cpu_seconds;
            others.saved_cpu_seconds += line.saved_cpu_seconds;
            others.dropped_cpu_seconds += line.dropped_cpu_seconds;
            for (target, seconds) in line.targets {
                *others.targets.entry(target).or_default() += seconds;
            }
        }
        lines.push(others);
    }
    let targets = split::sorted(split::sum(&saved.report.jobs, |job| {
        names::target(job).into()
    }));
    let targets = targets
        .into_iter()
        .map(|row| row.name)
        .filter(|name| !name.starts_with('('));
    let targets: Vec<String> = targets.take(MOST_TARGETS).collect();

    let mut headings = vec!["package by target".into(), "CPU".into()];
    headings.extend(targets.iter().cloned());
    headings.extend(["rest", "cache saved", "dropping saved"].map(String::from));
    let mut table = vec![headings];
    for line in lines {
        let parts: Vec<f64> = targets
            .iter()
            .map(|name| line.targets.get(name).copied().unwrap_or(0.0))
            .collect();
        let rest = line.cpu_seconds - parts.iter().sum::<f64>();
        let mut row = vec![line.name, time_cell(line.cpu_seconds)];
        row.extend(parts.into_iter().map(time_cell));
        row.extend([rest, line.saved_cpu_seconds, line.dropped_cpu_seconds].map(time_cell));
        table.push(row);
    }
    Some(table)
}
