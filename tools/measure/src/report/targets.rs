//! What a report says of the targets that were dropped, and of those that nobody asked for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Outside;

/// A target, and a number of compiles.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetCount {
    pub target: String,
    pub count: u64,
}

impl TargetCount {
    pub fn list(counts: BTreeMap<String, u64>) -> Vec<TargetCount> {
        counts
            .into_iter()
            .map(|(target, count)| TargetCount { target, count })
            .collect()
    }
}

pub fn sentences(outside: &Outside) -> Vec<String> {
    let is_listed = |entry: &&TargetCount| {
        outside
            .targets
            .iter()
            .any(|id| id.split(':').next() == entry.target.split(':').next())
    };
    let (replaced, dropped): (Vec<_>, Vec<_>) = outside.dropped.iter().partition(is_listed);
    let mut sentences = Vec::new();
    if !dropped.is_empty() {
        sentences.push(format!("dropped: {}", counts(dropped)));
    }
    if !replaced.is_empty() {
        sentences.push(format!(
            "replaced by the list's entry: {}",
            counts(replaced)
        ));
    }
    if outside.other_targets.is_empty() {
        return sentences;
    }
    let list = outside.targets.join(";");
    let cure = if list.is_empty() {
        "The list names no AMD GPU".into()
    } else {
        format!(
            "Configure CMake with '-DCMAKE_HIP_ARCHITECTURES={list}', or '-DGPU_TARGETS={list}' if \
             the project compiles HIP as C++. Where a build has a fixed list, --only-targets cuts \
             it down on each line that goes through `hipkiln cc` and names one of yours"
        )
    };
    let others = counts(&outside.other_targets);
    sentences.push(format!(
        "warning: compiled for targets outside -t: {others}. {cure}"
    ));
    sentences
}

fn counts<'a>(entries: impl IntoIterator<Item = &'a TargetCount>) -> String {
    let mut parts = Vec::new();
    for TargetCount { target, count } in entries {
        parts.push(format!(
            "{target} ({count} compile{})",
            if *count == 1 { "" } else { "s" }
        ));
    }
    parts.join(", ")
}
