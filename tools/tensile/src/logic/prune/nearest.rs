//! Finds the rows of a table that are nearest to a size, without looking at most of them.

use crate::logic::format::file::{K, M, N, Size};

/// The distance leaves out the batches.
const AXES: [usize; 3] = [M, N, K];

/// A k-d tree of sizes and their solutions. The middle of a slice divides the rest along one axis.
#[derive(Default)]
pub struct Tree(Vec<(Size, usize)>);

impl Tree {
    pub fn new(mut rows: Vec<(Size, usize)>) -> Tree {
        arrange(&mut rows, 0);
        Tree(rows)
    }

    /// The solutions of the usable rows that tie for the least distance, in the table's order.
    pub fn nearest(&self, key: Size, usable: &[bool]) -> Vec<usize> {
        let mut search = Search {
            key,
            usable,
            least: f64::INFINITY,
            best: Vec::new(),
        };
        search.visit(&self.0, 0);
        search.best.sort_unstable();
        search.best.iter().map(|&(_, solution)| solution).collect()
    }
}

fn arrange(rows: &mut [(Size, usize)], depth: usize) {
    if rows.len() > 1 {
        let axis = AXES[depth % AXES.len()];
        let (less, _, more) = rows.select_nth_unstable_by_key(rows.len() / 2, |row| row.0[axis]);
        arrange(less, depth + 1);
        arrange(more, depth + 1);
    }
}

struct Search<'a> {
    key: Size,
    usable: &'a [bool],
    /// The square of the least distance so far.
    least: f64,
    best: Vec<(Size, usize)>,
}

impl Search<'_> {
    fn visit(&mut self, rows: &[(Size, usize)], depth: usize) {
        let (less, [(size, solution), more @ ..]) = rows.split_at(rows.len() / 2) else {
            return;
        };
        let key = self.key;
        let square = |axis: usize| (size[axis] as f64 - key[axis] as f64).powi(2);
        let distance = square(M) + square(N) + square(K);
        if self.usable[*solution] && distance <= self.least {
            if distance < self.least {
                self.least = distance;
                self.best.clear();
            }
            self.best.push((*size, *solution));
        }
        let axis = AXES[depth % AXES.len()];
        let (near, far) = if key[axis] < size[axis] {
            (less, more)
        } else {
            (more, less)
        };
        self.visit(near, depth + 1);
        if square(axis) <= self.least {
            self.visit(far, depth + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_look_at_every_row_does() {
        let size = |n: u64| [n * 7 % 13, n * 11 % 17, n % 2, n * 5 % 19];
        let mut rows: Vec<(Size, usize)> = (0..400).map(|n| (size(n), n as usize)).collect();
        rows.sort_unstable();
        let usable: Vec<bool> = (0..400).map(|n| n % 3 != 0).collect();
        let tree = Tree::new(rows.clone());
        rows.retain(|row| usable[row.1]);
        for key in (1000..1500).map(size) {
            let distance = |size: Size| AXES.map(|it| size[it].abs_diff(key[it]).pow(2));
            let distance = |row: &(Size, usize)| distance(row.0).iter().sum::<u64>();
            let least = rows.iter().map(distance).min().unwrap();
            let ties = rows.iter().filter(|row| distance(row) == least);
            assert_eq!(
                tree.nearest(key, &usable),
                Vec::from_iter(ties.map(|row| row.1))
            );
        }
    }
}
