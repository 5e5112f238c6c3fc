//! Thins one logic file to the solutions that a workload's shapes need.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use crate::logic::format::file::{Kind, Logic, Row, Size, solution_node};
use crate::logic::format::solution::Demands;
use crate::logic::prune::search::Table;
use crate::logic::yaml::emit::Edits;

/// Says of each solution whether it stays. `kernels` has the id of each one's kernel.
///
/// Every row of a solution that stays is kept.
pub fn select(
    logic: &Logic,
    rows: &[Row],
    kernels: &[u64],
    sizes: &BTreeSet<Size>,
    compute_units: Option<u32>,
) -> Vec<bool> {
    let read = |solution: &_| Demands::read(logic, *solution, compute_units);
    let demands: Vec<Demands> = logic.solutions.iter().map(read).collect();
    let table_of = |rows: &mut dyn Iterator<Item = &Row>| {
        Table::new(
            &logic.header.kind,
            rows.map(|row| (row.size, row.solution)).collect(),
            &demands,
        )
    };
    let whole = table_of(&mut rows.iter());
    let mut kept = HashSet::new();
    for &size in sizes {
        kept.extend(
            whole
                .find(size)
                .chosen
                .into_iter()
                .map(|solution| kernels[solution]),
        );
    }

    // Among equally general solutions, the best costs no further kernel, or wins most rows.
    let mut wins = vec![0; kernels.len()];
    rows.iter().for_each(|row| wins[row.solution] += 1);
    // The library cannot reach a solution that its table does not name.
    let mut candidates: Vec<usize> = (0..kernels.len())
        .filter(|&solution| rows.is_empty() || wins[solution] > 0)
        .collect();
    candidates
        .sort_by_key(|&solution| Reverse((kept.contains(&kernels[solution]), wins[solution])));
    kept.extend(
        most_general(&candidates, &demands)
            .into_iter()
            .map(|solution| kernels[solution]),
    );

    // Without the other rows, a row that won before still wins, with one exception. Where a grid's
    // search passed over a cell that has now gone, it can come to a cell that it did not see before.
    // Then the cells that it passed are kept too, which restores its whole path.
    let mut may_differ = logic.header.kind == Kind::GridBased;
    while may_differ {
        let thinned = table_of(
            &mut rows
                .iter()
                .filter(|row| kept.contains(&kernels[row.solution])),
        );
        let count = kept.len();
        for &size in sizes {
            let before = whole.find(size);
            if !before.passed.is_empty() && thinned.find(size).chosen != before.chosen {
                kept.extend(before.passed.iter().map(|&solution| kernels[solution]));
            }
        }
        may_differ = kept.len() > count;
    }

    // A further solution with a kernel that stays costs next to nothing, and serves other shapes.
    kernels.iter().map(|kernel| kept.contains(kernel)).collect()
}

/// The fewest of the candidates such that each candidate is covered by one. Earlier ones win ties.
fn most_general(candidates: &[usize], demands: &[Demands]) -> Vec<usize> {
    let mut general: Vec<usize> = Vec::new();
    for &candidate in candidates {
        if !general
            .iter()
            .any(|&other| demands[other].covers(&demands[candidate]))
        {
            general.retain(|&other| !demands[candidate].covers(&demands[other]));
            general.push(candidate);
        }
    }
    general
}

/// Leaves out the other solutions and their rows, and numbers the rest from 0 again.
pub fn edits(logic: &Logic, rows: &[Row], stays: &[bool]) -> Edits {
    let mut edits = Edits::default();
    let (mut positions, mut next) = (Vec::new(), 0);
    for (solution, &stays) in logic.solutions.iter().zip(stays) {
        positions.push(next);
        if stays {
            edits.numbers.extend(
                solution
                    .get("SolutionIndex")
                    .map(|index| (index.id(), next)),
            );
            next += 1;
        } else {
            edits.dropped.insert(solution.id());
        }
    }
    for row in rows {
        if stays[row.solution] {
            let position = positions[row.solution];
            edits
                .numbers
                .extend(solution_node(row.node).map(|index| (index.id(), position)));
        } else {
            edits.dropped.insert(row.node.id());
        }
    }
    edits
}
