//! What each source file cost, and which part of compiling it did.

use std::collections::{BTreeMap, HashMap};

use hipkiln_engine::Job;

use super::names::{self, Sources};

/// The precompiled header to which every other one is chained.
const CLANG_WRAPPER: &str = "<__clang_hip_runtime_wrapper.h>";

/// A file's CPU seconds, over all of its targets.
#[derive(Default)]
pub struct FileCost {
    /// Its share of making the precompiled headers that it used.
    pub headers: f64,
    pub front_end: f64,
    pub back_end: f64,
    /// That of its compiles that ran in one stage.
    pub unsplit: f64,
    /// How many of its compiles were cut off.
    pub cut_off: usize,
}

impl FileCost {
    pub fn total(&self) -> f64 {
        self.headers + self.front_end + self.back_end + self.unsplit
    }

    fn add_compile(&mut self, job: &Job) {
        match job.front_end_seconds {
            Some(seconds) => {
                let front_end = seconds.max(0.0).min(job.cpu_seconds);
                self.front_end += front_end;
                self.back_end += job.cpu_seconds - front_end;
            }
            None => self.unsplit += job.cpu_seconds,
        }
        if job.cut_off {
            self.cut_off += 1;
        }
    }
}

#[derive(Default)]
struct HeaderCost {
    cpu_seconds: f64,
    users: usize,
}

/// Each file that was compiled, with its name. The costliest comes first.
pub fn costs(jobs: &[Job]) -> Vec<(String, FileCost)> {
    let headers = header_costs(jobs);
    let sources = Sources::of(jobs);
    let mut files: BTreeMap<String, FileCost> = BTreeMap::new();
    for job in jobs {
        if names::kind(job) != "compile" || !job.ran() {
            continue;
        }
        let file = files.entry(sources.name(job)).or_default();
        for name in headers_used(job) {
            let header = &headers[&(name, &*job.target)];
            file.headers += header.cpu_seconds / header.users as f64;
        }
        file.add_compile(job);
    }
    let mut files = Vec::from_iter(files);
    files.sort_by(|a, b| b.1.total().total_cmp(&a.1.total()));
    files
}

/// The precompiled headers, by their name and target.
fn header_costs(jobs: &[Job]) -> HashMap<(&str, &str), HeaderCost> {
    let mut headers: HashMap<(&str, &str), HeaderCost> = HashMap::new();
    for job in jobs {
        if job.kind == "pch" {
            let header = headers.entry((&job.module, &job.target)).or_default();
            header.cpu_seconds += job.cpu_seconds;
            continue;
        }
        for name in headers_used(job) {
            headers.entry((name, &job.target)).or_default().users += 1;
        }
    }
    headers
}

fn headers_used(job: &Job) -> Vec<&str> {
    match job.header.as_deref() {
        None => Vec::new(),
        Some(CLANG_WRAPPER) => vec![CLANG_WRAPPER],
        Some(header) => vec![CLANG_WRAPPER, header],
    }
}
