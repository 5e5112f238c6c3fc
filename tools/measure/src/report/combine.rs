//! Adds reports up, as if their builds had run one after another.

use super::packages::Package;
use super::split::over_time;
use super::{Outside, Program, Saved, TargetCount, assign_lanes, names};

pub fn sum(mut reports: Vec<Saved>) -> Saved {
    if reports.len() == 1 {
        return reports.remove(0);
    }
    let mut total = Saved {
        report: Default::default(),
        outside: Outside::default(),
    };
    for mut part in reports {
        complete(&mut part);
        add(&mut total, part);
    }
    assign_lanes(&mut total.report.jobs);
    total
}

/// Works out from its jobs what only a report of `hipkiln run` has, so that the sum has no gap.
fn complete(saved: &mut Saved) {
    saved.outside.samples = over_time(saved);
    let Saved { report, outside } = saved;
    if outside.programs.is_empty() {
        let (name, cpu_seconds) = ("(hipkiln build)".into(), report.cpu_seconds);
        outside.programs.push(Program {
            name,
            cpu_seconds,
            ..Program::default()
        });
    }
    if outside.packages.is_empty() {
        let name = report
            .jobs
            .first()
            .map(names::package)
            .filter(|it| *it != names::NO_PACKAGE);
        let (name, cpu_seconds) = (name.unwrap_or_default().into(), report.cpu_seconds);
        outside.packages.push(Package {
            name,
            cpu_seconds,
            ..Package::default()
        });
    }
}

fn add(total: &mut Saved, Saved { report, outside }: Saved) {
    let (sum, start) = (
        &mut total.report,
        total.outside.samples.last().map_or(0.0, |it| it.seconds),
    );
    sum.wall_seconds += report.wall_seconds;
    sum.cpu_seconds += report.cpu_seconds;
    sum.own_cpu_seconds += report.own_cpu_seconds;
    sum.saved_cpu_seconds += report.saved_cpu_seconds;
    sum.major_faults = sum.major_faults.saturating_add(report.major_faults);
    sum.peak_rss_bytes = sum.peak_rss_bytes.max(report.peak_rss_bytes);
    sum.tokens = sum.tokens.max(report.tokens);
    for mut job in report.jobs {
        job.start_seconds += start;
        sum.jobs.push(job);
    }

    let sum = &mut total.outside;
    if !sum.command.is_empty() && !outside.command.is_empty() {
        sum.command.push(";".into());
    }
    sum.command.extend(outside.command);
    if sum.exit_status == 0 {
        sum.exit_status = outside.exit_status;
    }
    sum.peak_total_rss_bytes = sum.peak_total_rss_bytes.max(outside.peak_total_rss_bytes);
    sum.bypassed = sum.bypassed.saturating_add(outside.bypassed);
    sum.compiles.add(outside.compiles);
    sum.waste.extend(outside.waste);
    for mut sample in outside.samples {
        sample.seconds += start;
        sum.samples.push(sample);
    }
    merge(&mut sum.targets, outside.targets, |name| name, |_, _| {});
    merge(&mut sum.notes, outside.notes, |text| text, |_, _| {});
    let add_counts = |sum: &mut TargetCount, more: &TargetCount| {
        sum.count = sum.count.saturating_add(more.count);
    };
    merge(
        &mut sum.dropped,
        outside.dropped,
        |it| &it.target,
        add_counts,
    );
    merge(
        &mut sum.other_targets,
        outside.other_targets,
        |it| &it.target,
        add_counts,
    );
    merge(
        &mut sum.programs,
        outside.programs,
        |it| &it.name,
        Program::add,
    );
    merge(
        &mut sum.packages,
        outside.packages,
        |it| &it.name,
        |sum, more| {
            sum.cpu_seconds += more.cpu_seconds;
            sum.dropped_cpu_seconds += more.dropped_cpu_seconds;
        },
    );
}

/// Joins two lists, and adds up the items that have one name.
fn merge<T>(list: &mut Vec<T>, more: Vec<T>, name: fn(&T) -> &String, add: impl Fn(&mut T, &T)) {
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
