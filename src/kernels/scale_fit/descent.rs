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
        let mut fitted = vec![0];
        if fits_solvent {
            fitted.extend(1..FIRST_TERM);
        }
        fitted.extend(FIRST_TERM..FIRST_TERM + terms);
        Descent {
            model: start,
            sums: Vec::new(),
            trial: Some(start),
            fitted,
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
        self.evaluations += 1;
        let goes_on = if self.sums.is_empty() {
            self.begin(sums)?;
            true
        } else {
            self.judge(trial, sums)
        };
        if goes_on && self.evaluations < MOST_EVALUATIONS {
            self.trial = self.next_trial()?;
        }
        Ok(())
    }

    fn begin(&mut self, sums: &[f64]) -> Result<()> {
        if !sums.iter().all(|sum| sum.is_finite()) {
            fail!(
                Invalid,
                "the start overflows single precision: check the amplitudes and b_sol"
            );
        }
        self.sums = sums.to_vec();
        Ok(())
    }

    /// Accepts a trial that is better, adapts the damping, and says whether to go on.
    fn judge(&mut self, trial: Model, sums: &[f64]) -> bool {
        let before = product(&self.sums, 0, 0);
        let after = product(sums, 0, 0);
        if after < before {
            self.model = trial;
            self.sums = sums.to_vec();
            let is_small = (before - after) / before < 1e-5;
            self.small_steps = if is_small { self.small_steps + 1 } else { 0 };
            if after == 0.0 || self.small_steps == 2 {
                return false;
            }
            self.evaluations += 1;
            self.damping *= 0.1;
            return true;
        }
        if self.damping > 1e15 {
            return false;
        }
        self.damping *= 10.0;
        true
    }

    fn next_trial(&self) -> Result<Option<Model>> {
        let step = solve(self.normal_equations())?;
        let mut trial = self.model;
        for (&place, change) in self.fitted.iter().zip(step) {
            trial[place] += change;
        }
        // A step that single precision cannot see would be refused, as would each shorter one.
        let narrow = |model: Model| model.map(|value| value as f32);
        if narrow(trial) == narrow(self.model) {
            return Ok(None);
        }
        Ok(Some(trial))
    }

    /// The damped equations for a step. Each row ends in its right-hand side.
    fn normal_equations(&self) -> Vec<Vec<f64>> {
        let n = self.fitted.len();
        let mut rows = Vec::new();
        for i in 0..n {
            let mut row = Vec::with_capacity(n + 1);
            for j in 0..n {
                row.push(product(&self.sums, i + 1, j + 1));
            }
            row.push(product(&self.sums, i + 1, 0));
            // A parameter that has no effect stays where it is.
            if row.iter().all(|&value| value == 0.0) {
                row[i] = 1.0;
            } else {
                row[i] *= 1.0 + self.damping;
            }
            rows.push(row);
        }
        rows
    }
}

/// Gauss-Jordan elimination with partial pivoting.
fn solve(mut rows: Vec<Vec<f64>>) -> Result<Vec<f64>> {
    let n = rows.len();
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
            for (value, pivot) in row.iter_mut().zip(&pivot) {
                *value -= factor * pivot;
            }
        }
        rows[i] = pivot;
    }
    Ok(rows.iter().map(|row| row[n]).collect())
}

/// The weighted sum of the product of two of: the residual, and then each derivative.
fn product(sums: &[f64], a: usize, b: usize) -> f64 {
    let row = a.max(b);
    let column = a.min(b);
    sums[2 + row * (row + 1) / 2 + column]
}
