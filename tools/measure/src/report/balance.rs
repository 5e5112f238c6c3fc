//! What a build would have cost without hipkiln, and what makes the difference.

use hipkiln_engine::Job;
use serde::Serialize;

use super::saved::Saved;

/// CPU seconds. The cost, with the savings and without the overhead, is the plain build's.
#[derive(Default, Serialize)]
pub struct Balance {
    pub cpu_seconds: f64,
    pub plain_seconds: f64,
    /// Saved by whole results from the cache.
    pub cache: f64,
    /// Saved by back ends that did not have to run again.
    pub cut_off: f64,
    /// Saved by device passes that no object needed.
    pub skipped_passes: f64,
    /// Saved by precompiled headers, before the cost of making them.
    pub headers: f64,
    /// Saved by `--only-targets`.
    pub dropped_targets: f64,
    /// What hipkiln has added: itself, making headers, second stages and verifying.
    pub overhead: f64,
}

impl Balance {
    pub fn of(saved: &Saved) -> Balance {
        let mut balance = Balance {
            cpu_seconds: saved.report.cpu_seconds,
            overhead: saved.report.overhead_seconds,
            ..Balance::default()
        };
        for job in &saved.report.jobs {
            balance.overhead += overhead_seconds(job);
            balance.headers += job.header_saved_seconds;
            if job.kind == "skipped" {
                balance.skipped_passes += job.saved_cpu_seconds;
            } else if job.cut_off {
                balance.cut_off += job.saved_cpu_seconds;
            } else {
                balance.cache += job.saved_cpu_seconds;
            }
        }
        for package in &saved.outside.packages {
            balance.dropped_targets += package.dropped_cpu_seconds;
        }
        balance.overhead = balance.overhead.min(balance.cpu_seconds);
        let savings: f64 = balance.savings().iter().map(|(_, seconds)| seconds).sum();
        balance.plain_seconds = balance.cpu_seconds + savings - balance.overhead;
        balance
    }

    /// Each saving, with its name in a sentence.
    pub fn savings(&self) -> [(&'static str, f64); 5] {
        [
            ("the cache", self.cache),
            ("early cut-off", self.cut_off),
            ("skipping device passes", self.skipped_passes),
            ("precompiled headers", self.headers),
            ("dropping targets", self.dropped_targets),
        ]
    }
}

fn overhead_seconds(job: &Job) -> f64 {
    match job.kind.as_str() {
        "pch" | "verify" => job.cpu_seconds,
        _ => job.overhead_seconds.min(job.cpu_seconds),
    }
}

/// What a job would have cost a plain build.
pub fn plain_seconds(job: &Job) -> f64 {
    job.cpu_seconds - overhead_seconds(job) + job.saved_cpu_seconds + job.header_saved_seconds
}
