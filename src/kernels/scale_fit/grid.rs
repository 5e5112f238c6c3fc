//! The search over the solvent's two parameters.

use std::ops::RangeInclusive;

use super::{FEW_STRONG, Fit, ScaleFit, Solvent};
use crate::Result;
use crate::error::fail;

const K_SOL: RangeInclusive<f64> = 0.1..=0.6;
const LEAST_B_SOL: f64 = 10.0;
/// Far above any real solvent, and low enough to keep a slip from making millions of fits.
const MOST_B_SOL: f64 = 10_000.0;

/// The settings of [`ScaleFit::grid`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GridOptions {
    /// The greatest `b_sol`, from 10 to 10,000 Å². The default is 80.
    pub b_max: f64,
    /// The centre of the fine pass. Giving one skips the coarse pass.
    pub centre: Option<Solvent>,
    /// Whether the fine pass gives outliers less weight.
    pub robust: bool,
}

impl Default for GridOptions {
    fn default() -> GridOptions {
        GridOptions {
            b_max: 80.0,
            centre: None,
            robust: false,
        }
    }
}

/// Every fit of a search, by ascending `k_sol` and then `b_sol`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GridFit {
    /// The fine pass's fit of the lowest R.
    pub best: Fit,
    /// The coarse pass.
    pub coarse: Vec<Fit>,
    /// The fine pass.
    pub fine: Vec<Fit>,
}

impl ScaleFit {
    /// Makes a fixed fit for each pair of a coarse grid, and then of a fine one around its winner.
    pub fn grid(&mut self, options: GridOptions) -> Result<GridFit> {
        let b_max = options.b_max;
        if !(LEAST_B_SOL..=MOST_B_SOL).contains(&b_max) {
            fail!(
                Invalid,
                "b_max is {b_max}, but must be from {LEAST_B_SOL} to {MOST_B_SOL}"
            );
        }
        let strong = self.strong_points();
        if strong <= FEW_STRONG {
            fail!(
                Invalid,
                "too few strong reflections for a grid, only {strong}: make a fixed fit"
            );
        }
        let mut coarse = Vec::new();
        let centre = match options.centre {
            Some(centre) => centre,
            None => {
                coarse = self.fixed_fits(&coarse_pairs(b_max), false)?;
                winner(&coarse).solvent
            }
        };
        let pairs = fine_pairs(centre, b_max);
        if pairs.is_empty() {
            let Solvent { k_sol, b_sol } = centre;
            fail!(
                Invalid,
                "the centre {k_sol}, {b_sol} is outside the grid, which has k_sol in {K_SOL:?} and \
                 b_sol in {LEAST_B_SOL}..={b_max}"
            );
        }
        let fine = self.fixed_fits(&pairs, options.robust)?;
        Ok(GridFit {
            best: winner(&fine),
            coarse,
            fine,
        })
    }
}

fn coarse_pairs(b_max: f64) -> Vec<Solvent> {
    let mut pairs = Vec::new();
    for k_step in 2..=12 {
        for b_step in 1..=(b_max / 10.0) as u32 + 1 {
            pairs.extend(pair(
                f64::from(k_step) * 0.05,
                f64::from(b_step) * 10.0,
                b_max,
            ));
        }
    }
    pairs
}

fn fine_pairs(centre: Solvent, b_max: f64) -> Vec<Solvent> {
    let mut pairs = Vec::new();
    for k_step in -2..=2 {
        for b_step in -2..=2 {
            let k_sol = centre.k_sol + f64::from(k_step) * 0.02;
            let b_sol = centre.b_sol + f64::from(b_step) * 4.0;
            pairs.extend(pair(k_sol, b_sol, b_max));
        }
    }
    pairs
}

/// `None` if it is out of bounds. Rounding keeps the edges in, and makes 0.15 print as 0.15.
fn pair(k_sol: f64, b_sol: f64, b_max: f64) -> Option<Solvent> {
    let round = |value: f64| (value * 1e9).round() / 1e9;
    let k_sol = round(k_sol);
    let b_sol = round(b_sol);
    if !K_SOL.contains(&k_sol) || !(LEAST_B_SOL..=b_max + 1e-9).contains(&b_sol) {
        return None;
    }
    Some(Solvent { k_sol, b_sol })
}

/// Of equals, the first.
fn winner(fits: &[Fit]) -> Fit {
    *fits
        .iter()
        .min_by(|a, b| a.r.total_cmp(&b.r))
        .expect("a pass has a pair")
}
