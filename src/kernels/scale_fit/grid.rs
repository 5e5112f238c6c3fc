//! The search over the solvent's two parameters.

use std::ops::RangeInclusive;

use super::{Fit, ScaleFit, Solvent};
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
    pub fn grid(
        &mut self,
        GridOptions {
            b_max,
            centre,
            robust,
        }: GridOptions,
    ) -> Result<GridFit> {
        if !(LEAST_B_SOL..=MOST_B_SOL).contains(&b_max) {
            fail!(
                Invalid,
                "b_max is {b_max}, but must be from {LEAST_B_SOL} to {MOST_B_SOL}"
            );
        }
        if self.strong_points() <= super::FEW_STRONG {
            let strong = self.strong_points();
            fail!(
                Invalid,
                "too few strong reflections for a grid, only {strong}: make a fixed fit"
            );
        }
        let (coarse, centre) = match centre {
            Some(centre) => (Vec::new(), centre),
            None => {
                let k_sol = (2..=12).map(|step| f64::from(step) * 0.05);
                let b_sol = (1..=(b_max / 10.0) as u32 + 1).map(|step| f64::from(step) * 10.0);
                let coarse = self.fixed_fits(&pairs(k_sol, b_sol, b_max), false)?;
                let centre = winner(&coarse).solvent;
                (coarse, centre)
            }
        };
        let around = |centre: f64, step: f64| (-2..=2).map(move |i| centre + f64::from(i) * step);
        let pairs = pairs(around(centre.k_sol, 0.02), around(centre.b_sol, 4.0), b_max);
        if pairs.is_empty() {
            let Solvent { k_sol, b_sol } = centre;
            fail!(
                Invalid,
                "the centre {k_sol}, {b_sol} is outside the grid, which has k_sol in {K_SOL:?} and \
                 b_sol in {LEAST_B_SOL}..={b_max}"
            );
        }
        let fine = self.fixed_fits(&pairs, robust)?;
        Ok(GridFit {
            best: winner(&fine),
            coarse,
            fine,
        })
    }
}

/// Those within the bounds. Rounding keeps the edges in, and makes 0.15 print as 0.15.
fn pairs(
    k_sol: impl Iterator<Item = f64>,
    b_sol: impl Iterator<Item = f64> + Clone,
    b_max: f64,
) -> Vec<Solvent> {
    let round = |value: f64| (value * 1e9).round() / 1e9;
    let b_sol = b_sol
        .map(round)
        .filter(|b_sol| (LEAST_B_SOL..=b_max + 1e-9).contains(b_sol));
    let k_sol = k_sol.map(round).filter(|k_sol| K_SOL.contains(k_sol));
    k_sol
        .flat_map(|k_sol| b_sol.clone().map(move |b_sol| Solvent { k_sol, b_sol }))
        .collect()
}

/// Of equals, the first.
fn winner(fits: &[Fit]) -> Fit {
    *fits
        .iter()
        .min_by(|a, b| a.r.total_cmp(&b.r))
        .expect("a pass has a pair")
}
