//! What a build cost.

use std::path::Path;
use std::{fmt, io};

use hipkiln_jobs::format_size;
use serde::{Deserialize, Serialize};

use crate::base::atomic;
use crate::clang::recipe::WRAPPER;
use crate::error::Result;

/// The format of saved reports. Keys may be added without changing it.
const VERSION: u32 = 1;

/// The [reason](Job::reason) of a compile that `--map-paths` would have made a hit.
pub const IN_ANOTHER_FOLDER: &str = "the cached result may name another folder";

/// The cost of a build, as `--report` saves it. Its `Display` is the closing line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The format's version.
    pub version: u32,
    /// Time from start to end.
    pub wall_seconds: f64,
    /// User plus system time, hipkiln's own included.
    pub cpu_seconds: f64,
    /// The part of that which hipkiln used itself.
    pub own_cpu_seconds: f64,
    /// The part of the CPU time outside the jobs that a plain build would not have spent.
    pub overhead_seconds: f64,
    /// The sum of the jobs' [`Job::saved_cpu_seconds`].
    pub saved_cpu_seconds: f64,
    /// The largest resident size that any one process reached.
    pub peak_rss_bytes: u64,
    /// hipkiln's own largest resident size.
    pub own_peak_rss_bytes: u64,
    /// Page faults that had to wait for a disk.
    pub major_faults: u64,
    /// How many jobs could run at once.
    pub tokens: usize,
    /// Every job, whether it ran or was cached.
    pub jobs: Vec<Job>,
}

/// One job of a build. A cached job's costs are zero, unless it was cut off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Job {
    /// `compile`, `assemble`, `link`, `bundle`, `generate`, `pch`, `verify`, `skipped` for a
    /// device pass that was not needed, or `deferred` for what has become of one that was to be
    /// finished on demand. Under `hipkiln run` there may be others.
    pub kind: String,
    /// Its module. For a precompiled header, the last include in it.
    pub module: String,
    /// Its target.
    pub target: String,
    /// Its source file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Under `hipkiln run`, the folder in which it ran, if the path of its source does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The Spack package or the crate that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Whether its result was there already.
    pub cached: bool,
    /// Whether that result came from the remote cache.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// The CPU time that the cached result, or the back end that was cut off, once took.
    #[serde(skip_serializing_if = "is_zero")]
    pub saved_cpu_seconds: f64,
    /// Whether it failed.
    pub failed: bool,
    /// Whether it used a precompiled header.
    pub precompiled: bool,
    /// The `module` of the job that made that header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// An estimate of the CPU time that the header saved it.
    #[serde(skip_serializing_if = "is_zero")]
    pub header_saved_seconds: f64,
    /// The project's header that its source starts with, if that could be named to be precompiled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_header: Option<String>,
    /// An estimate of the part of its CPU time that a plain run would not have spent.
    #[serde(skip_serializing_if = "is_zero")]
    pub overhead_seconds: f64,
    /// Why it was no hit, unless it had never been built here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why its result could not be cached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncacheable: Option<String>,
    /// Of a deferred pass, the id under which its kernels are generated. One without it was built in
    /// full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    /// Why that pass was built in full, or else why it can only be generated as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// If it ran in two stages, the part of its CPU time that the front end took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub front_end_seconds: Option<f64>,
    /// Whether only its front end ran, as the rest of its result was there already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    /// Whether it was seen from outside, so that its costs are sampled rather than exact.
    pub sampled: bool,
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The largest resident size that one of its processes reached.
    pub peak_rss_bytes: u64,
    /// Page faults that had to wait for a disk.
    pub major_faults: u64,
    /// When it began, from the start of the build.
    pub start_seconds: f64,
    /// How long it took.
    pub wall_seconds: f64,
    /// Its row in a timeline: jobs of one lane never overlap.
    pub lane: usize,
    /// The Slurm node that ran it, and measured its CPU time and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl Job {
    /// Whether it took time, as a compile does that was cut off.
    pub fn ran(&self) -> bool {
        !self.cached || self.cut_off
    }

    /// Whether it counts as cached. A header that was there already only shortens compiles, so it
    /// is counted apart.
    pub fn is_hit(&self) -> bool {
        self.cached && self.kind != "pch" && self.is_counted()
    }

    /// Whether totals count it as a job. Bundling is only a small step of a compile.
    pub fn is_counted(&self) -> bool {
        !["bundle", "skipped", "deferred"].contains(&&*self.kind)
    }

    /// Whether it used a precompiled header that holds more than clang's own wrapper.
    pub fn has_own_header(&self) -> bool {
        self.header
            .as_ref()
            .is_some_and(|name| !name.contains(WRAPPER))
    }

    /// Whether it is a precompiled header that was there already.
    pub fn is_reused_header(&self) -> bool {
        self.cached && self.kind == "pch"
    }

    /// All of its times, for a reader that must check them.
    pub fn times(&self) -> [f64; 7] {
        [
            self.cpu_seconds,
            self.start_seconds,
            self.wall_seconds,
            self.saved_cpu_seconds,
            self.header_saved_seconds,
            self.overhead_seconds,
            self.front_end_seconds.unwrap_or_default(),
        ]
    }

    /// When it ended, from the start of the build.
    pub fn end_seconds(&self) -> f64 {
        self.start_seconds + self.wall_seconds
    }
}

impl Default for Report {
    fn default() -> Report {
        Report {
            version: VERSION,
            wall_seconds: 0.0,
            cpu_seconds: 0.0,
            own_cpu_seconds: 0.0,
            overhead_seconds: 0.0,
            saved_cpu_seconds: 0.0,
            peak_rss_bytes: 0,
            own_peak_rss_bytes: 0,
            major_faults: 0,
            tokens: 0,
            jobs: Vec::new(),
        }
    }
}

impl Report {
    /// Writes the report as JSON, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut json = serde_json::to_vec(self).map_err(io::Error::from)?;
        json.push(b'\n');
        atomic::replace(path.as_ref(), &json)
    }

    /// The number of its jobs that pass a test.
    pub fn count(&self, test: impl Fn(&Job) -> bool) -> usize {
        self.jobs.iter().filter(|job| test(job)).count()
    }

    fn write_counts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let jobs = self.count(Job::is_counted);
        let plural = if jobs == 1 { "" } else { "s" };
        let cached = self.count(Job::is_hit);
        write!(f, "{jobs} job{plural}, {cached} cached")?;
        match (
            self.count(|job| job.cut_off),
            self.count(|job| job.remote && job.is_counted()),
        ) {
            (0, 0) => {}
            (cut_off, 0) => write!(f, " ({cut_off} cut off)")?,
            (0, remote) => write!(f, " ({remote} remote)")?,
            (cut_off, remote) => write!(f, " ({cut_off} cut off, {remote} remote)")?,
        }
        match self.count(Job::is_reused_header) {
            0 => {}
            1 => f.write_str(", 1 precompiled header reused")?,
            reused => write!(f, ", {reused} precompiled headers reused")?,
        }
        match self.count(|job| job.kind == "skipped") {
            0 => {}
            1 => f.write_str(", 1 device pass not needed")?,
            skipped => write!(f, ", {skipped} device passes not needed")?,
        }
        match self.count(|job| job.pass.is_some()) {
            0 => {}
            1 => f.write_str(", 1 device pass deferred")?,
            deferred => write!(f, ", {deferred} device passes deferred")?,
        }
        let failed = self.count(|job| job.failed);
        if failed > 0 {
            write!(f, ", {failed} failed")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.jobs.is_empty() {
            self.write_counts(f)?;
            f.write_str("; ")?;
        }
        write!(
            f,
            "wall {}, CPU {} ({:.4} CPU-hours), peak memory {}",
            format_seconds(self.wall_seconds),
            format_seconds(self.cpu_seconds),
            self.cpu_seconds / 3600.0,
            format_size(self.peak_rss_bytes)
        )
    }
}

/// Writes a time for people: `0.25 s`, `12.3 s`, `5 min 07 s` or `2 h 05 min`.
pub fn format_seconds(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{seconds:.2} s"),
        10..120 => format!("{seconds:.1} s"),
        whole @ 120..7200 => format!("{} min {:02} s", whole / 60, whole % 60),
        whole => format!("{} h {:02} min", whole / 3600, whole / 60 % 60),
    }
}
