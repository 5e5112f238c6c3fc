//! Refuses values that no crystal has. A fit to them would give believable, wrong results.

use anyhow::{bail, ensure};
use hipkiln::kernels::scale_fit::{Reflection, Symmetry};

/// The finest lattice spacing that is taken as real, in Å. The best data reach about twice this.
const FINEST_SPACING: f64 = 0.1;
/// How far a cell that was refined without its symmetry may stray from it.
const SIDE_TOLERANCE: f64 = 0.01;
const ANGLE_TOLERANCE_DEGREES: f64 = 1.0;

/// Programs write sides of 1 Å for a cell that they do not know.
pub fn is_placeholder(cell: [f64; 6]) -> bool {
    let [a, b, c, ..] = cell;
    a.min(b).min(c) <= 1.0
}

pub fn check_cell(cell: [f64; 6], symmetry: Symmetry) -> anyhow::Result<()> {
    ensure!(
        !is_placeholder(cell),
        "its cell {cell:?} is a placeholder, as no crystal has a side of 1 Å or less: write the \
         true cell into the file"
    );
    let [a, b, c, alpha, beta, gamma] = cell;
    let equals_a = |side: f64| (side - a).abs() <= SIDE_TOLERANCE * a;
    let all_are = |wanted: f64, angles: &[f64]| {
        angles
            .iter()
            .all(|angle| (angle - wanted).abs() <= ANGLE_TOLERANCE_DEGREES)
    };
    let is_square = all_are(90.0, &[alpha, beta, gamma]);
    let (fits, needed) = match symmetry {
        Symmetry::MonoclinicA => (all_are(90.0, &[beta, gamma]), "β = γ = 90°"),
        Symmetry::MonoclinicB => (all_are(90.0, &[alpha, gamma]), "α = γ = 90°"),
        Symmetry::MonoclinicC => (all_are(90.0, &[alpha, beta]), "α = β = 90°"),
        Symmetry::Orthorhombic => (is_square, "right angles"),
        Symmetry::Tetragonal => (is_square && equals_a(b), "a = b and right angles"),
        Symmetry::Hexagonal => (
            equals_a(b) && all_are(90.0, &[alpha, beta]) && all_are(120.0, &[gamma]),
            "a = b, α = β = 90° and γ = 120°",
        ),
        Symmetry::Rhombohedral => (
            equals_a(b) && equals_a(c) && all_are(alpha, &[beta, gamma]),
            "a = b = c and α = β = γ",
        ),
        Symmetry::Cubic => (
            is_square && equals_a(b) && equals_a(c),
            "a = b = c and right angles",
        ),
        _ => return Ok(()),
    };
    ensure!(
        fits,
        "its cell {cell:?} is impossible in its space group, which needs {needed}: correct the \
         cell, or name the group with --space-group"
    );
    Ok(())
}

/// `labels` name the columns that were read. A row with a missing value is not fitted, nor judged.
pub fn check_reflections(
    all: &[Reflection],
    labels: &[String],
    cell: [f64; 6],
) -> anyhow::Result<()> {
    let mut has_rows = false;
    let mut has_model = false;
    let mut has_mask = false;
    for row in all.iter().filter(|row| is_complete(row)) {
        check_reflection(row, labels, cell)?;
        has_rows = true;
        has_model |= row.fc > 0.0;
        has_mask |= row.fm > 0.0;
    }
    if !has_rows {
        return Ok(());
    }
    if !has_model {
        let model = &labels[2];
        bail!("column {model} is zero throughout: compute it from the model");
    }
    if let Some(mask) = labels.get(4) {
        ensure!(
            has_mask,
            "column {mask} is zero throughout: compute it, or fit without it by --k-sol 0"
        );
    }
    Ok(())
}

fn is_complete(row: &Reflection) -> bool {
    let values = [
        row.fo,
        row.sigma,
        row.fc,
        row.fc_phase,
        row.fm,
        row.fm_phase,
    ];
    !values.iter().any(|value| value.is_nan())
}

fn check_reflection(row: &Reflection, labels: &[String], cell: [f64; 6]) -> anyhow::Result<()> {
    let [h, k, l] = row.hkl;
    for (column, value) in [(0, row.fo), (1, row.sigma), (2, row.fc), (4, row.fm)] {
        ensure!(
            value >= 0.0,
            "reflection {h} {k} {l} has {} = {value}, which cannot be negative: mark a missing \
             value as NaN",
            labels[column]
        );
    }
    // The planes of index h cut the side a into |h| parts, so they are at most a / |h| apart.
    for (index, side) in row.hkl.into_iter().zip(cell) {
        ensure!(
            f64::from(index.abs()) * FINEST_SPACING < side,
            "reflection {h} {k} {l} would be finer than {FINEST_SPACING} Å in the cell {cell:?}: \
             correct the indices or the cell"
        );
    }
    Ok(())
}
