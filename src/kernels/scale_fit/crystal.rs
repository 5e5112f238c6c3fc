//! The unit cell, and what symmetry leaves of the anisotropic scale.

use crate::Result;
use crate::error::fail;

/// A symmetric matrix, in the order 11, 22, 33, 12, 13, 23.
pub(super) type Symmetric = [f64; 6];
type Square = [[f64; 3]; 3];

const PLACES: [(usize, usize); 6] = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)];

/// The crystal system and its setting, which decide the free parameters of `B*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symmetry {
    /// Space groups 1 and 2.
    Triclinic,
    /// Space groups 3 to 15, with the unique axis a.
    MonoclinicA,
    /// Space groups 3 to 15, with the usual unique axis b.
    MonoclinicB,
    /// Space groups 3 to 15, with the unique axis c.
    MonoclinicC,
    /// Space groups 16 to 74.
    Orthorhombic,
    /// Space groups 75 to 142.
    Tetragonal,
    /// Space groups 143 to 194, on hexagonal axes.
    Hexagonal,
    /// The R groups, on rhombohedral axes.
    Rhombohedral,
    /// Space groups 195 to 230.
    Cubic,
}

impl Symmetry {
    /// That of a space group's standard setting: unique axis b, and hexagonal axes.
    pub fn of_space_group(number: u32) -> Result<Symmetry> {
        Ok(match number {
            1..=2 => Symmetry::Triclinic,
            3..=15 => Symmetry::MonoclinicB,
            16..=74 => Symmetry::Orthorhombic,
            75..=142 => Symmetry::Tetragonal,
            143..=194 => Symmetry::Hexagonal,
            195..=230 => Symmetry::Cubic,
            _ => fail!(
                Invalid,
                "there is no space group {number}: they go from 1 to 230"
            ),
        })
    }

    /// Orthonormal rows, of which `B*` is a weighted sum.
    pub(super) fn constraints(self) -> Vec<Symmetric> {
        // Each row is the sum of these elements' unit vectors, scaled to length 1.
        let rows: &[&[usize]] = match self {
            Symmetry::Triclinic => &[&[0], &[1], &[2], &[3], &[4], &[5]],
            Symmetry::MonoclinicA => &[&[0], &[1], &[2], &[5]],
            Symmetry::MonoclinicB => &[&[0], &[1], &[2], &[4]],
            Symmetry::MonoclinicC => &[&[0], &[1], &[2], &[3]],
            Symmetry::Orthorhombic => &[&[0], &[1], &[2]],
            Symmetry::Tetragonal => &[&[0, 1], &[2]],
            Symmetry::Hexagonal => &[&[0, 0, 1, 1, 3], &[2]],
            Symmetry::Rhombohedral => &[&[0, 1, 2], &[3, 4, 5]],
            Symmetry::Cubic => &[&[0, 1, 2]],
        };
        let mut constraints = Vec::new();
        for &elements in rows {
            let mut row = [0.0; 6];
            for &element in elements {
                row[element] += 1.0;
            }
            let length = dot(&row, &row).sqrt();
            constraints.push(row.map(|value| value / length));
        }
        constraints
    }
}

/// A possible unit cell, with its symmetry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crystal {
    pub(super) symmetry: Symmetry,
    /// From fractional to Cartesian coordinates.
    orthogonal: Square,
    /// The reciprocal metric.
    pub(super) metric: Symmetric,
}

impl Crystal {
    /// `cell` holds a, b and c in Å, and then α, β and γ in degrees.
    pub fn new(cell: [f64; 6], symmetry: Symmetry) -> Result<Crystal> {
        let [a, b, c, angles @ ..] = cell;
        let [x, y, z] = angles.map(cosine);
        // The square of the volume that these angles give to sides of length 1.
        let squared = 1.0 - x * x - y * y - z * z + 2.0 * x * y * z;
        let has_sides = [a, b, c].iter().all(|side| (1e-6..1e9).contains(side));
        let has_angles = angles.iter().all(|&angle| 0.0 < angle && angle < 180.0);
        if !(has_sides && has_angles && squared > 1e-12) {
            fail!(
                Invalid,
                "the cell {cell:?} is impossible: it needs sides and angles with a volume"
            );
        }
        let sine = (1.0 - z * z).sqrt();
        let orthogonal = [
            [a, b * z, c * y],
            [0.0, b * sine, c * (x - y * z) / sine],
            [0.0, 0.0, c * squared.sqrt() / sine],
        ];
        let metric = transform(&invert(&orthogonal), &[1.0, 1.0, 1.0, 0.0, 0.0, 0.0]);
        Ok(Crystal {
            symmetry,
            orthogonal,
            metric,
        })
    }

    pub(super) fn cartesian(&self, b_star: &Symmetric) -> Symmetric {
        transform(&self.orthogonal, b_star)
    }
}

/// It is exactly 0 for a right angle.
fn cosine(degrees: f64) -> f64 {
    if degrees == 90.0 {
        return 0.0;
    }
    degrees.to_radians().cos()
}

/// The inverse of an upper triangular matrix.
fn invert(upper: &Square) -> Square {
    let [[a, p, q], [_, b, r], [_, _, c]] = *upper;
    [
        [1.0 / a, -p / (a * b), (p * r - q * b) / (a * b * c)],
        [0.0, 1.0 / b, -r / (b * c)],
        [0.0, 0.0, 1.0 / c],
    ]
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// M · S · Mᵀ.
fn transform(m: &Square, symmetric: &Symmetric) -> Symmetric {
    let [xx, yy, zz, xy, xz, yz] = *symmetric;
    let s = [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]];
    PLACES.map(|(i, j)| dot(&m[i], &s.map(|row| dot(&row, &m[j]))))
}
