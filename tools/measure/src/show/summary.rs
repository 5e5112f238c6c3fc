//! The totals and the sentences that the text and the page have in common.

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_engine::base::paths::file_name;
use hipkiln_engine::{Job, format_seconds};
use hipkiln_jobs::format_size;

use crate::report::balance::Balance;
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
    totals.push((
        "jobs cached",
        format!("{cached} of {}", report.count(Job::is_counted)),
    ));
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

/// A time in CPU-hours, and as a clock shows it if that would be hard to read.
pub fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours @ 10.0.. => format!("{hours:.0} CPU-hours"),
        hours @ 0.1.. => format!("{hours:.2} CPU-hours"),
        hours => format!("{hours:.4} CPU-hours ({})", format_seconds(seconds)),
    }
}

/// What the build cost, what it would have cost plainly, and what makes the difference.
pub fn verdict(saved: &Saved) -> String {
    let balance = Balance::of(saved);
    let cost = format!("This build cost {}", hours(balance.cpu_seconds));
    match comparison(saved, &balance) {
        Some(comparison) => format!("{cost}, and {comparison}."),
        None => format!("{cost}."),
    }
}

/// The second half of the verdict, unless hipkiln has run or found none of the jobs itself.
pub fn comparison(saved: &Saved, balance: &Balance) -> Option<String> {
    if saved.report.jobs.iter().all(|job| job.sampled) {
        return None;
    }
    let mut parts = Vec::new();
    for (name, seconds) in balance.savings() {
        if seconds >= 0.005 {
            parts.push(format!("{name} saved {}", format_seconds(seconds)));
        }
    }
    if parts.is_empty() {
        parts.push("nothing was saved".into());
    }
    let mut plain = format!("about {}", hours(balance.plain_seconds));
    if saved.report.jobs.iter().any(|job| job.pass.is_some()) {
        // What has never run cannot be timed.
        plain += ", and all that was deferred besides";
    }
    Some(format!(
        "a plain build would have cost {plain}: {}, and hipkiln's own work added {}",
        parts.join(", "),
        format_seconds(balance.overhead)
    ))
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

/// Why sources were built in full in spite of `--on-demand`, or cannot be split.
pub fn about_deferral(saved: &Saved) -> Vec<String> {
    const MOST_SENTENCES: usize = 8;
    let mut sources: BTreeMap<(bool, &str), BTreeSet<&str>> = BTreeMap::new();
    for job in &saved.report.jobs {
        if let Some(why) = &job.obstacle {
            let source = file_name(job.source.as_ref().unwrap_or(&job.module));
            let group = sources.entry((job.pass.is_some(), why)).or_default();
            group.insert(source);
        }
    }
    let mut sentences = Vec::new();
    for ((is_deferred, why), names) in sources.iter().take(MOST_SENTENCES) {
        let what = if *is_deferred {
            "deferred as a whole"
        } else {
            "built in full"
        };
        let first = names.first().unwrap_or(&"");
        sentences.push(match names.len() {
            1 => format!("{what}: {first}, as {why}"),
            count => format!("{what}: {first} and {} more, as {why}", count - 1),
        });
    }
    if sources.len() > MOST_SENTENCES {
        sentences.push("the saved report has further reasons, each as a job's `obstacle`".into());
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
