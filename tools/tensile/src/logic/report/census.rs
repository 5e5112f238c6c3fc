//! Counts the kernels of a tree, and forecasts the CPU time of generating them.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use crate::logic::format::file::Header;
use crate::logic::prune::Pruned;

/// Loading a solution and writing it to the library.
const SECONDS_PER_SOLUTION: f64 = 0.037;

/// Generating, assembling and linking one kernel. `docs/logic.md` says where these come from.
fn seconds_per_kernel(header: &Header) -> f64 {
    let is_mi300_or_later = ["gfx94", "gfx95"]
        .iter()
        .any(|name| header.processor.starts_with(name));
    match (header.classic, is_mi300_or_later) {
        (true, _) => 1.01,
        (false, true) => 2.68,
        (false, false) => 1.55,
    }
}

#[derive(Serialize)]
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
            by_kind: groups(files, |header| {
                header
                    .experiment
                    .clone()
                    .unwrap_or_else(|| header.kind.to_string())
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
    let before = count(files.iter().map(|file| (&file.header, &file.before[..])));
    let kept = files.iter().filter(|file| file.dropped.is_none());
    Group {
        name,
        before,
        after: count(kept.map(|file| (&file.header, &file.after[..]))),
    }
}

fn count<'a>(files: impl Iterator<Item = (&'a Header, &'a [u64])>) -> Count {
    let mut count = Count {
        files: 0,
        solutions: 0,
        kernels: 0,
        cpu_hours: 0.0,
    };
    let mut kernels = HashSet::new();
    for (header, ids) in files {
        kernels.extend(ids.iter().copied());
        let new = kernels.len() - count.kernels;
        let seconds =
            new as f64 * seconds_per_kernel(header) + ids.len() as f64 * SECONDS_PER_SOLUTION;
        count.files += 1;
        count.solutions += ids.len();
        count.kernels += new;
        count.cpu_hours += seconds / 3600.0;
    }
    count
}
