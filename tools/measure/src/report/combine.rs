//! Adds reports up, as if their builds had run one after another.

use hipkiln_engine::Report;

use super::saved::{Outside, Package, Program, Saved, TargetCount};
use super::timeline;

pub fn combine(mut reports: Vec<Saved>) -> Saved {
    if reports.len() == 1 {
        return reports.remove(0);
    }
    let mut total = Saved::default();
    for mut part in reports {
        complete(&mut part);
        let start = total.outside.samples.last().map_or(0.0, |it| it.seconds);
        add_report(&mut total.report, part.report, start);
        add_outside(&mut total.outside, part.outside, start);
    }
    timeline::assign_lanes(&mut total.report.jobs);
    total
}

/// Works out from its jobs what only a report of `hipkiln run` has, so that the sum has no gap.
fn complete(saved: &mut Saved) {
    saved.outside.samples = timeline::samples(saved);
    let cpu_seconds = saved.report.cpu_seconds;
    if saved.outside.programs.is_empty() {
        saved.outside.programs.push(Program {
            name: "(hipkiln build)".into(),
            cpu_seconds,
            ..Program::default()
        });
    }
    if saved.outside.packages.is_empty() {
        let first_job = saved.report.jobs.first();
        let name = first_job.and_then(|job| job.package.clone());
        saved.outside.packages.push(Package {
            name: name.unwrap_or_default(),
            cpu_seconds,
            ..Package::default()
        });
    }
}

/// `start` is where `part` begins on the time axis of the sum.
fn add_report(sum: &mut Report, part: Report, start: f64) {
    sum.wall_seconds += part.wall_seconds;
    sum.cpu_seconds += part.cpu_seconds;
    sum.own_cpu_seconds += part.own_cpu_seconds;
    sum.overhead_seconds += part.overhead_seconds;
    sum.saved_cpu_seconds += part.saved_cpu_seconds;
    sum.major_faults = sum.major_faults.saturating_add(part.major_faults);
    sum.peak_rss_bytes = sum.peak_rss_bytes.max(part.peak_rss_bytes);
    sum.tokens = sum.tokens.max(part.tokens);
    for mut job in part.jobs {
        job.start_seconds += start;
        sum.jobs.push(job);
    }
}

fn add_outside(sum: &mut Outside, part: Outside, start: f64) {
    if !sum.command.is_empty() && !part.command.is_empty() {
        sum.command.push(";".into());
    }
    sum.command.extend(part.command);
    if sum.exit_status == 0 {
        sum.exit_status = part.exit_status;
    }
    sum.peak_total_rss_bytes = sum.peak_total_rss_bytes.max(part.peak_total_rss_bytes);
    sum.bypassed = sum.bypassed.saturating_add(part.bypassed);
    sum.compiles.add(part.compiles);
    sum.waste.extend(part.waste);
    for mut sample in part.samples {
        sample.seconds += start;
        sum.samples.push(sample);
    }
    merge_texts(&mut sum.targets, part.targets);
    merge_texts(&mut sum.notes, part.notes);
    merge_counts(&mut sum.dropped, part.dropped);
    merge_counts(&mut sum.other_targets, part.other_targets);
    merge(
        &mut sum.programs,
        part.programs,
        |it| &it.name,
        Program::add,
    );
    merge(&mut sum.packages, part.packages, |it| &it.name, add_package);
}

fn add_package(sum: &mut Package, more: &Package) {
    sum.cpu_seconds += more.cpu_seconds;
    sum.dropped_cpu_seconds += more.dropped_cpu_seconds;
}

fn merge_texts(list: &mut Vec<String>, more: Vec<String>) {
    list.extend(more);
    list.sort();
    list.dedup();
}

fn merge_counts(list: &mut Vec<TargetCount>, more: Vec<TargetCount>) {
    let add = |sum: &mut TargetCount, more: &TargetCount| {
        sum.count = sum.count.saturating_add(more.count);
    };
    merge(list, more, |it| &it.target, add);
}

/// Joins two lists, and adds up the items that have one name.
fn merge<T>(list: &mut Vec<T>, more: Vec<T>, name: fn(&T) -> &String, add: fn(&mut T, &T)) {
    list.extend(more);
    list.sort_by(|first, second| name(first).cmp(name(second)));
    list.dedup_by(|later, kept| {
        let is_same = name(later) == name(kept);
        if is_same {
            add(kept, later);
        }
        is_same
    });
}
