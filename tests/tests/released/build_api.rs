//! Every public item of the release's `hipkiln-build`, with its signature.
//!
//! Nothing here runs. The test is that it compiles, as a user's code must.
#![allow(dead_code, clippy::type_complexity)]

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::path::Path;
use std::time::Duration;

use hipkiln_build::{
    Build, Cache, CacheStats, Checked, Error, Estimate, Event, Finding, Forecast, Health, Job,
    Launched, Merge, Message, Planned, Progress, Report, Result, Status, Target, format_seconds,
    launch,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn is_value<T: Clone + Debug + Send + Sync>() {}
fn is_choice<T: Copy + Debug + Eq + Send + Sync>() {}
fn is_written<T: Clone + Debug + Serialize + Send + Sync>() {}
fn is_saved<T: Default + Serialize + DeserializeOwned>() {}

fn settings(
    build: &mut Build,
    path: impl AsRef<Path> + Copy,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    text: impl Into<String> + Copy,
    value: impl Display,
) {
    is_value::<Build>();
    let _: [Build; 2] = [Build::new(), Build::default()];
    let _: &mut Build = build.file(path).files(paths).manifest(path).include(path);
    let _: &mut Build = build
        .slurm(path)
        .cache(path)
        .report(path)
        .define("NAME", value);
    let _: &mut Build = build.flag(text).targets(text).default_targets(text);
    let _: [fn(&mut Build, bool) -> &mut Build; 4] = [
        Build::host,
        Build::use_cache,
        Build::use_pch,
        Build::keep_going,
    ];
    let _: [fn(&mut Build, u64) -> &mut Build; 2] = [Build::memory, Build::embed_limit];
    let _: fn(&mut Build, usize) -> &mut Build = Build::jobs;
    let _: fn(&mut Build, Merge) -> &mut Build = Build::merge_targets;
    is_choice::<Merge>();
    let _: [Merge; 4] = [
        Merge::default(),
        Merge::Off,
        Merge::Features,
        Merge::Generic,
    ];
}

fn actions(build: &Build, out: impl AsRef<Path> + Copy, progress: &mut dyn Progress) {
    let _: fn(&Build, &str) -> Result<()> = Build::compile;
    let _: Result<Report> = build.run(out, progress);
    let _: Result<Forecast> = build.plan(out, true, progress);
    let _: Result<Vec<Finding>> = build.examine(out);
    let _: Result<Vec<Target>> = build.target_list(progress);
    let _: fn(Target) -> hipkiln_object::Target = std::convert::identity;
    let _: fn(&[OsString], &mut dyn Progress) -> Result<Launched> = launch;
    is_choice::<Launched>();
    let _: [Launched; 3] = [Launched::Compiled, Launched::Failed, Launched::Declined];
}

fn errors(result: Result<()>, cause: hipkiln_jobs::Error) -> impl std::error::Error + 'static {
    is_value::<Error>();
    let _: std::result::Result<(), Error> = result;
    let _: [fn(String) -> Error; 4] = [Error::Usage, Error::Toolchain, Error::Io, Error::Failed];
    let _: fn(i32) -> Error = Error::Interrupted;
    Error::from(cause)
}

/// A listener of the release has this one method.
struct Listener;

impl Progress for Listener {
    fn event(&mut self, event: Event<'_>) {
        match event {
            Event::Note(note) => {
                let _: &str = note;
            }
            Event::Started(job, status) | Event::Finished(job, status) => {
                let _: (&Job, Status, Status) = (job, status, status);
            }
            Event::Message(message) => {
                let _: (&Message<'_>, &dyn Display, &dyn Debug) = (message, message, message);
            }
            Event::Done(report) => {
                let _: &Report = report;
            }
            _ => {}
        }
    }
}

fn progress(listener: impl FnMut(Event<'_>)) -> impl Progress {
    is_value::<Status>();
    let _ = |it: Status| {
        let _: usize = it.done;
        let _: usize = it.total;
        let _: Option<Duration> = it.left;
    };
    let _ = |it: &Message<'_>| {
        let _: &str = it.module;
        let _: &[Target] = it.targets;
        let _: &str = it.text;
        let _: bool = it.failed;
    };
    listener
}

fn reports(report: &Report, path: impl AsRef<Path>) {
    is_value::<(Report, Job)>();
    is_saved::<(Report, Job)>();
    let _: &dyn Display = report;
    let _: Result<()> = report.save(path);
    let _: fn(f64) -> String = format_seconds;
    let _ = |it: Report| {
        let _: u32 = it.version;
        let _: f64 = it.wall_seconds;
        let _: f64 = it.cpu_seconds;
        let _: f64 = it.own_cpu_seconds;
        let _: u64 = it.peak_rss_bytes;
        let _: u64 = it.own_peak_rss_bytes;
        let _: u64 = it.major_faults;
        let _: usize = it.tokens;
        let _: Vec<Job> = it.jobs;
    };
    let _ = |it: Job| {
        let _: String = it.kind;
        let _: String = it.module;
        let _: String = it.target;
        let _: Option<String> = it.source;
        let _: bool = it.cached;
        let _: bool = it.failed;
        let _: bool = it.precompiled;
        let _: bool = it.sampled;
        let _: f64 = it.cpu_seconds;
        let _: u64 = it.peak_rss_bytes;
        let _: u64 = it.major_faults;
        let _: f64 = it.start_seconds;
        let _: f64 = it.wall_seconds;
        let _: usize = it.lane;
        let _: Option<String> = it.node;
    };
}

fn forecasts() {
    is_written::<(Forecast, Estimate, Planned)>();
    let _: (Forecast, Estimate) = Default::default();
    let _ = |it: Forecast| {
        let _: Estimate = it.total;
        let _: Vec<Estimate> = it.targets;
        let _: usize = it.tokens;
        let _: usize = it.sampled;
        let _: Vec<Planned> = it.jobs;
    };
    let _ = |it: Estimate| {
        let _: Option<String> = it.target;
        let _: usize = it.to_run;
        let _: usize = it.cached;
        let _: usize = it.unknown;
        let _: f64 = it.cpu_seconds;
        let _: f64 = it.wall_seconds;
        let _: u64 = it.peak_rss_bytes;
    };
    let _ = |it: Planned| {
        let _: String = it.kind;
        let _: String = it.module;
        let _: String = it.target;
        let _: Option<String> = it.source;
        let _: String = it.reason;
        let _: Option<f64> = it.cpu_seconds;
        let _: Option<u64> = it.peak_rss_bytes;
    };
}

fn findings(found: std::result::Result<String, impl ToString>) {
    is_written::<(Finding, Health)>();
    is_choice::<Health>();
    let _: [Health; 3] = [Health::Ok, Health::Note, Health::Failed];
    let _: Finding = Finding::new("part", found, Health::Note);
    let _ = |it: Finding| {
        let _: &'static str = it.part;
        let _: Health = it.health;
        let _: String = it.text;
    };
}

fn caches(cache: &Cache) {
    is_written::<(CacheStats, Checked)>();
    let _: &(dyn Debug + Send + Sync) = cache;
    let _: fn(Option<&Path>) -> Result<Cache> = Cache::locate;
    let _: fn(&Cache) -> &Path = Cache::folder;
    let _: fn(&Cache) -> CacheStats = Cache::stats;
    let _: fn(&Cache, Option<u64>) -> Result<CacheStats> = Cache::trim;
    let _: fn(&Cache) -> Result<()> = Cache::clear;
    let _: fn(&Cache) -> Result<Checked> = Cache::verify;
    let _ = |it: CacheStats| {
        let _: String = it.folder;
        let _: u64 = it.files;
        let _: u64 = it.bytes;
        let _: u64 = it.limit_bytes;
    };
    let _ = |it: Checked| {
        let _: u64 = it.files;
        let _: Vec<String> = it.damaged;
    };
}
