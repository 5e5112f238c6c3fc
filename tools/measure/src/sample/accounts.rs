//! The programs, packages and jobs to which sampled CPU time is charged.

use std::collections::{BTreeMap, HashMap};

use hipkiln_engine::Job;

use super::process::Process;
use crate::report::Program;

/// The kernel keeps this many bytes of a process's name.
const SHORT_NAME_BYTES: usize = 15;

/// A compiler, assembler or linker that the sampler saw.
pub struct SampledJob {
    pub job: Job,
    /// Its process and that one's ancestors.
    pub lineage: Vec<i32>,
}

#[derive(Default)]
pub struct Accounts {
    programs: BTreeMap<String, Program>,
    /// The whole name for each that the kernel cuts short.
    whole_names: HashMap<String, String>,
    /// The CPU time of each package's processes. The empty name has that of all others.
    pub packages: BTreeMap<String, f64>,
    pub jobs: Vec<SampledJob>,
    /// The package of each Python, whose lines in the journal do not name it.
    pub python_packages: HashMap<i32, String>,
    /// The CPU time of each program that looks like spinning.
    pub spinning: BTreeMap<String, f64>,
}

impl Accounts {
    /// The CPU time that has been charged to some program.
    pub fn total(&self) -> f64 {
        self.programs.values().map(|it| it.cpu_seconds).sum()
    }

    /// A process that has ended has no arguments, and so may be known only by its short name.
    pub fn learn_name(&mut self, program: &str) {
        if program.len() <= SHORT_NAME_BYTES {
            return;
        }
        if let Some(short) = program.get(..SHORT_NAME_BYTES) {
            self.whole_names.insert(short.into(), program.into());
        }
    }

    /// Charges the CPU time that a process has `used` up to the time `until`.
    pub fn charge(&mut self, process: &mut Process, used: f64, until: f64) {
        process.cpu_seconds += used;
        let program = self.programs.entry(process.program.clone()).or_default();
        program.cpu_seconds += used;
        program.peak_rss_bytes = program.peak_rss_bytes.max(process.stat.rss_bytes);
        if let Some(job) = &mut process.job {
            job.cpu_seconds += used;
            job.wall_seconds = until - job.start_seconds;
            job.peak_rss_bytes = job.peak_rss_bytes.max(process.stat.rss_bytes);
            job.major_faults = process.stat.major_faults;
        }
    }

    pub fn charge_package(&mut self, package: Option<&str>, seconds: f64) {
        let name = package.unwrap_or_default();
        *self.packages.entry(name.into()).or_default() += seconds;
    }

    /// Counts a process that will be sampled no more.
    pub fn close(&mut self, process: Process) {
        self.programs.entry(process.program).or_default().processes += 1;
        self.charge_package(process.package.name(), process.cpu_seconds);
        let Some(job) = process.job else { return };
        // A driver that only waited for its passes is no job of its own.
        let least_seconds = if job.target.is_empty() { 0.1 } else { 0.0 };
        if job.cpu_seconds > least_seconds {
            let lineage = process.lineage;
            self.jobs.push(SampledJob { job, lineage });
        }
    }

    /// Every program, under its whole name.
    pub fn into_programs(mut self) -> Vec<Program> {
        for (short, whole) in self.whole_names {
            if let Some(part) = self.programs.remove(&short) {
                self.programs.entry(whole).or_default().add(&part);
            }
        }
        let mut programs = Vec::new();
        for (name, program) in self.programs {
            programs.push(Program { name, ..program });
        }
        programs
    }
}
