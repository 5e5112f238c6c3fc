//! The format of a saved report: what `build` writes, and what `run` adds to it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use hipkiln_engine::{Counts, Job, Report};
use serde::{Deserialize, Serialize};

/// A report as `--report` saves it: one JSON object with the keys of both parts.
#[derive(Default, Serialize)]
pub struct Saved {
    /// The totals and the jobs, which every report has.
    #[serde(flatten)]
    pub report: Report,
    /// The rest, which is empty for a report of `hipkiln build`.
    #[serde(flatten)]
    pub outside: Outside,
}

impl Saved {
    /// The jobs that took time.
    pub(crate) fn ran(&self) -> impl Iterator<Item = &Job> {
        self.report.jobs.iter().filter(|job| job.ran())
    }

    /// The part of the whole CPU time that these seconds are, from 0 to 1.
    pub(crate) fn share(&self, cpu_seconds: f64) -> f64 {
        (cpu_seconds / self.report.cpu_seconds.max(1e-9)).min(1.0)
    }
}

/// What only `hipkiln run` knows, as it watches a whole build from outside.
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
    pub(crate) dropped: Vec<TargetCount>,
    /// What was compiled for a processor that `-t` does not name.
    pub other_targets: Vec<TargetCount>,
    pub(crate) memory_budget_bytes: u64,
    pub(crate) peak_total_rss_bytes: u64,
    pub(crate) programs: Vec<Program>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) waste: Vec<Finding>,
    pub(crate) compiles: Counts,
    /// How many compiles for a GPU were seen that had not been offered to hipkiln.
    pub(crate) bypassed: usize,
    /// The same as the `passed` of `compiles`, as a list.
    #[serde(skip_deserializing)]
    pub(crate) passed: Vec<Passed>,
    pub(crate) packages: Vec<Package>,
    /// What the builds below the run had to say about the remote cache.
    pub(crate) notes: Vec<String>,
}

/// A command as a report keeps it. Any argument may be a secret, so that is only its program.
pub fn recorded_command(command: &[OsString]) -> Vec<String> {
    let mut words = vec![command[0].to_string_lossy().into_owned()];
    if command.len() > 1 {
        words.push("…".into());
    }
    words
}

/// A target, and a number of compiles.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetCount {
    pub(crate) target: String,
    pub(crate) count: u64,
}

impl TargetCount {
    /// Counts by target, as a report lists them.
    pub fn list(counts: BTreeMap<String, u64>) -> Vec<TargetCount> {
        let mut list = Vec::new();
        for (target, count) in counts {
            list.push(TargetCount { target, count });
        }
        list
    }
}

/// Why some lines went to the compiler untouched.
#[derive(Serialize)]
pub struct Passed {
    reason: String,
    count: u64,
}

impl Passed {
    pub fn list(counts: &Counts) -> Vec<Passed> {
        let mut list = Vec::new();
        for (reason, count) in counts.passed.clone() {
            list.push(Passed { reason, count });
        }
        list
    }
}

/// What all the processes of one program used.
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

/// What `hipkiln run` has seen of one package.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Package {
    /// Empty for all that belongs to none.
    pub name: String,
    /// That of all its processes, and not only of its compiles.
    pub cpu_seconds: f64,
    /// An estimate of what the targets that were dropped would have cost.
    pub dropped_cpu_seconds: f64,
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

/// One kind of waste that a run has found.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub kind: String,
    pub text: String,
}
