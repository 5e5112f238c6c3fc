//! Thins one logic file to the solutions that a workload's shapes need.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use super::search::Table;
use crate::logic::format::file::{Kind, Logic, Row, Size, solution_node};
use crate::logic::format::requirements::Requirements;
use crate::logic::yaml::emit::Edits;

/// The kernels that stay. `kernels` has the id of each solution's.
///
/// Every solution of such a kernel is kept, with all its rows.
pub fn kernels_to_keep(
    logic: &Logic,
    rows: &[Row],
    kernels: &[u64],
    sizes: &BTreeSet<Size>,
    compute_units: Option<u32>,
) -> HashSet<u64> {
    let mut requirements = Vec::new();
    for &solution in &logic.solutions {
        requirements.push(Requirements::read(logic, solution, compute_units));
    }
    let choices = rows.iter().map(|row| (row.size, row.solution)).collect();
    let table = Table::new(&logic.header.kind, choices, &requirements);

    let mut kept = HashSet::new();
    for &size in sizes {
        for solution in table.find(size).chosen {
            kept.insert(kernels[solution]);
        }
    }
    for solution in most_general(&fallbacks(rows, kernels, &kept), &requirements) {
        kept.insert(kernels[solution]);
    }
    if logic.header.kind == Kind::GridBased {
        restore_paths(&table, kernels, sizes, &mut kept);
    }
    kept
}

/// The solutions that could serve the sizes which are not in the logs. The best come first: those
/// that cost no further kernel, and then those that win most rows.
fn fallbacks(rows: &[Row], kernels: &[u64], kept: &HashSet<u64>) -> Vec<usize> {
    let mut wins = vec![0; kernels.len()];
    for row in rows {
        wins[row.solution] += 1;
    }
    let mut candidates: Vec<usize> = (0..kernels.len()).collect();
    if !rows.is_empty() {
        // The library cannot reach a solution that its table does not name.
        candidates.retain(|&solution| wins[solution] > 0);
    }
    candidates
        .sort_by_key(|&solution| Reverse((kept.contains(&kernels[solution]), wins[solution])));
    candidates
}

/// Without the other rows, a row that won before still wins, with one exception. Where a grid's
/// search passed over a cell that has now gone, it can come to a cell that it did not see before.
/// Then the cells that it passed are kept too, which restores its whole path.
fn restore_paths(whole: &Table, kernels: &[u64], sizes: &BTreeSet<Size>, kept: &mut HashSet<u64>) {
    loop {
        let thinned = whole.with_only(|solution| kept.contains(&kernels[solution]));
        let count = kept.len();
        for &size in sizes {
            let before = whole.find(size);
            if !before.passed.is_empty() && thinned.find(size).chosen != before.chosen {
                kept.extend(before.passed.iter().map(|&solution| kernels[solution]));
            }
        }
        if kept.len() == count {
            return;
        }
    }
}

/// The fewest of the candidates such that each candidate is covered by one. Earlier ones win ties.
fn most_general(candidates: &[usize], requirements: &[Requirements]) -> Vec<usize> {
    let mut general: Vec<usize> = Vec::new();
    for &candidate in candidates {
        let is_covered = general
            .iter()
            .any(|&other| requirements[other].covers(&requirements[candidate]));
        if !is_covered {
            general.retain(|&other| !requirements[candidate].covers(&requirements[other]));
            general.push(candidate);
        }
    }
    general
}

/// Leaves out the other solutions and their rows, and numbers the rest from 0 again.
pub fn edits(logic: &Logic, rows: &[Row], stays: &[bool]) -> Edits {
    let mut edits = Edits::default();
    let mut new_positions = Vec::new();
    let mut next = 0;
    for (solution, &stays) in logic.solutions.iter().zip(stays) {
        new_positions.push(next);
        if !stays {
            edits.dropped.insert(solution.id());
            continue;
        }
        if let Some(index) = solution.get("SolutionIndex") {
            edits.numbers.insert(index.id(), next);
        }
        next += 1;
    }
    for row in rows {
        if !stays[row.solution] {
            edits.dropped.insert(row.node.id());
        } else if let Some(index) = solution_node(row.node) {
            edits
                .numbers
                .insert(index.id(), new_positions[row.solution]);
        }
    }
    edits
}
