//! Reads saved reports, which may be damaged, huge or no reports at all.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use hipkiln_engine::{Job, Report};
use hipkiln_io::input;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::combine::combine;
use super::saved::{Finding, Package, Program, Sample, Saved, TargetCount};
use super::timeline::assign_lanes;

/// Reads reports and adds them up, as if their builds had run one after another.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Saved> {
    let mut reports = Vec::new();
    for path in paths {
        reports.push(read_one(path)?);
    }
    Ok(combine(reports))
}

fn read_one(path: &Path) -> anyhow::Result<Saved> {
    let name = path.display();
    let unreadable = || format!("cannot read {name}");
    let foreign = || format!("{name} is not a report saved by `--report FILE`");

    let bytes = input::read(path, check_start).with_context(unreadable)?;
    let json = without_byte_order_mark(&bytes);
    let head: Head = serde_json::from_slice(json).with_context(foreign)?;
    let known = Report::default().version;
    if head.version > known.into() {
        bail!(
            "{name} is a report of version {}, and this hipkiln reads up to version {known}; \
             use a newer hipkiln",
            head.version
        );
    }
    head.check_keys().with_context(foreign)?;

    let lengths: Lengths = serde_json::from_slice(json).with_context(foreign)?;
    input::ensure_memory(lengths.bytes_to_read() + json.len()).with_context(unreadable)?;
    // It takes two passes, as `flatten` would first copy every job into a tree of values.
    let mut saved = Saved {
        report: serde_json::from_slice(json).with_context(foreign)?,
        outside: serde_json::from_slice(json).with_context(foreign)?,
    };
    drop(bytes);
    check_times(&saved).with_context(foreign)?;
    assign_lanes(&mut saved.report.jobs);
    Ok(saved)
}

/// Refuses what cannot be the start of a JSON object.
fn check_start(start: &[u8]) -> anyhow::Result<()> {
    if start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff") {
        bail!("it is UTF-16; save it as UTF-8");
    }
    let json = without_byte_order_mark(start).trim_ascii_start();
    if !json.starts_with(b"{") {
        bail!("it is not a report saved by `--report FILE`, which starts with `{{`");
    }
    Ok(())
}

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// It is read first and alone, as a newer version may have changed any other key.
#[derive(Deserialize)]
struct Head {
    version: u64,
    wall_seconds: Option<IgnoredAny>,
    cpu_seconds: Option<IgnoredAny>,
    jobs: Option<IgnoredAny>,
}

impl Head {
    fn check_keys(&self) -> anyhow::Result<()> {
        if self.wall_seconds.is_none() || self.cpu_seconds.is_none() || self.jobs.is_none() {
            bail!("it lacks `wall_seconds`, `cpu_seconds` or `jobs`");
        }
        Ok(())
    }
}

/// The lengths of a report's lists. Elements of no size take no memory, however many there are.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Lengths {
    jobs: Vec<IgnoredAny>,
    command: Vec<IgnoredAny>,
    targets: Vec<IgnoredAny>,
    dropped: Vec<IgnoredAny>,
    other_targets: Vec<IgnoredAny>,
    programs: Vec<IgnoredAny>,
    samples: Vec<IgnoredAny>,
    waste: Vec<IgnoredAny>,
    packages: Vec<IgnoredAny>,
    notes: Vec<IgnoredAny>,
}

impl Lengths {
    /// A list grows to twice its length at most.
    fn bytes_to_read(&self) -> usize {
        2 * self.jobs.len() * size_of::<Job>()
            + 2 * (self.command.len() + self.targets.len() + self.notes.len()) * size_of::<String>()
            + 2 * (self.dropped.len() + self.other_targets.len()) * size_of::<TargetCount>()
            + 2 * self.programs.len() * size_of::<Program>()
            + 2 * self.packages.len() * size_of::<Package>()
            + 2 * self.samples.len() * size_of::<Sample>()
            + 2 * self.waste.len() * size_of::<Finding>()
    }
}

fn check_times(saved: &Saved) -> anyhow::Result<()> {
    for job in &saved.report.jobs {
        job.times().into_iter().try_for_each(check_time)?;
    }
    check_time(saved.report.cpu_seconds)?;
    check_time(saved.report.saved_cpu_seconds)?;
    check_time(saved.report.overhead_seconds)?;
    check_time(saved.report.wall_seconds)?;
    for package in &saved.outside.packages {
        check_time(package.cpu_seconds)?;
        check_time(package.dropped_cpu_seconds)?;
    }
    for program in &saved.outside.programs {
        check_time(program.cpu_seconds)?;
    }
    for sample in &saved.outside.samples {
        check_time(sample.seconds)?;
    }
    Ok(())
}

fn check_time(seconds: f64) -> anyhow::Result<()> {
    if !(0.0..1e12).contains(&seconds) {
        bail!("{seconds:e} is not a possible time");
    }
    Ok(())
}
