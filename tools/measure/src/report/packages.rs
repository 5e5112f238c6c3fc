//! What each package cost for each target, and what was saved on it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::names;
use super::rows::{self, Row, Summable};
use super::saved::{Package, Saved};

/// One row for each package, unless the report knows of none.
pub fn package_rows(saved: &Saved) -> Vec<Row> {
    let mut rows = rows::by_name(&saved.report.jobs, |job| names::package(job).into());
    if !saved.outside.packages.is_empty() {
        // A run has the time of all of a package's processes, which includes that of its jobs.
        for row in rows.values_mut() {
            row.cpu_seconds = 0.0;
        }
    }
    for package in &saved.outside.packages {
        let row = rows.entry(row_name(package).into()).or_default();
        row.cpu_seconds += package.cpu_seconds;
        row.sampled = true;
    }
    if rows.keys().all(|name| name == names::NO_PACKAGE) {
        return Vec::new();
    }
    rows::sorted(rows)
}

fn row_name(package: &Package) -> &str {
    if package.name.is_empty() {
        return names::NO_PACKAGE;
    }
    &package.name
}

/// One package's CPU time, divided among its targets.
#[derive(Default, Serialize)]
pub struct PackageByTarget {
    pub name: String,
    pub cpu_seconds: f64,
    /// That of its jobs for each target.
    pub targets: BTreeMap<String, f64>,
    pub saved_cpu_seconds: f64,
    pub dropped_cpu_seconds: f64,
}

impl Summable for PackageByTarget {
    fn named(name: String) -> PackageByTarget {
        PackageByTarget {
            name,
            ..PackageByTarget::default()
        }
    }

    fn add(&mut self, other: PackageByTarget) {
        self.cpu_seconds += other.cpu_seconds;
        self.saved_cpu_seconds += other.saved_cpu_seconds;
        self.dropped_cpu_seconds += other.dropped_cpu_seconds;
        for (target, seconds) in other.targets {
            *self.targets.entry(target).or_default() += seconds;
        }
    }
}

/// The costliest package comes first.
pub fn by_target(saved: &Saved) -> Vec<PackageByTarget> {
    let mut packages = Vec::new();
    let mut index_of = BTreeMap::new();
    for row in package_rows(saved) {
        index_of.insert(row.name.clone(), packages.len());
        packages.push(PackageByTarget {
            cpu_seconds: row.cpu_seconds,
            saved_cpu_seconds: row.saved_cpu_seconds,
            ..PackageByTarget::named(row.name)
        });
    }
    for job in &saved.report.jobs {
        if let Some(&index) = index_of.get(names::package(job)) {
            let targets = &mut packages[index].targets;
            *targets.entry(names::target(job).into()).or_default() += job.cpu_seconds;
        }
    }
    for package in &saved.outside.packages {
        if let Some(&index) = index_of.get(row_name(package)) {
            packages[index].dropped_cpu_seconds += package.dropped_cpu_seconds;
        }
    }
    packages
}
