//! A report as text.

use hipkiln_engine::format_seconds;
use hipkiln_io::output::{self, printable};

use super::summary;
use super::tables::{self, Table};
use crate::report::advice::{Kind, advice};
use crate::report::balance::Balance;
use crate::report::rows::shorten;
use crate::report::split::{Split, splits};
use crate::report::{Outside, Saved};

/// A line of [`brief`] names at most this many rows, and none with less than this share.
const BRIEF_ROWS: usize = 4;
const BRIEF_SHARE: f64 = 0.005;

/// Everything, with at most `most` named rows in each table.
pub fn full(saved: &Saved, most: usize) -> String {
    let mut paragraphs = vec![summary::verdict(saved)];
    if let Some(table) = tables::of_advice(saved, most) {
        paragraphs.push(lay_out(table));
    }
    if !saved.outside.command.is_empty() {
        paragraphs.push(printable(&saved.outside.command.join(" ")));
    }
    let mut totals = Vec::new();
    for (name, value) in summary::totals(saved) {
        totals.push(vec![name.into(), value]);
    }
    paragraphs.push(output::table(&totals, 2));

    if let Some(table) = tables::packages_by_target(saved, most) {
        paragraphs.push(lay_out(table));
    }
    let mut is_sampled = false;
    for mut split in splits(saved) {
        split.shorten(most, saved);
        is_sampled |= split.rows.iter().any(|row| row.sampled);
        paragraphs.push(lay_out(tables::of_split(saved, &split)));
    }
    if let Some(table) = tables::costliest_files(&saved.report.jobs, most) {
        paragraphs.push(lay_out(table));
    }
    if is_sampled {
        paragraphs.push(summary::SAMPLED.into());
    }
    paragraphs.extend(remarks(saved));
    paragraphs.extend(launcher_lines(&saved.outside));
    paragraphs.join("\n\n")
}

/// A report beside its baseline, with at most `most` named rows in each table.
pub fn compared(saved: &Saved, baseline: &Saved, most: usize) -> String {
    let tables = tables::compared(saved, baseline, most);
    let paragraphs: Vec<String> = tables.into_iter().map(lay_out).collect();
    paragraphs.join("\n\n")
}

/// The few lines with which `hipkiln run` ends.
pub fn brief(saved: &Saved) -> Vec<String> {
    let mut lines = Vec::new();
    for split in splits(saved) {
        if ["package", "program", "target"].contains(&split.by) {
            lines.extend(in_one_line(saved, split));
        }
    }
    lines.extend(remarks(saved));
    for advice in advice(saved) {
        if advice.kind == Kind::MapPaths {
            let time = format_seconds(advice.cpu_seconds);
            lines.push(format!("{} and saves up to {time} of CPU", advice.text));
        }
    }
    lines.extend(summary::comparison(saved, &Balance::of(saved)));
    let report = &saved.report;
    lines.push(format!("{report}, {} major faults", report.major_faults));
    lines.extend(launcher_lines(&saved.outside));
    lines
}

fn in_one_line(saved: &Saved, mut split: Split) -> Option<String> {
    shorten(&mut split.rows, BRIEF_ROWS);
    let mut parts = Vec::new();
    for row in &split.rows {
        if saved.share(row.cpu_seconds) >= BRIEF_SHARE {
            parts.push(format!("{} {}", row.name, tables::cpu_cell(row)));
        }
    }
    if parts.is_empty() {
        return None;
    }
    Some(printable(&format!("by {}: {}", split.by, parts.join(", "))))
}

fn lay_out(table: Table) -> String {
    let mut rows = vec![table.headings];
    rows.extend(table.rows);
    for cell in rows.iter_mut().flatten() {
        *cell = printable(cell);
    }
    output::table(&rows, 1)
}

/// What was wasted, and what became of the targets and of deferring.
fn remarks(saved: &Saved) -> Vec<String> {
    let outside = &saved.outside;
    let mut lines = Vec::new();
    for finding in &outside.waste {
        lines.push(format!("waste: {}.", printable(&finding.text)));
    }
    let targets = summary::about_targets(outside);
    for sentence in targets.into_iter().chain(summary::about_deferral(saved)) {
        lines.push(printable(&sentence) + ".");
    }
    lines
}

fn launcher_lines(outside: &Outside) -> Vec<String> {
    let sentences = summary::about_launcher(outside);
    sentences.iter().map(|text| printable(text)).collect()
}
