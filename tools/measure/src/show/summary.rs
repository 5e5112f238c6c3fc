//! The totals and the sentences that the text and the page have in common.

use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;

use crate::report::{Outside, Saved, TargetCount, names};

pub const SAMPLED: &str =
    "~ marks a sampled or estimated time; the others are the kernel's own counts.";

/// The totals, each with its name.
pub fn totals(saved: &Saved) -> Vec<(&'static str, String)> {
    let Saved { report, outside } = saved;
    let mut totals = vec![
        ("CPU-hours", format!("{:.4}", report.cpu_seconds / 3600.0)),
        ("CPU time", format_seconds(report.cpu_seconds)),
    ];
    totals.extend(savings(saved));
    totals.push(("wall time", format_seconds(report.wall_seconds)));
    let cores = report.cpu_seconds / report.wall_seconds.max(1e-3);
    totals.push(("cores used", format!("{cores:.1} of {}", report.tokens)));
    totals.push(("largest process", format_size(report.peak_rss_bytes)));
    if outside.peak_total_rss_bytes > 0 {
        let size = format_size(outside.peak_total_rss_bytes);
        totals.push(("all processes", format!("~{size}")));
    }
    totals.push(("major faults", report.major_faults.to_string()));
    let cached = report.count(Job::is_hit);
    totals.push(("jobs cached", format!("{cached} of {}", report.jobs.len())));
    let reused = report.count(Job::is_reused_header);
    if reused > 0 {
        totals.push(("headers reused", reused.to_string()));
    }
    let failed = report.count(|job| job.failed);
    if failed > 0 {
        totals.push(("jobs failed", failed.to_string()));
    }
    if outside.exit_status != 0 {
        totals.push(("exit status", outside.exit_status.to_string()));
    }
    totals
}

/// The CPU time that was saved in each way that saved any.
pub fn savings(saved: &Saved) -> Vec<(&'static str, String)> {
    let mut savings = Vec::new();
    let cached = saved.report.saved_cpu_seconds;
    if cached > 0.0 {
        savings.push(("cache saved", format_seconds(cached)));
    }
    let packages = saved.outside.packages.iter();
    let dropped: f64 = packages.map(|package| package.dropped_cpu_seconds).sum();
    if dropped > 0.0 {
        savings.push(("dropping saved", format!("~{}", format_seconds(dropped))));
    }
    savings
}

/// What the launcher did with the build's compiles, and which never reached it.
pub fn about_launcher(outside: &Outside) -> Vec<String> {
    let mut sentences = outside.notes.clone();
    if outside.bypassed > 0 {
        sentences.push(format!(
            "at least {} of the compiles for a GPU did not go through the launcher, \
             so nothing was saved on them; put `hipkiln cc` before the compiler",
            outside.bypassed
        ));
    }
    if outside.compiles.total() > 0 {
        sentences.push(outside.compiles.to_string());
    }
    sentences
}

/// Which targets were dropped or replaced, and which were compiled although nobody asked for them.
pub fn about_targets(outside: &Outside) -> Vec<String> {
    let mut dropped = Vec::new();
    let mut replaced = Vec::new();
    for entry in &outside.dropped {
        let processor = names::processor(&entry.target);
        let mut listed = outside.targets.iter();
        if listed.any(|id| names::processor(id) == processor) {
            replaced.push(entry);
        } else {
            dropped.push(entry);
        }
    }

    let mut sentences = Vec::new();
    if !dropped.is_empty() {
        sentences.push(format!("dropped: {}", counts(dropped)));
    }
    if !replaced.is_empty() {
        let replaced = counts(replaced);
        sentences.push(format!("replaced by the list's entry: {replaced}"));
    }
    if !outside.other_targets.is_empty() {
        let others = counts(&outside.other_targets);
        let cure = cure_for_other_targets(&outside.targets.join(";"));
        sentences.push(format!(
            "warning: compiled for targets outside -t: {others}. {cure}"
        ));
    }
    sentences
}

fn cure_for_other_targets(list: &str) -> String {
    if list.is_empty() {
        return "The list names no AMD GPU".into();
    }
    format!(
        "Configure CMake with '-DCMAKE_HIP_ARCHITECTURES={list}', or '-DGPU_TARGETS={list}' if \
         the project compiles HIP as C++. Where a build has a fixed list, --only-targets cuts \
         it down on each line that goes through `hipkiln cc` and names one of yours"
    )
}

fn counts<'a>(entries: impl IntoIterator<Item = &'a TargetCount>) -> String {
    let mut parts = Vec::new();
    for entry in entries {
        let plural = if entry.count == 1 { "" } else { "s" };
        parts.push(format!(
            "{} ({} compile{plural})",
            entry.target, entry.count
        ));
    }
    parts.join(", ")
}
