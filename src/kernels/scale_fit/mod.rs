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
use super::mapped::Window;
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
    /// The number of points, of strong ones, and the sum of Fo.
    totals: [f64; 3],
}

impl ScaleFit {
    /// Loads the kernels ahead of their first use. It changes no result.
    pub fn warm_up(device: &Device) -> Result<()> {
        let module = device.load(&LIBRARY, "scale_fit")?;
        module
            .kernels()
            .try_for_each(|kernel| module.kernel(kernel).map(drop))
    }

    /// The device memory that [`ScaleFit::new`] takes at its peak. No fit takes more.
    pub fn device_bytes(reflections: usize, symmetry: Symmetry) -> u64 {
        let copy = (reflections as u64).saturating_mul(size_of::<Reflection>() as u64);
        Points::device_bytes(reflections, symmetry).saturating_add(copy)
    }

    /// Puts the data on the device. No points, an infinite value or `Σ Fo ≤ 0` is an error.
    pub fn new(device: &Device, crystal: &Crystal, reflections: &[Reflection]) -> Result<ScaleFit> {
        ScaleFit::on_device(crystal, &Window::reading(device, reflections)?.buffer)
    }

    /// As [`ScaleFit::new`], from data that are on a device already, and are not needed afterwards.
    pub fn on_device<'a>(
        crystal: &Crystal,
        reflections: impl Into<Slice<'a, Reflection>>,
    ) -> Result<ScaleFit> {
        let reflections = reflections.into();
        let mut points = Points::new(&reflections.memory.device, crystal, reflections)?;
        let mut totals = [0.0; 3];
        let sums = points
            .sum(Sums::Line, &[Trial::new(&Model::default())])?
            .flatten();
        totals
            .iter_mut()
            .zip(sums)
            .for_each(|(total, sum)| *total = *sum);
        match totals {
            [0.0, ..] => fail!(Invalid, "there is no reflection that has all its values"),
            [.., sum] if sum <= 0.0 => {
                fail!(
                    Invalid,
                    "the observed amplitudes sum to {sum}, but must sum to over 0"
                )
            }
            _ => {}
        }
        let constraints = crystal.symmetry.constraints();
        Ok(ScaleFit {
            crystal: *crystal,
            constraints,
            points,
            totals,
        })
    }

    /// The reflections that have all their values.
    pub fn points(&self) -> usize {
        self.totals[0] as usize
    }

    /// The points with `Fo ≥ 1` and `Fo ≥ σ`.
    pub fn strong_points(&self) -> usize {
        self.totals[1] as usize
    }

    /// The isotropic estimate that every fit starts from.
    pub fn start(&mut self, solvent: Solvent) -> Result<Fit> {
        let model = self.starts(&[solvent])?[0];
        let sums = self
            .points
            .sum(Sums::Fixed, &[Trial::new(&model)])?
            .flatten();
        let sums: Vec<_> = sums.copied().collect();
        let mut descent = Descent::new(model, 0, false);
        descent.advance(&sums)?;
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
        let mut descent = [Descent::new(
            self.starts(&[start])?[0],
            self.constraints.len(),
            true,
        )];
        self.descend(&mut descent, Sums::Free, |_, trial| trial)?;
        Ok(self.describe(&descent[0], None))
    }

    fn fixed_fits(&mut self, pairs: &[Solvent], robust: bool) -> Result<Vec<Fit>> {
        let (mut fits, terms) = (Vec::new(), self.constraints.len());
        let begin = |model: &Model| Descent::new(*model, terms, false);
        let models = |all: &[Descent]| -> Vec<_> { all.iter().map(|it| it.model).collect() };
        for pairs in pairs.chunks(BATCH) {
            let mut descents: Vec<_> = self.starts(pairs)?.iter().map(begin).collect();
            self.descend(&mut descents, Sums::Fixed, |_, trial| trial)?;
            let mut widths = Vec::new();
            if robust {
                let trials: Vec<_> = models(&descents).iter().map(Trial::new).collect();
                let medians = self.points.select(&trials, self.points() / 2)?;
                widths.extend(medians.iter().map(|median| WIDTH * median));
                for _ in 0..ROBUST_ROUNDS {
                    let frozen = models(&descents);
                    for (descent, _) in descents.iter_mut().zip(&widths).filter(|it| *it.1 > 0.0) {
                        *descent = begin(&descent.model);
                    }
                    let weigh = |at: usize, trial: Trial| trial.weighted(&frozen[at], widths[at]);
                    self.descend(&mut descents, Sums::Fixed, weigh)?;
                }
            }
            let numbered = descents.iter().enumerate();
            fits.extend(numbered.map(|(at, it)| self.describe(it, widths.get(at).copied())));
        }
        Ok(fits)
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
            let left = descents.iter_mut().enumerate();
            let (trials, left): (Vec<_>, Vec<_>) = left
                .filter_map(|(at, descent)| Some((weigh(at, Trial::new(&descent.trial?)), descent)))
                .unzip();
            if left.is_empty() {
                return Ok(());
            }
            let mut answered = left.into_iter().zip(self.points.sum(sums, &trials)?);
            answered.try_for_each(|(descent, sums)| descent.advance(sums))?;
        }
    }

    fn describe(&self, descent: &Descent, c: Option<f64>) -> Fit {
        let ([k_overall, k_sol, b_sol, q @ ..], [absolute, wssr]) =
            (descent.model, descent.residuals());
        let b_star = std::array::from_fn(|element| {
            self.constraints
                .iter()
                .zip(q)
                .fold(0.0, |sum, (row, q)| sum + q * row[element])
        });
        let (b_cart, r) = (self.crystal.cartesian(&b_star), absolute / self.totals[2]);
        Fit {
            solvent: Solvent { k_sol, b_sol },
            k_overall,
            b_star,
            b_cart,
            r,
            wssr,
            c,
        }
    }
}
