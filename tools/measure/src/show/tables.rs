//! The cells of the tables that the text and the page have in common.

use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;

use crate::report::advice::advice;
use crate::report::comparison::{Change, compare};
use crate::report::rows::{Row, shorten};
use crate::report::split::{self, Split};
use crate::report::{Saved, files, packages};

/// The table of packages has a column for this many of the costliest targets. The others count as
/// `rest`.
const MOST_TARGETS: usize = 8;

/// A shorter time would be shown as zero.
const LEAST_SECONDS: f64 = 0.005;

pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    fn new(headings: &[&str]) -> Table {
        Table {
            headings: headings.iter().map(|&heading| heading.into()).collect(),
            rows: Vec::new(),
        }
    }
}

/// At most `most` things to do, or no table if there is none.
pub fn of_advice(saved: &Saved, most: usize) -> Option<Table> {
    let mut table = Table::new(&["what to do next", "CPU-hours at stake", "share"]);
    for advice in advice(saved).into_iter().take(most) {
        table.rows.push(vec![
            advice.text,
            format!("{:.4}", advice.cpu_seconds / 3600.0),
            format!("{:.1}%", 100.0 * saved.share(advice.cpu_seconds)),
        ]);
    }
    if table.rows.is_empty() {
        None
    } else {
        Some(table)
    }
}

/// It has a column of savings only if there are any.
pub fn of_split(saved: &Saved, split: &Split) -> Table {
    let has_savings = split.rows.iter().any(|row| row.saved_cpu_seconds != 0.0);
    let mut headings = vec![split.by, "CPU", "share", split.unit, "cached"];
    if has_savings {
        headings.push("saved");
    }
    headings.push("peak memory");

    let mut table = Table::new(&headings);
    for row in &split.rows {
        let mut cells = vec![
            row.name.clone(),
            cpu_cell(row),
            format!("{:.1}%", 100.0 * saved.share(row.cpu_seconds)),
            count_cell(row.count),
            count_cell(row.cached),
        ];
        if has_savings {
            cells.push(time_cell(row.saved_cpu_seconds));
        }
        cells.push(size_cell(row.peak_rss_bytes));
        table.rows.push(cells);
    }
    table
}

/// A row for each of the `most` costliest packages, and one for the others together.
pub fn packages_by_target(saved: &Saved, most: usize) -> Option<Table> {
    let mut packages = packages::by_target(saved);
    if packages.is_empty() {
        return None;
    }
    shorten(&mut packages, most);
    let targets = costliest_targets(&saved.report.jobs);

    let mut headings = vec!["package by target", "CPU"];
    headings.extend(targets.iter().map(String::as_str));
    headings.extend(["rest", "work saved", "dropping saved"]);
    let mut table = Table::new(&headings);
    for package in packages {
        let mut cells = vec![package.name, time_cell(package.cpu_seconds)];
        let mut shown = 0.0;
        for target in &targets {
            let seconds = package.targets.get(target).copied().unwrap_or(0.0);
            cells.push(time_cell(seconds));
            shown += seconds;
        }
        cells.push(time_cell(package.cpu_seconds - shown));
        cells.push(time_cell(package.saved_cpu_seconds));
        cells.push(time_cell(package.dropped_cpu_seconds));
        table.rows.push(cells);
    }
    Some(table)
}

fn costliest_targets(jobs: &[Job]) -> Vec<String> {
    let mut targets = Vec::new();
    for row in split::by_target(jobs).rows {
        // A name in brackets stands for no target.
        if !row.name.starts_with('(') {
            targets.push(row.name);
        }
    }
    targets.truncate(MOST_TARGETS);
    targets
}

/// At most `most` files, or no table if no compile ran in two stages.
pub fn costliest_files(jobs: &[Job], most: usize) -> Option<Table> {
    if jobs.iter().all(|job| job.front_end_seconds.is_none()) {
        return None;
    }
    let mut table = Table::new(&[
        "dearest files",
        "CPU",
        "headers",
        "front end",
        "back end",
        "in one stage",
        "cut off",
    ]);
    for (name, cost) in files::costs(jobs).into_iter().take(most) {
        table.rows.push(vec![
            name,
            time_cell(cost.total()),
            time_cell(cost.headers),
            time_cell(cost.front_end),
            time_cell(cost.back_end),
            time_cell(cost.unsplit),
            count_cell(cost.cut_off),
        ]);
    }
    Some(table)
}

/// The tables of a report beside its baseline, each with at most `most` named rows.
pub fn compared(saved: &Saved, baseline: &Saved, most: usize) -> Vec<Table> {
    let mut tables = Vec::new();
    for mut comparison in compare(saved, baseline) {
        shorten(&mut comparison.changes, most);
        let mut table = Table::new(&[comparison.by, "CPU", "baseline", "change", "ratio"]);
        for change in comparison.changes {
            table.rows.push(change_cells(change));
        }
        tables.push(table);
    }
    tables
}

fn change_cells(change: Change) -> Vec<String> {
    let difference = change.difference();
    let sign = if difference < 0.0 { '-' } else { '+' };
    let ratio = if change.baseline_cpu_seconds < LEAST_SECONDS {
        "-".into()
    } else {
        format!("{:.2}", change.cpu_seconds / change.baseline_cpu_seconds)
    };
    vec![
        change.name,
        format_seconds(change.cpu_seconds),
        format_seconds(change.baseline_cpu_seconds),
        format!("{sign}{}", format_seconds(difference.abs())),
        ratio,
    ]
}

/// A row's CPU time, with a mark if it is sampled.
pub fn cpu_cell(row: &Row) -> String {
    let mark = if row.sampled { "~" } else { "" };
    format!("{mark}{}", format_seconds(row.cpu_seconds))
}

fn time_cell(seconds: f64) -> String {
    if seconds < LEAST_SECONDS {
        return "-".into();
    }
    format_seconds(seconds)
}

fn count_cell(count: usize) -> String {
    if count == 0 {
        return "-".into();
    }
    count.to_string()
}

fn size_cell(bytes: u64) -> String {
    if bytes == 0 {
        return "-".into();
    }
    format_size(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jobs() -> Vec<Job> {
        let jobs = r#"[{"kind": "pch", "module": "h", "cpu_seconds": 1},
            {"kind": "pch", "module": "<__clang_hip_runtime_wrapper.h>", "cpu_seconds": 3},
            {"kind": "compile", "module": "a", "header": "h", "cpu_seconds": 1},
            {"kind": "compile", "module": "b", "header": "h", "cpu_seconds": 9,
                "front_end_seconds": 3},
            {"kind": "compile", "module": "b", "cpu_seconds": 2, "front_end_seconds": 2,
                "cut_off": true}]"#;
        serde_json::from_str(jobs).unwrap()
    }

    #[test]
    fn a_files_time_is_divided_among_its_parts() {
        let rows = costliest_files(&jobs(), 5).unwrap().rows;
        assert_eq!(
            rows[0],
            ["b", "13.0 s", "2.00 s", "5.00 s", "6.00 s", "-", "1"]
        );
        assert_eq!(rows[1], ["a", "3.00 s", "2.00 s", "-", "-", "1.00 s", "-"]);
    }

    #[test]
    fn compiles_in_one_stage_make_no_table_of_files() {
        assert!(costliest_files(&jobs()[..3], 5).is_none());
    }
}
