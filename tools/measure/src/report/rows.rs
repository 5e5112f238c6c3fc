//! The rows of a report's tables: how jobs are summed into them, sorted, and cut short.

use std::collections::BTreeMap;

use hipkiln_engine::Job;
use serde::Serialize;

/// A kind of row of which several can be added into one.
pub trait Summable {
    /// A row with no cost yet.
    fn named(name: String) -> Self;
    /// Adds all of `other` but its name.
    fn add(&mut self, other: Self);
}

/// Sums all but the first `most` rows into one, unless that would stand for a single row.
pub fn shorten<T: Summable>(rows: &mut Vec<T>, most: usize) {
    if rows.len().saturating_sub(most) <= 1 {
        return;
    }
    let rest = rows.split_off(most);
    let mut others = T::named(format!("({} more)", rest.len()));
    for row in rest {
        others.add(row);
    }
    rows.push(others);
}

/// The cost of one package, program, target, kind or kernel.
#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub cpu_seconds: f64,
    pub count: usize,
    pub cached: usize,
    pub saved_cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    /// Whether any of its time is sampled.
    pub sampled: bool,
}

impl Summable for Row {
    fn named(name: String) -> Row {
        Row {
            name,
            ..Row::default()
        }
    }

    fn add(&mut self, other: Row) {
        self.cpu_seconds += other.cpu_seconds;
        self.count = self.count.saturating_add(other.count);
        self.cached += other.cached;
        self.saved_cpu_seconds += other.saved_cpu_seconds;
        self.peak_rss_bytes = self.peak_rss_bytes.max(other.peak_rss_bytes);
        self.sampled |= other.sampled;
    }
}

/// Adds up the jobs that have one name. [`sorted`] puts the names into the rows.
pub fn by_name(jobs: &[Job], name: impl Fn(&Job) -> String) -> BTreeMap<String, Row> {
    let mut rows: BTreeMap<String, Row> = BTreeMap::new();
    for job in jobs {
        rows.entry(name(job)).or_default().add(Row {
            name: String::new(),
            cpu_seconds: job.cpu_seconds,
            count: job.is_counted().into(),
            cached: job.is_hit().into(),
            saved_cpu_seconds: job.saved_cpu_seconds,
            peak_rss_bytes: job.peak_rss_bytes,
            sampled: job.sampled,
        });
    }
    rows
}

/// Gives the rows their names, and puts the costliest first.
pub fn sorted(named: impl IntoIterator<Item = (String, Row)>) -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, row) in named {
        rows.push(Row { name, ..row });
    }
    rows.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
    rows
}
