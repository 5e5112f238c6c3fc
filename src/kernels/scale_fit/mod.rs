//! Scales a crystal model's structure factors to the observed amplitudes, with a bulk solvent
//! and an anisotropic scale, as gemmi's `Scaling` does.
//!
//! ```
//! use hipkiln::kernels::scale_fit::{Crystal, Reflection, ScaleFit, Solvent, Symmetry};
//! use hipkiln::{Backend, Device};
//!
//! let crystal = Crystal::new([40.0, 40.0, 40.0, 90.0, 90.0, 90.0], Symmetry::Cubic)?;
//! let twice = |h| Reflection { hkl: [h, 1, 0], fo: 20.0, fc: 10.0, ..Default::default() };
//! let reflections: Vec<_> = (0..20).map(twice).collect();
//! let mut scale = ScaleFit::new(&Device::open(Backend::Host, 0)?, &crystal, &reflections)?;
//! assert!((scale.fixed(Solvent::default())?.k_overall - 2.0).abs() < 1e-5);
//! # Ok::<(), hipkiln::Error>(())
//! ```

mod crystal;
mod descent;
mod grid;
mod points;

pub use self::crystal::{Crystal, Symmetry};
use self::crystal::{Symmetric, dot};
use self::descent::Descent;
pub use self::grid::{GridFit, GridOptions};
use self::points::{BATCH, FIRST_TERM, Model, Points, Sums, Trial};
use super::LIBRARY;
use super::mapped::Mapped;
use crate::error::fail;
use crate::{Device, Result, Slice};

/// So many strong points give no starting line.
const FEW_STRONG: usize = 5;
/// The Cauchy width, in medians of the absolute residual.
const WIDTH: f64 = 3.536;
const ROBUST_ROUNDS: usize = 3;

/// One row of the data, as the kernel reads it. A row with a NaN is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Reflection {
    /// The Miller indices.
    pub hkl: [i32; 3],
    /// The observed amplitude.
    pub fo: f32,
    /// Its standard deviation, which only picks the points for the start.
    pub sigma: f32,
    /// The amplitude from the model's atoms.
    pub fc: f32,
    /// Its phase in degrees.
    pub fc_phase: f32,
    /// The amplitude from the solvent mask.
    pub fm: f32,
    /// Its phase in degrees.
    pub fm_phase: f32,
}

/// The bulk solvent's term, `k_sol · exp(−b_sol · s) · Fm`. The default is 0.35 and 46 Å².
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solvent {
    /// Its scale, or 0 for no solvent.
    pub k_sol: f64,
    /// Its B-factor in Å².
    pub b_sol: f64,
}

impl Default for Solvent {
    fn default() -> Solvent {
        Solvent {
            k_sol: 0.35,
            b_sol: 46.0,
        }
    }
}

/// A result. Its matrices are in the order 11, 22, 33, 12, 13, 23.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// The solvent that was given, or found.
    pub solvent: Solvent,
    /// The overall scale.
    pub k_overall: f64,
    /// The anisotropic scale, for Miller indices.
    pub b_star: [f64; 6],
    /// The same on Cartesian axes, in Å².
    pub b_cart: [f64; 6],
    /// `Σ |Fo − y| / Σ Fo`.
    pub r: f64,
    /// `Σ (Fo − y)²`, with no weights.
    pub wssr: f64,
    /// The width of the Cauchy weights, if the fit was robust.
    pub c: Option<f64>,
}

/// One data set, kept on a device for any number of fits. Repeating a fit gives the same bits.
#[derive(Debug)]
pub struct ScaleFit {
    crystal: Crystal,
    constraints: Vec<Symmetric>,
    points: Points,
    point_count: usize,
    strong_count: usize,
    fo_sum: f64,
}

impl ScaleFit {
    /// Loads the kernels ahead of their first use. It changes no result.
    pub fn warm_up(device: &Device) -> Result<()> {
        device.load(&LIBRARY, "scale_fit")?.prepare_kernels()
    }

    /// The device memory that [`ScaleFit::new`] takes at its peak. No fit takes more.
    pub fn device_bytes(reflections: usize, symmetry: Symmetry) -> u64 {
        let copy = (reflections as u64).saturating_mul(size_of::<Reflection>() as u64);
        Points::device_bytes(reflections, symmetry).saturating_add(copy)
    }

    /// Puts the data on the device. No points, an infinite value or `Σ Fo ≤ 0` is an error.
    pub fn new(device: &Device, crystal: &Crystal, reflections: &[Reflection]) -> Result<ScaleFit> {
        ScaleFit::on_device(crystal, &Mapped::reading(device, reflections)?.buffer)
    }

    /// As [`ScaleFit::new`], from data that are on a device already. It does not keep them.
    pub fn on_device<'a>(
        crystal: &Crystal,
        reflections: impl Into<Slice<'a, Reflection>>,
    ) -> Result<ScaleFit> {
        let reflections = reflections.into();
        let mut points = Points::new(&reflections.memory.device, crystal, reflections)?;
        let sums = points.sum_one(Sums::Line, &Model::default())?;
        let point_count = sums[0] as usize;
        let strong_count = sums[1] as usize;
        let fo_sum = sums[2];
        if point_count == 0 {
            fail!(Invalid, "there is no reflection that has all its values");
        }
        if fo_sum <= 0.0 {
            fail!(
                Invalid,
                "the observed amplitudes sum to {fo_sum}, but must sum to over 0"
            );
        }
        Ok(ScaleFit {
            crystal: *crystal,
            constraints: crystal.symmetry.constraints(),
            points,
            point_count,
            strong_count,
            fo_sum,
        })
    }

    /// The reflections that have all their values.
    pub fn points(&self) -> usize {
        self.point_count
    }

    /// The points with `Fo ≥ 1` and `Fo ≥ σ`.
    pub fn strong_points(&self) -> usize {
        self.strong_count
    }

    /// The isotropic estimate that every fit starts from.
    pub fn start(&mut self, solvent: Solvent) -> Result<Fit> {
        let model = self.starts(&[solvent])?[0];
        let mut descent = Descent::new(model, 0, false);
        descent.advance(self.points.sum_one(Sums::Fixed, &model)?)?;
        Ok(self.describe(&descent, None))
    }

    /// Fits the overall and the anisotropic scale, for a given solvent.
    pub fn fixed(&mut self, solvent: Solvent) -> Result<Fit> {
        Ok(self.fixed_fits(&[solvent], false)?[0])
    }

    /// As [`ScaleFit::fixed`], and then three times more with less weight on outliers.
    pub fn robust(&mut self, solvent: Solvent) -> Result<Fit> {
        Ok(self.fixed_fits(&[solvent], true)?[0])
    }

    /// Fits the solvent too, from `start`. Nothing keeps it physical: see [`ScaleFit::grid`].
    pub fn free(&mut self, start: Solvent) -> Result<Fit> {
        let model = self.starts(&[start])?[0];
        let mut descents = [Descent::new(model, self.constraints.len(), true)];
        self.descend(&mut descents, Sums::Free, |_, trial| trial)?;
        Ok(self.describe(&descents[0], None))
    }

    fn fixed_fits(&mut self, pairs: &[Solvent], robust: bool) -> Result<Vec<Fit>> {
        let mut fits = Vec::new();
        for batch in pairs.chunks(BATCH) {
            let mut descents = Vec::new();
            for model in self.starts(batch)? {
                descents.push(Descent::new(model, self.constraints.len(), false));
            }
            self.descend(&mut descents, Sums::Fixed, |_, trial| trial)?;
            let mut widths = Vec::new();
            if robust {
                widths = self.refit_robustly(&mut descents)?;
            }
            for (index, descent) in descents.iter().enumerate() {
                fits.push(self.describe(descent, widths.get(index).copied()));
            }
        }
        Ok(fits)
    }

    /// Repeats finished fits with Cauchy weights, and gives the width of each one's weights.
    fn refit_robustly(&mut self, descents: &mut [Descent]) -> Result<Vec<f64>> {
        let trials: Vec<_> = descents.iter().map(|it| Trial::new(&it.model)).collect();
        let medians = self.points.select(&trials, self.point_count / 2)?;
        let widths: Vec<_> = medians.iter().map(|median| WIDTH * median).collect();
        for _ in 0..ROBUST_ROUNDS {
            let frozen: Vec<_> = descents.iter().map(|it| it.model).collect();
            for (descent, &width) in descents.iter_mut().zip(&widths) {
                // A fit that is exact at half of the points stays as it is.
                if width > 0.0 {
                    *descent = Descent::new(descent.model, self.constraints.len(), false);
                }
            }
            let weigh = |index: usize, trial: Trial| trial.weighted(&frozen[index], widths[index]);
            self.descend(descents, Sums::Fixed, weigh)?;
        }
        Ok(widths)
    }

    /// Fits a line to `ln(Fo / |F|)` over `s`, for each pair.
    fn starts(&mut self, pairs: &[Solvent]) -> Result<Vec<Model>> {
        let mut models = Vec::new();
        for &Solvent { k_sol, b_sol } in pairs {
            if !(k_sol as f32).is_finite() || !(b_sol as f32).is_finite() {
                fail!(
                    Invalid,
                    "k_sol and b_sol must be finite, but are {k_sol} and {b_sol}"
                );
            }
            models.push([1.0, k_sol, b_sol, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        }
        let trials: Vec<_> = models.iter().map(Trial::new).collect();
        for (model, sums) in models.iter_mut().zip(self.points.sum(Sums::Line, &trials)?) {
            let [n, s, ss, t, st] = std::array::from_fn(|at| sums[3 + at]);
            // Equal values of s may differ in the last bit of a float.
            let spread = n * ss - s * s;
            if n > FEW_STRONG as f64 && spread > 1e-12 * n * ss {
                let slope = (n * st - s * t) / spread;
                model[0] = ((t - slope * s) / n).exp();
                for (q, row) in model[FIRST_TERM..].iter_mut().zip(&self.constraints) {
                    *q = -slope * dot(row, &self.crystal.metric);
                }
            }
        }
        Ok(models)
    }

    /// Runs them all to the end, with one launch for each step of those that are left.
    fn descend(
        &mut self,
        descents: &mut [Descent],
        sums: Sums,
        weigh: impl Fn(usize, Trial) -> Trial,
    ) -> Result<()> {
        loop {
            let mut unfinished = Vec::new();
            let mut trials = Vec::new();
            for (index, descent) in descents.iter_mut().enumerate() {
                if let Some(model) = &descent.trial {
                    trials.push(weigh(index, Trial::new(model)));
                    unfinished.push(descent);
                }
            }
            if unfinished.is_empty() {
                return Ok(());
            }
            for (descent, sums) in unfinished.into_iter().zip(self.points.sum(sums, &trials)?) {
                descent.advance(sums)?;
            }
        }
    }

    fn describe(&self, descent: &Descent, c: Option<f64>) -> Fit {
        let [k_overall, k_sol, b_sol, weights @ ..] = descent.model;
        let [absolute, wssr] = descent.residuals();
        let mut b_star = [0.0; 6];
        for (row, weight) in self.constraints.iter().zip(weights) {
            for (sum, element) in b_star.iter_mut().zip(row) {
                *sum += weight * element;
            }
        }
        Fit {
            solvent: Solvent { k_sol, b_sol },
            k_overall,
            b_star,
            b_cart: self.crystal.cartesian(&b_star),
            r: absolute / self.fo_sum,
            wssr,
            c,
        }
    }
}
