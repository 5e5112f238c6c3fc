//! Finds the rows of a table that the library's own search would choose for a size.

use std::collections::BTreeSet;
use std::ops::Range;

use super::nearest::Tree;
use crate::logic::format::file::{BATCH, K, Kind, M, N, Size};
use crate::logic::format::requirements::Requirements;

/// A size, and the position of its solution.
pub type TableRow = (Size, usize);

/// The outcome of a search, as positions of solutions.
#[derive(Default)]
pub struct Found {
    /// Every solution that the library may choose, in its order of preference.
    pub chosen: Vec<usize>,
    /// One from each cell of a grid that it tries in vain.
    pub passed: BTreeSet<usize>,
}

pub struct Table<'a> {
    kind: &'a Kind,
    /// Sorted, as in the library.
    rows: Vec<TableRow>,
    requirements: &'a [Requirements],
    has_batches: bool,
    /// The same rows, if the search is for the nearest.
    tree: Tree,
}

impl<'a> Table<'a> {
    pub fn new(
        kind: &'a Kind,
        mut rows: Vec<TableRow>,
        requirements: &'a [Requirements],
    ) -> Table<'a> {
        rows.sort_unstable();
        let has_batches = rows.iter().any(|(size, _)| size[BATCH] != 1);
        let tree = match kind {
            Kind::Euclidean => Tree::new(rows.clone()),
            _ => Tree::default(),
        };
        Table {
            tree,
            kind,
            rows,
            requirements,
            has_batches,
        }
    }

    /// The table without the rows of the other solutions.
    pub fn with_only(&self, stays: impl Fn(usize) -> bool) -> Table<'a> {
        let mut rows = self.rows.clone();
        rows.retain(|&(_, solution)| stays(solution));
        Table::new(self.kind, rows, self.requirements)
    }

    /// A size can have several choices, because a log does not say all that the library asks, such
    /// as how much workspace the caller gave. If a choice has such a condition, the search is made
    /// again as if that had failed, until it comes to a solution that has none.
    pub fn find(&self, size: Size) -> Found {
        let mut found = Found::default();
        for key in self.keys(size) {
            let mut usable = Vec::with_capacity(self.requirements.len());
            for requirements in self.requirements {
                usable.push(requirements.accepts(size));
            }
            while usable.contains(&true) {
                let best = self.search(key, &usable, &mut found.passed);
                found.chosen.extend(&best);
                let is_certain = best
                    .iter()
                    .any(|&one| self.requirements[one].is_unconditional());
                if best.is_empty() || is_certain {
                    break;
                }
                for solution in best {
                    self.rule_out(solution, &mut usable);
                }
            }
        }
        found
    }

    /// If a call fails the conditions of one solution, it fails those of any that asks as much.
    fn rule_out(&self, failed: usize, usable: &mut [bool]) {
        for (solution, requirements) in self.requirements.iter().enumerate() {
            if self.requirements[failed].is_as_easy_as(requirements) {
                usable[solution] = false;
            }
        }
    }

    /// A grid is searched with the batches folded into the larger of M and N, unless it has a row
    /// for batches near the size.
    fn keys(&self, size: Size) -> Vec<Size> {
        if *self.kind != Kind::GridBased || size[BATCH] == 1 {
            return vec![size];
        }
        let mut folded = size;
        let larger = if size[M] > size[N] { M } else { N };
        folded[larger] = size[larger].saturating_mul(size[BATCH]);
        folded[BATCH] = 1;
        if self.has_batches {
            vec![size, folded]
        } else {
            vec![folded]
        }
    }

    /// The solutions of the best usable row, and of those that tie with it.
    fn search(&self, key: Size, usable: &[bool], passed: &mut BTreeSet<usize>) -> Vec<usize> {
        match self.kind {
            Kind::Equality => self.with_size(key, usable),
            Kind::GridBased => match self.in_grid(key, usable, passed) {
                Some(size) => self.with_size(size, usable),
                None => Vec::new(),
            },
            Kind::Euclidean => self.tree.nearest(key, usable),
            Kind::FreeSize | Kind::Other(_) => Vec::new(),
        }
    }

    fn with_size(&self, key: Size, usable: &[bool]) -> Vec<usize> {
        let first = self.rows.partition_point(|(size, _)| *size < key);
        let mut solutions = Vec::new();
        for &(size, solution) in &self.rows[first..] {
            if size != key {
                break;
            }
            if usable[solution] {
                solutions.push(solution);
            }
        }
        solutions
    }

    /// Goes to the cell with the next larger M, N and batch, and takes its nearest K, or the larger
    /// of two. If nothing there is usable it tries the later cells, and then the rows before those.
    fn in_grid(&self, key: Size, usable: &[bool], passed: &mut BTreeSet<usize>) -> Option<Size> {
        let mut start = 0;
        let mut last_cell = 0;
        while start < self.rows.len() {
            let same_m = self.next_larger(start..self.rows.len(), M, key);
            let same_n = self.next_larger(same_m, N, key);
            let cell = self.next_larger(same_n.clone(), BATCH, key);
            start = same_n.end;
            last_cell = cell.start;
            let rows = self.rows[cell]
                .iter()
                .rev()
                .filter(|(_, solution)| usable[*solution]);
            if let Some((size, _)) = rows.min_by_key(|(size, _)| size[K].abs_diff(key[K])) {
                return Some(*size);
            }
            passed.insert(self.rows[last_cell].1);
        }
        let earlier = self.rows[..last_cell]
            .iter()
            .rfind(|(_, solution)| usable[*solution]);
        earlier.map(|(size, _)| *size)
    }

    /// The rows of a range, which is not empty, that have its least extent not below the key's, or
    /// else its greatest.
    fn next_larger(&self, range: Range<usize>, index: usize, key: Size) -> Range<usize> {
        let rows = &self.rows[range.clone()];
        let wanted = key[index].min(rows[rows.len() - 1].0[index]);
        let first = rows.partition_point(|(size, _)| size[index] < wanted);
        let end = rows.partition_point(|(size, _)| size[index] <= rows[first].0[index]);
        range.start + first..range.start + end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is chosen from a table in which each row has a solution of its own.
    fn choices(kind: Kind, rows: &[(Size, Requirements)], size: Size) -> Vec<usize> {
        let (sizes, requirements): (Vec<Size>, Vec<Requirements>) = rows.iter().cloned().unzip();
        let table = Table::new(&kind, sizes.into_iter().zip(0..).collect(), &requirements);
        table.find(size).chosen
    }

    fn plain(sizes: &[Size]) -> Vec<(Size, Requirements)> {
        sizes
            .iter()
            .map(|&size| (size, Requirements::default()))
            .collect()
    }

    #[test]
    fn a_grid_takes_the_nearest_k_of_the_next_larger_cell() {
        let rows = plain(&[
            [64, 64, 1, 100],
            [64, 64, 1, 300],
            [64, 512, 1, 100],
            [512, 64, 1, 100],
            [512, 512, 1, 100],
        ]);
        for (size, row) in [
            ([1, 1, 1, 199], 0),
            ([64, 64, 1, 200], 1),
            ([64, 65, 1, 300], 2),
            ([65, 64, 1, 1], 3),
            ([9000, 9000, 1, 1], 4),
            ([40, 30, 2, 100], 3),
            ([40, 40, 2, 100], 2),
        ] {
            assert_eq!(choices(Kind::GridBased, &rows, size), [row], "{size:?}");
        }
    }

    #[test]
    fn a_grid_tries_the_later_cells_before_the_earlier_ones() {
        let mut rows = plain(&[[8, 8, 1, 8], [16, 16, 1, 8], [64, 64, 1, 8], [99, 99, 1, 8]]);
        rows[2].1.multiple_of[K] = 2;
        rows[3].1.multiple_of[K] = 3;
        for (k, row) in [(2, 2), (3, 3), (5, 1)] {
            assert_eq!(choices(Kind::GridBased, &rows, [64, 64, 1, k]), [row]);
        }
    }

    #[test]
    fn each_amount_of_workspace_has_its_choice() {
        let mut rows = plain(&[10, 20, 30, 40, 50].map(|k| [8, 8, 1, k]));
        for (row, split) in [(0, 4), (1, 8), (2, 2)] {
            rows[row].1.split = split;
        }
        assert_eq!(choices(Kind::GridBased, &rows, [8, 8, 1, 10]), [0, 2, 3]);
    }

    #[test]
    fn equality_wants_the_very_size() {
        let rows = plain(&[[10, 10, 1, 10], [20, 20, 1, 20], [10, 10, 900, 10]]);
        assert_eq!(choices(Kind::Equality, &rows, [10, 10, 900, 10]), [2]);
        assert_eq!(choices(Kind::Equality, &rows, [10, 10, 1, 11]), [0; 0]);
    }

    #[test]
    fn the_distance_ignores_batches() {
        let rows = plain(&[[10, 10, 1, 10], [20, 20, 1, 20], [10, 10, 900, 10]]);
        assert_eq!(choices(Kind::Euclidean, &rows, [12, 12, 1, 20]), [0, 2]);
        assert_eq!(choices(Kind::Euclidean, &rows, [12, 19, 900, 20]), [1]);
    }
}
