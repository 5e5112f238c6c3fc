//! Sums a report's costs by package, program, target, kind and kernel, and over time.

use std::collections::BTreeMap;

use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;
use serde::Serialize;

use super::names::{self, Sources};
use super::{Sample, Saved, packages};

/// One way to divide the cost.
pub struct Split {
    pub by: &'static str,
    /// What a row counts.
    pub unit: &'static str,
    /// The costliest first.
    pub rows: Vec<Row>,
}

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

impl Row {
    fn add(&mut self, other: Row) {
        self.cpu_seconds += other.cpu_seconds;
        self.count = self.count.saturating_add(other.count);
        self.cached += other.cached;
        self.saved_cpu_seconds += other.saved_cpu_seconds;
        self.peak_rss_bytes = self.peak_rss_bytes.max(other.peak_rss_bytes);
        self.sampled |= other.sampled;
    }

    pub fn share(&self, saved: &Saved) -> f64 {
        (self.cpu_seconds / saved.report.cpu_seconds.max(1e-9)).min(1.0)
    }

    pub fn cells(&self, saved: &Saved) -> Vec<String> {
        let unless_zero = |zero: bool, text: String| if zero { "-".into() } else { text };
        vec![
            self.name.clone(),
            format!(
                "{}{}",
                if self.sampled { "~" } else { "" },
                format_seconds(self.cpu_seconds)
            ),
            format!("{:.1}%", 100.0 * self.share(saved)),
            unless_zero(self.count == 0, self.count.to_string()),
            unless_zero(self.cached == 0, self.cached.to_string()),
            time_cell(self.saved_cpu_seconds),
            unless_zero(self.peak_rss_bytes == 0, format_size(self.peak_rss_bytes)),
        ]
    }
}

impl Split {
    /// The headings, and the cells of each row. There is a column of savings only if there are any.
    pub fn table(&self, saved: &Saved) -> Vec<Vec<String>> {
        const SAVINGS: usize = 5;
        let headings = [
            self.by,
            "CPU",
            "share",
            self.unit,
            "cached",
            "saved",
            "peak memory",
        ];
        let mut table = vec![headings.map(String::from).to_vec()];
        table.extend(self.rows.iter().map(|row| row.cells(saved)));
        if self.rows.iter().all(|row| row.saved_cpu_seconds == 0.0) {
            table.iter_mut().for_each(|cells| _ = cells.remove(SAVINGS));
        }
        table
    }

    /// Folds all but the first `most` rows into one.
    pub fn shortened(mut self, most: usize) -> Split {
        if self.rows.len() - 1 > most {
            let rest = self.rows.split_off(most);
            let mut others = Row {
                name: format!("({} more)", rest.len()),
                ..Row::default()
            };
            rest.into_iter().for_each(|row| others.add(row));
            self.rows.push(others);
        }
        self
    }
}

/// A time for a table, or a dash if it would round to zero.
pub fn time_cell(seconds: f64) -> String {
    if seconds < 0.005 {
        "-".into()
    } else {
        format_seconds(seconds)
    }
}

/// Those of the splits that have rows.
pub fn splits(saved: &Saved) -> Vec<Split> {
    let programs = saved.outside.programs.iter().map(|program| Row {
        name: program.name.clone(),
        cpu_seconds: program.cpu_seconds,
        count: program.processes,
        peak_rss_bytes: program.peak_rss_bytes,
        sampled: true,
        ..Row::default()
    });
    let programs = sorted(programs.map(|row| (row.name.clone(), row)));
    let (jobs, sources) = (&saved.report.jobs, Sources::of(&saved.report.jobs));
    let of_jobs = |by, rows| Split {
        by,
        unit: "jobs",
        rows,
    };
    let mut splits = vec![
        of_jobs("package", packages::rows(saved)),
        Split {
            by: "program",
            unit: "processes",
            rows: programs,
        },
        of_jobs("target", sorted(sum(jobs, |job| names::target(job).into()))),
        of_jobs("kind", sorted(sum(jobs, |job| names::kind(job).into()))),
        of_jobs("kernel", sorted(sum(jobs, |job| sources.name(job)))),
    ];
    splits.retain(|split| !split.rows.is_empty());
    splits
}

/// Adds up the jobs that have one name.
pub fn sum(jobs: &[Job], name: impl Fn(&Job) -> String) -> BTreeMap<String, Row> {
    let mut rows: BTreeMap<String, Row> = BTreeMap::new();
    for job in jobs {
        rows.entry(name(job)).or_default().add(Row {
            name: String::new(),
            cpu_seconds: job.cpu_seconds,
            count: 1,
            // A header that was there already only shortens compiles.
            cached: (job.cached && job.kind != "pch").into(),
            saved_cpu_seconds: job.saved_cpu_seconds,
            peak_rss_bytes: job.peak_rss_bytes,
            sampled: job.sampled,
        });
    }
    rows
}

/// Gives the rows their names, and puts the costliest first.
pub fn sorted(rows: impl IntoIterator<Item = (String, Row)>) -> Vec<Row> {
    let mut rows: Vec<Row> = rows
        .into_iter()
        .map(|(name, row)| Row { name, ..row })
        .collect();
    rows.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
    rows
}

/// The samples of a run. A build has none, so its jobs are spread evenly over their time.
pub fn over_time(saved: &Saved) -> Vec<Sample> {
    const STEPS: usize = 500;
    if !saved.outside.samples.is_empty() {
        return saved.outside.samples.clone();
    }
    let step = saved.span() / STEPS as f64;
    let empty = |index| Sample {
        seconds: (index + 1) as f64 * step,
        ..Sample::default()
    };
    let mut samples: Vec<Sample> = (0..STEPS).map(empty).collect();
    for job in saved.ran().filter(|job| job.wall_seconds > 0.0) {
        let (from, to) = (
            job.start_seconds / step,
            (job.start_seconds + job.wall_seconds) / step,
        );
        let touched = samples
            .iter_mut()
            .enumerate()
            .take(to.ceil() as usize)
            .skip(from as usize);
        for (index, sample) in touched {
            let (left, middle, right) = (index as f64, index as f64 + 0.5, index as f64 + 1.0);
            sample.cores += (to.min(right) - from.max(left)) * job.cpu_seconds / job.wall_seconds;
            if (from..to).contains(&middle) {
                sample.busy += 1;
                sample.rss_bytes = sample.rss_bytes.saturating_add(job.peak_rss_bytes);
            }
        }
    }
    samples
}
