//! One run of Levenberg-Marquardt, which asks for its sums so that many can share a launch.

use super::points::{FIRST_TERM, Model};
use crate::Result;
use crate::error::fail;

const MOST_EVALUATIONS: u32 = 100;

pub(super) struct Descent {
    /// The last accepted parameters.
    pub model: Model,
    /// The kernel's sums there. A trial brings `A` and `g` along, which saves a launch a step.
    sums: Vec<f64>,
    /// The parameters whose sums it waits for, or `None` at the end.
    pub trial: Option<Model>,
    /// The places in a model of the parameters that it fits.
    fitted: Vec<usize>,
    damping: f64,
    evaluations: u32,
    small_steps: u32,
}

impl Descent {
    pub fn new(start: Model, terms: usize, fits_solvent: bool) -> Descent {
        let is_fitted = |&place: &usize| fits_solvent || !(1..FIRST_TERM).contains(&place);
        Descent {
            model: start,
            sums: Vec::new(),
            trial: Some(start),
            fitted: (0..FIRST_TERM + terms).filter(is_fitted).collect(),
            damping: 1e-3,
            evaluations: 0,
            small_steps: 0,
        }
    }

    /// The unweighted sums of the absolute and of the squared residuals.
    pub fn residuals(&self) -> [f64; 2] {
        [self.sums[0], self.sums[1]]
    }

    /// Takes the sums of the trial, and makes the next one unless it is done.
    pub fn advance(&mut self, sums: &[f64]) -> Result<()> {
        let Some(trial) = self.trial.take() else {
            return Ok(());
        };
        let (before, after) = (
            self.sums.first().map(|_| product(&self.sums, 0, 0)),
            product(sums, 0, 0),
        );
        self.evaluations += 1;
        match before {
            None if !sums.iter().all(|sum| sum.is_finite()) => {
                fail!(
                    Invalid,
                    "the start overflows single precision: check the amplitudes and b_sol"
                )
            }
            None => self.sums = sums.to_vec(),
            Some(before) if after < before => {
                (self.model, self.sums) = (trial, sums.to_vec());
                let is_small = (before - after) / before < 1e-5;
                self.small_steps = if is_small { self.small_steps + 1 } else { 0 };
                if after == 0.0 || self.small_steps == 2 {
                    return Ok(());
                }
                self.evaluations += 1;
                self.damping *= 0.1;
            }
            Some(_) if self.damping > 1e15 => return Ok(()),
            Some(_) => self.damping *= 10.0,
        }
        if self.evaluations < MOST_EVALUATIONS {
            let mut trial = self.model;
            self.fitted
                .iter()
                .zip(self.step()?)
                .for_each(|(&place, step)| trial[place] += step);
            // A step that single precision cannot see would be refused, as would each shorter one.
            let moves = trial
                .iter()
                .zip(self.model)
                .any(|(&new, old)| new as f32 != old as f32);
            self.trial = moves.then_some(trial);
        }
        Ok(())
    }

    /// Solves the damped normal equations, by Gauss-Jordan elimination with partial pivoting.
    fn step(&self) -> Result<Vec<f64>> {
        let n = self.fitted.len();
        let row = |i: usize| {
            let columns = (1..=n).chain([0]);
            let mut row: Vec<_> = columns.map(|j| product(&self.sums, i + 1, j)).collect();
            let has_no_effect = row.iter().all(|&value| value == 0.0);
            row[i] = if has_no_effect {
                1.0
            } else {
                row[i] * (1.0 + self.damping)
            };
            row
        };
        let mut rows: Vec<_> = (0..n).map(row).collect();
        for i in 0..n {
            let best = (i..n).max_by(|&a, &b| rows[a][i].abs().total_cmp(&rows[b][i].abs()));
            rows.swap(i, best.unwrap_or(i));
            if rows[i][i] == 0.0 {
                fail!(
                    Invalid,
                    "the fit is singular: the reflections do not fix every parameter"
                );
            }
            let pivot: Vec<_> = rows[i].iter().map(|value| value / rows[i][i]).collect();
            for row in &mut rows {
                let factor = row[i];
                row.iter_mut()
                    .zip(&pivot)
                    .for_each(|(value, pivot)| *value -= factor * pivot);
            }
            rows[i] = pivot;
        }
        Ok(rows.iter().map(|row| row[n]).collect())
    }
}

/// The weighted sum of the product of two of: the residual, and then each derivative.
fn product(sums: &[f64], a: usize, b: usize) -> f64 {
    let (row, column) = (a.max(b), a.min(b));
    sums[2 + row * (row + 1) / 2 + column]
}
