//! A report as text.

use hipkiln_engine::format_seconds;
use hipkiln_jobs::format_size;

use crate::report::split::{Split, splits};
use crate::report::{Saved, comparison, files, packages, targets};
use hipkiln_io::output::{printable, table};

pub const SAMPLED: &str =
    "~ marks a sampled or estimated time; the others are the kernel's own counts.";

/// The totals, each with its name.
pub fn totals(saved: &Saved) -> Vec<(&'static str, String)> {
    let Saved { report, outside } = saved;
    let cores = report.cpu_seconds / report.wall_seconds.max(1e-3);
    let mut totals = vec![
        ("CPU-hours", format!("{:.4}", report.cpu_seconds / 3600.0)),
        ("CPU time", format_seconds(report.cpu_seconds)),
        ("wall time", format_seconds(report.wall_seconds)),
        ("cores used", format!("{cores:.1} of {}", report.tokens)),
        ("largest process", format_size(report.peak_rss_bytes)),
    ];
    let dropped: f64 = outside
        .packages
        .iter()
        .map(|package| package.dropped_cpu_seconds)
        .sum();
    if dropped > 0.0 {
        totals.insert(
            2,
            ("dropping saved", format!("~{}", format_seconds(dropped))),
        );
    }
    if report.saved_cpu_seconds > 0.0 {
        totals.insert(2, ("cache saved", format_seconds(report.saved_cpu_seconds)));
    }
    if outside.peak_total_rss_bytes > 0 {
        totals.push((
            "all processes",
            format!("~{}", format_size(outside.peak_total_rss_bytes)),
        ));
    }
    totals.push(("major faults", report.major_faults.to_string()));
    let (reused, cached): (Vec<_>, Vec<_>) = report
        .jobs
        .iter()
        .filter(|job| job.cached)
        .partition(|job| job.kind == "pch");
    totals.push((
        "jobs cached",
        format!("{} of {}", cached.len(), report.jobs.len()),
    ));
    if !reused.is_empty() {
        totals.push(("headers reused", reused.len().to_string()));
    }
    match report.jobs.iter().filter(|job| job.failed).count() {
        0 => {}
        failed => totals.push(("jobs failed", failed.to_string())),
    }
    if outside.exit_status != 0 {
        totals.push(("exit status", outside.exit_status.to_string()));
    }
    totals
}

/// Everything, with at most `most` named rows in each table.
pub fn full(saved: &Saved, most: usize) -> String {
    let mut parts = Vec::new();
    if !saved.outside.command.is_empty() {
        parts.push(printable(&saved.outside.command.join(" ")));
    }
    let totals = totals(saved)
        .into_iter()
        .map(|(name, value)| vec![name.into(), value]);
    parts.push(table(&totals.collect::<Vec<_>>(), 2));
    let splits = splits(saved);
    let sampled = splits
        .iter()
        .flat_map(|split| &split.rows)
        .any(|row| row.sampled);
    parts.extend(packages::table(saved, most).map(text));
    parts.extend(
        splits
            .into_iter()
            .map(|split| text(split.shortened(most).table(saved))),
    );
    parts.extend(files::table(&saved.report.jobs, most).map(text));
    parts.extend(sampled.then(|| SAMPLED.into()));
    parts.extend(remarks(saved).chain(launcher(saved)));
    parts.join("\n\n")
}

/// A report beside its baseline.
pub fn compared(saved: &Saved, baseline: &Saved, most: usize) -> String {
    comparison::tables(saved, baseline, most)
        .into_iter()
        .map(text)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn text(mut rows: Vec<Vec<String>>) -> String {
    for cell in rows.iter_mut().flatten() {
        *cell = printable(cell);
    }
    table(&rows, 1)
}

/// The few lines with which `hipkiln run` ends.
pub fn brief(saved: &Saved) -> Vec<String> {
    let line = |split: Split| {
        let split = split.shortened(4);
        let rows = split.rows.iter().filter(|row| row.share(saved) >= 0.005);
        let parts: Vec<String> = rows.map(|row| row.cells(saved)[..2].join(" ")).collect();
        (!parts.is_empty()).then(|| printable(&format!("by {}: {}", split.by, parts.join(", "))))
    };
    let splits = splits(saved)
        .into_iter()
        .filter(|split| ["package", "program", "target"].contains(&split.by));
    let mut lines: Vec<String> = splits.filter_map(line).chain(remarks(saved)).collect();
    let savings = totals(saved)
        .into_iter()
        .filter(|(name, _)| name.ends_with(" saved"));
    lines.extend(savings.map(|(name, time)| format!("{name} {time} of CPU")));
    lines.push(format!(
        "{}, {} major faults",
        saved.report, saved.report.major_faults
    ));
    lines.extend(launcher(saved));
    lines
}

/// What the launcher did with the build's compiles, and which never reached it.
pub fn launcher(saved: &Saved) -> impl Iterator<Item = String> {
    let (compiles, bypassed) = (&saved.outside.compiles, saved.outside.bypassed);
    let missed = format!(
        "at least {bypassed} of the compiles for a GPU did not go through the launcher, \
         so nothing was saved on them; put `hipkiln cc` before the compiler"
    );
    let counted = (compiles.total() > 0).then(|| printable(&compiles.to_string()));
    let notes: Vec<String> = saved
        .outside
        .notes
        .iter()
        .map(|note| printable(note))
        .collect();
    notes
        .into_iter()
        .chain((bypassed > 0).then_some(missed))
        .chain(counted)
}

fn remarks(saved: &Saved) -> impl Iterator<Item = String> {
    let waste = saved
        .outside
        .waste
        .iter()
        .map(|finding| format!("waste: {}", finding.text));
    waste
        .chain(targets::sentences(&saved.outside))
        .map(|text| printable(&text) + ".")
}
