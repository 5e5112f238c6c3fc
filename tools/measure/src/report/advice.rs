//! What would make the next build cheaper, and by how much at most.

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_engine::Job;
use hipkiln_engine::base::paths::file_name;
use hipkiln_engine::events::report::IN_ANOTHER_FOLDER;
use serde::Serialize;

use super::names::{self, OPENMP};
use super::saved::Saved;

/// A header that fewer sources start with would not repay its making.
const LEAST_USERS: usize = 4;
/// A piece of advice is worth at least this share of the build.
const LEAST_SHARE: f64 = 0.01;

/// One thing to do.
#[derive(Serialize)]
pub struct Advice {
    pub kind: Kind,
    pub text: String,
    /// The CPU time that is at stake.
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    MapPaths,
    Miss,
    Uncacheable,
    Header,
    Target,
    OnDemand,
    OutOfReach,
}

/// Compiles with something in common.
#[derive(Default)]
struct Group<'a> {
    sources: BTreeSet<&'a str>,
    cpu_seconds: f64,
}

impl Group<'_> {
    fn count(&self) -> String {
        match self.sources.len() {
            1 => "1 source".into(),
            count => format!("{count} sources"),
        }
    }
}

/// Groups the jobs that `name` has a name for, and adds up the `seconds` of each.
fn group<'a>(
    saved: &'a Saved,
    name: impl Fn(&'a Job) -> Option<&'a str>,
    seconds: impl Fn(&Job) -> f64,
) -> BTreeMap<&'a str, Group<'a>> {
    let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
    for job in saved.ran() {
        if names::is_probe(job) || !job.is_counted() || job.kind == "pch" {
            continue;
        }
        let Some(name) = name(job) else { continue };
        let group = groups.entry(name).or_default();
        group
            .sources
            .insert(job.source.as_ref().unwrap_or(&job.module));
        group.cpu_seconds += seconds(job);
    }
    groups
}

/// The most valuable comes first.
pub fn advice(saved: &Saved) -> Vec<Advice> {
    let mut all = Vec::new();
    let mut add = |kind, text, cpu_seconds| {
        all.push(Advice {
            kind,
            text,
            cpu_seconds,
        })
    };
    misses(saved, &mut add);
    headers(saved, &mut add);
    targets(saved, &mut add);
    on_demand(saved, &mut add);
    out_of_reach(saved, &mut add);
    all.retain(|advice| saved.share(advice.cpu_seconds) >= LEAST_SHARE);
    all.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
    all
}

type Add<'a> = dyn FnMut(Kind, String, f64) + 'a;

fn whole(job: &Job) -> f64 {
    job.cpu_seconds
}

fn misses(saved: &Saved, add: &mut Add) {
    for (why, group) in group(saved, |job| job.uncacheable.as_deref(), whole) {
        let text = format!("{} cannot be cached, because {why}", group.count());
        add(Kind::Uncacheable, text, group.cpu_seconds);
    }
    fn reason(job: &Job) -> Option<&str> {
        match job.uncacheable {
            Some(_) => None,
            None => job.reason.as_deref(),
        }
    }
    for (why, group) in group(saved, reason, whole) {
        let count = group.count();
        if why == IN_ANOTHER_FOLDER {
            let text = format!(
                "{count} had been compiled in another folder; give both builds --map-paths, so \
                 that the later one hits"
            );
            add(Kind::MapPaths, text, group.cpu_seconds);
        } else {
            let text = format!("{count} missed the cache, because {why}");
            add(Kind::Miss, text, group.cpu_seconds);
        }
    }
}

fn headers(saved: &Saved, add: &mut Add) {
    let front_end = |job: &Job| job.front_end_seconds.unwrap_or(job.cpu_seconds);
    for (path, group) in group(saved, |job| job.first_header.as_deref(), front_end) {
        if group.sources.len() >= LEAST_USERS {
            let name = file_name(path);
            let text = format!(
                "{} start with {name}; --precompile {name} may shorten their front ends",
                group.count()
            );
            add(Kind::Header, text, group.cpu_seconds);
        }
    }
}

/// Where `-t` has named the site's GPUs, only the other targets are candidates.
fn targets(saved: &Saved, add: &mut Add) {
    fn gpu(job: &Job) -> Option<&str> {
        job.target.starts_with("gfx").then_some(&job.target)
    }
    let groups = group(saved, gpu, whole);
    let outside = &saved.outside;
    for (target, group) in &groups {
        let is_other = outside
            .other_targets
            .iter()
            .any(|other| other.target == *target);
        if is_other {
            let text = format!("drop {target}, which -t does not name, with --only-targets");
            add(Kind::Target, text, group.cpu_seconds);
        } else if outside.targets.is_empty() && groups.len() > 1 {
            let text = format!("drop {target}, if you have no such GPU");
            add(Kind::Target, text, group.cpu_seconds);
        }
    }
}

/// Only a pass that ran in two stages shows what its back end took.
fn on_demand(saved: &Saved, add: &mut Add) {
    if saved.report.jobs.iter().any(|job| job.kind == "deferred") {
        return;
    }
    fn device(job: &Job) -> Option<&str> {
        let is_staged = job.front_end_seconds.is_some() && job.target.starts_with("gfx");
        is_staged.then_some("")
    }
    let back_end = |job: &Job| job.cpu_seconds - job.front_end_seconds.unwrap_or_default();
    for group in group(saved, device, back_end).into_values() {
        let count = group.count();
        let text = format!("--on-demand would put off the device back ends of {count}");
        add(Kind::OnDemand, text, group.cpu_seconds);
    }
    for group in group(saved, device, whole).into_values() {
        let count = group.count();
        let text = format!("--on-demand=files would put off the device passes of {count}");
        add(Kind::OnDemand, text, group.cpu_seconds);
    }
}

fn out_of_reach(saved: &Saved, add: &mut Add) {
    fn kind(job: &Job) -> Option<&str> {
        (job.kind == OPENMP).then_some(OPENMP)
    }
    for group in group(saved, kind, whole).into_values() {
        let text = format!(
            "{} offloaded with OpenMP, which hipkiln only measures; name your GPUs in the \
             build's own settings",
            group.count()
        );
        add(Kind::OutOfReach, text, group.cpu_seconds);
    }
}
