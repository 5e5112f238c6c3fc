//! Tells which solutions share a kernel.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::file::Logic;
use crate::logic::yaml::Node;

/// Parameters that label a solution, or that the generator works out again from the others.
const NOT_IN_KERNEL: [&str; 10] = [
    "SolutionIndex",
    "SolutionNameMin",
    "SolutionUID",
    "KernelNameMin",
    "BaseName",
    "ProblemType",
    "CUCount",
    "DeviceNames",
    "WorkspaceCheck",
    "ISA",
];

/// What hipBLASLt gives a kernel at launch, and classic Tensile compiles into it.
const LAUNCH_ARGUMENTS: [&str; 9] = [
    "GlobalSplitU",
    "GlobalSplitUCoalesced",
    "GlobalSplitUWorkGroupMappingRoundRobin",
    "StaggerU",
    "StaggerUMapping",
    "StaggerUStride",
    "WorkGroupMapping",
    "WorkGroupMappingXCC",
    "WorkGroupMappingXCCGroup",
];

/// A number for each solution, which is equal for those that share a kernel, in any file.
///
/// It is a sum over the parameters, so their order does not count.
pub fn kernel_ids(logic: &Logic) -> Vec<u64> {
    let mut defaults = HashMap::new();
    for (key, value) in logic.defaults.into_iter().flat_map(Node::pairs) {
        defaults.insert(key.text(), hash_parameter(logic, key.text(), value));
    }
    let mut common = hash_problem(logic);
    for &default in defaults.values() {
        common = common.wrapping_add(default);
    }

    let mut ids = Vec::new();
    for solution in &logic.solutions {
        let mut id = common;
        for (key, value) in solution.pairs() {
            id = id.wrapping_add(hash_parameter(logic, key.text(), value));
            if let Some(&replaced) = defaults.get(key.text()) {
                id = id.wrapping_sub(replaced);
            }
        }
        ids.push(id);
    }
    ids
}

/// What all the kernels of a file have in common.
fn hash_problem(logic: &Logic) -> u64 {
    let mut hasher = DefaultHasher::new();
    logic.header.processor.hash(&mut hasher);
    let mut sum = hasher.finish();
    for (key, value) in logic.problem.pairs() {
        // One kernel serves both grouped and single calls.
        if key.text() != "GroupedGemm" {
            sum = sum.wrapping_add(hash_pair(key.text(), value));
        }
    }
    sum
}

/// It is 0 for a parameter that does not change the kernel.
fn hash_parameter(logic: &Logic, key: &str, value: Node) -> u64 {
    if key.starts_with('_') || NOT_IN_KERNEL.contains(&key) {
        return 0;
    }
    if !logic.header.classic && LAUNCH_ARGUMENTS.contains(&key) {
        return 0;
    }
    hash_pair(key, value)
}

fn hash_pair(key: &str, value: Node) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    for text in value.scalars() {
        text.hash(&mut hasher);
    }
    hasher.finish()
}
