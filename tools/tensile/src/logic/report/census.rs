//! Counts the kernels of a tree, and forecasts the CPU time of generating them.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::logic::format::file::Header;
use crate::logic::prune::Pruned;

/// Loading a solution and writing it to the library.
const SECONDS_PER_SOLUTION: f64 = 0.037;

/// Generating, assembling and linking one kernel. `docs/benchmarks.md` gives their source.
fn seconds_per_kernel(header: &Header) -> f64 {
    let processor = &header.processor;
    if header.classic {
        1.01
    } else if processor.starts_with("gfx94") || processor.starts_with("gfx95") {
        2.68
    } else {
        1.55
    }
}

#[derive(Default, Serialize)]
pub struct Count {
    pub files: usize,
    pub solutions: usize,
    pub kernels: usize,
    pub cpu_hours: f64,
}

/// A group of files, before and after the choices.
#[derive(Serialize)]
pub struct Group {
    pub name: String,
    pub before: Count,
    pub after: Count,
}

/// A kernel that several groups share counts in each, but once in the totals.
#[derive(Serialize)]
pub struct Census {
    pub before: Count,
    pub after: Count,
    pub by_processor: Vec<Group>,
    pub by_compute_units: Vec<Group>,
    pub by_type: Vec<Group>,
    pub by_kind: Vec<Group>,
}

impl Census {
    pub fn of(files: &[&Pruned]) -> Census {
        let Group { before, after, .. } = group(String::new(), files);
        Census {
            before,
            after,
            by_processor: groups(files, |header| header.processor.clone()),
            by_compute_units: groups(files, |header| match header.compute_units {
                Some(count) => format!("{} {count}", header.processor),
                None => format!("{} any", header.processor),
            }),
            by_type: groups(files, |header| header.operation.input_names()),
            by_kind: groups(files, |header| match &header.experiment {
                Some(experiment) => experiment.clone(),
                None => header.kind.to_string(),
            }),
        }
    }
}

fn groups(files: &[&Pruned], name: impl Fn(&Header) -> String) -> Vec<Group> {
    let mut members: BTreeMap<String, Vec<&Pruned>> = BTreeMap::new();
    for file in files {
        members.entry(name(&file.header)).or_default().push(file);
    }
    members
        .into_iter()
        .map(|(name, files)| group(name, &files))
        .collect()
}

fn group(name: String, files: &[&Pruned]) -> Group {
    let mut before = Counter::default();
    let mut after = Counter::default();
    for file in files {
        before.add(&file.header, &file.before);
        if file.dropped.is_none() {
            after.add(&file.header, &file.after);
        }
    }
    Group {
        name,
        before: before.count,
        after: after.count,
    }
}

/// Adds up files, and counts a kernel that several of them have only once.
#[derive(Default)]
struct Counter {
    count: Count,
    seen: HashSet<u64>,
}

impl Counter {
    /// `kernels` has the kernel of each of the file's solutions.
    fn add(&mut self, header: &Header, kernels: &[u64]) {
        self.seen.extend(kernels);
        let new_kernels = self.seen.len() - self.count.kernels;
        let generating = new_kernels as f64 * seconds_per_kernel(header);
        let loading = kernels.len() as f64 * SECONDS_PER_SOLUTION;
        self.count.files += 1;
        self.count.solutions += kernels.len();
        self.count.kernels += new_kernels;
        self.count.cpu_hours += (generating + loading) / 3600.0;
    }
}
