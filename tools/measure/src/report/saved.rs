//! A saved report: what `build` writes, and what `run` adds to it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail};
use hipkiln_engine::{Counts, Job, Report};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Package, TargetCount};
use hipkiln_io::input;

#[derive(Serialize)]
pub struct Saved {
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub outside: Outside,
}

/// What only `hipkiln run` knows.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outside {
    /// See [`recorded_command`].
    pub command: Vec<String>,
    /// As a shell gives it: 128 plus the number of a signal.
    pub exit_status: i32,
    /// The AMDGPU targets of `-t`.
    pub targets: Vec<String>,
    /// What launchers took off their lines.
    pub dropped: Vec<TargetCount>,
    /// What was compiled for a processor that `-t` does not name.
    pub other_targets: Vec<TargetCount>,
    pub memory_budget_bytes: u64,
    pub peak_total_rss_bytes: u64,
    pub programs: Vec<Program>,
    pub samples: Vec<Sample>,
    pub waste: Vec<Finding>,
    pub compiles: Counts,
    /// How many compiles for a GPU were seen that had not been offered to hipkiln.
    pub bypassed: usize,
    /// The same as the `passed` of `compiles`, as a list.
    #[serde(skip_deserializing)]
    pub passed: Vec<Passed>,
    pub packages: Vec<Package>,
    /// What the builds below the run had to say about the remote cache.
    pub notes: Vec<String>,
}

/// A command as a report keeps it. Any argument may be a secret, so that is only its program.
pub fn recorded_command(command: &[OsString]) -> Vec<String> {
    let mut words = vec![command[0].to_string_lossy().into_owned()];
    if command.len() > 1 {
        words.push("…".into());
    }
    words
}

/// Why some lines went to the compiler untouched.
#[derive(Serialize)]
pub struct Passed {
    reason: String,
    count: u64,
}

impl Passed {
    pub fn list(counts: &Counts) -> Vec<Passed> {
        let each = |(reason, &count): (&String, _)| Passed {
            reason: reason.clone(),
            count,
        };
        counts.passed.iter().map(each).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub name: String,
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
    pub processes: usize,
}

impl Program {
    pub fn add(&mut self, more: &Program) {
        self.cpu_seconds += more.cpu_seconds;
        self.processes = self.processes.saturating_add(more.processes);
        self.peak_rss_bytes = self.peak_rss_bytes.max(more.peak_rss_bytes);
    }
}

/// The span that ends at `seconds` and began at the sample before.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub seconds: f64,
    pub cores: f64,
    pub busy: usize,
    pub rss_bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub kind: String,
    pub text: String,
}

/// Read first and alone, as a newer version may have changed any other key.
#[derive(Deserialize)]
struct Head {
    version: u64,
    wall_seconds: Option<IgnoredAny>,
    cpu_seconds: Option<IgnoredAny>,
    jobs: Option<IgnoredAny>,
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
    /// A list grows to twice its length at most, and the jobs are also sorted through a copy.
    fn bytes_to_read(&self) -> usize {
        3 * self.jobs.len() * size_of::<Job>()
            + 2 * (self.command.len() + self.targets.len() + self.notes.len()) * size_of::<String>()
            + 2 * (self.dropped.len() + self.other_targets.len()) * size_of::<TargetCount>()
            + 2 * self.programs.len() * size_of::<Program>()
            + 2 * self.packages.len() * size_of::<Package>()
            + 2 * self.samples.len() * size_of::<Sample>()
            + 2 * self.waste.len() * size_of::<Finding>()
    }
}

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Refuses what cannot be the start of a JSON object.
fn check_head(head: &[u8]) -> anyhow::Result<()> {
    if head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") {
        bail!("it is UTF-16; save it as UTF-8");
    }
    let json = without_byte_order_mark(head).trim_ascii_start();
    if !json.starts_with(b"{") {
        bail!("it is not a report saved by `--report FILE`, which starts with `{{`");
    }
    Ok(())
}

impl Saved {
    pub fn read(path: &Path) -> anyhow::Result<Saved> {
        let name = path.display();
        let unreadable = || format!("cannot read {name}");
        let bytes = input::read(path, check_head).with_context(unreadable)?;
        let foreign = || format!("{name} is not a report saved by `--report FILE`");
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
        if head
            .wall_seconds
            .and(head.cpu_seconds)
            .and(head.jobs)
            .is_none()
        {
            bail!(
                "{}: it lacks `wall_seconds`, `cpu_seconds` or `jobs`",
                foreign()
            );
        }
        let lengths: Lengths = serde_json::from_slice(json).with_context(foreign)?;
        input::ensure_memory(lengths.bytes_to_read() + json.len()).with_context(unreadable)?;
        // Two passes, as `flatten` would first copy every job into a tree of values.
        let mut saved = Saved {
            report: serde_json::from_slice(json).with_context(foreign)?,
            outside: serde_json::from_slice(json).with_context(foreign)?,
        };
        if let Some(time) = saved.times().find(|time| !(0.0..1e12).contains(time)) {
            bail!("{}: {time:e} is not a possible time", foreign());
        }
        assign_lanes(&mut saved.report.jobs);
        Ok(saved)
    }

    fn times(&self) -> impl Iterator<Item = f64> {
        let Saved { report, outside } = self;
        let jobs = report.jobs.iter();
        (jobs.flat_map(|job| [job.cpu_seconds, job.start_seconds, job.wall_seconds]))
            .chain(report.jobs.iter().map(|job| job.saved_cpu_seconds))
            .chain([
                report.cpu_seconds,
                report.saved_cpu_seconds,
                report.wall_seconds,
            ])
            .chain(
                outside
                    .packages
                    .iter()
                    .flat_map(|it| [it.cpu_seconds, it.dropped_cpu_seconds]),
            )
            .chain(outside.programs.iter().map(|program| program.cpu_seconds))
            .chain(outside.samples.iter().map(|sample| sample.seconds))
    }

    /// The jobs that took time.
    pub fn ran(&self) -> impl Iterator<Item = &Job> {
        self.report.jobs.iter().filter(|job| job.ran())
    }

    /// Where a time axis ends.
    pub fn span(&self) -> f64 {
        let ends = self.ran().map(|job| job.start_seconds + job.wall_seconds);
        ends.fold(self.report.wall_seconds.max(1e-3), f64::max)
    }
}

/// Sorts jobs by their start, and gives each the first lane that is free.
pub fn assign_lanes(jobs: &mut [Job]) {
    jobs.sort_by(|a, b| a.start_seconds.total_cmp(&b.start_seconds));
    let mut free_at: Vec<f64> = Vec::new();
    for job in jobs.iter_mut().filter(|job| job.ran()) {
        job.lane = free_at
            .iter()
            .position(|&at| at <= job.start_seconds)
            .unwrap_or(free_at.len());
        free_at.resize(free_at.len().max(job.lane + 1), 0.0);
        free_at[job.lane] = job.start_seconds + job.wall_seconds;
    }
}
