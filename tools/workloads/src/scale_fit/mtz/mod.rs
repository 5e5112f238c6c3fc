//! CCP4's MTZ files: a table of floats, and then its header in records of 80 characters.

mod header;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use hipkiln::kernels::scale_fit::{Crystal, Reflection};
use hipkiln_io::input;

use self::header::{Header, Role};
use super::plausible;
use crate::files;

const DATA_START: usize = 80;

const AMPLITUDE: Role = Role {
    kinds: "FGE",
    description: "an amplitude (F)",
};
const SIGMA: Role = Role {
    kinds: "QL",
    description: "a sigma (Q)",
};
const PHASE: Role = Role {
    kinds: "P",
    description: "a phase (P)",
};
/// What each of the six labels stands for.
const ROLES: [Role; 6] = [AMPLITUDE, SIGMA, AMPLITUDE, PHASE, AMPLITUDE, PHASE];

#[derive(Clone, Copy)]
enum ByteOrder {
    Little,
    Big,
}

/// How to read a row of the table.
struct RowLayout {
    order: ByteOrder,
    /// The column of each label.
    places: Vec<usize>,
    /// The number that stands for a missing value, besides NaN.
    missing: Option<f32>,
}

/// With only four `labels`, the mask is not read, and is zero.
pub fn read(
    path: &Path,
    labels: &[String],
    space_group: Option<u32>,
) -> anyhow::Result<(Crystal, Vec<Reflection>)> {
    let bytes = read_file(path)?;
    let order = ByteOrder::of(&bytes)?;
    let header_start = header_start(&bytes, order)?;
    let data = &bytes[DATA_START..header_start];
    let header = Header::parse(&bytes[header_start..])?;

    let (width, rows) = header.check_sizes(data.len())?;
    let mut places = Vec::new();
    for (label, role) in labels.iter().zip(&ROLES) {
        places.push(header.place(label, role)?);
    }
    let cell = header.cell(places[0])?;
    let symmetry = header.symmetry(space_group, cell)?;
    let crystal = Crystal::new(cell, symmetry)?;
    plausible::check_cell(cell, symmetry)?;

    let layout = RowLayout {
        order,
        places,
        missing: header.missing,
    };
    let mut reflections = Vec::new();
    reflections
        .try_reserve_exact(rows)
        .context("it does not fit in memory")?;
    for (number, row) in (1..).zip(data.chunks_exact(4 * width).take(rows)) {
        reflections.push(layout.reflection(row, number)?);
    }
    plausible::check_reflections(&reflections, labels, cell)?;
    Ok((crystal, reflections))
}

/// The whole file, which has at least [`DATA_START`] bytes.
fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut file = files::open(path)?;
    let mut bytes = Vec::new();
    let mut start = file.contents.by_ref().take(DATA_START as u64);
    start.read_to_end(&mut bytes)?;
    ensure!(
        bytes.starts_with(b"MTZ "),
        "it is not an MTZ file, which starts with `MTZ `"
    );
    ensure!(
        bytes.len() == DATA_START,
        "it is cut short, at {} bytes",
        bytes.len()
    );
    input::read_rest(file.contents, file.length, &mut bytes)?;
    Ok(bytes)
}

/// The file gives it in words of four bytes, counted from 1.
fn header_start(file: &[u8], order: ByteOrder) -> anyhow::Result<usize> {
    let word = match i32::from_le_bytes(order.number_at(file, 4)) {
        // A very large file has the number in 64 bits.
        -1 => i64::from_le_bytes(order.number_at(file, 12)),
        word => word.into(),
    };
    let start = 4 * (i128::from(word) - 1);
    let len = file.len();
    ensure!(
        start < len as i128,
        "it is cut short: its header is at byte {start}, of {len} bytes"
    );
    ensure!(
        start >= DATA_START as i128,
        "it is damaged: its header is said to be at byte {start}"
    );
    Ok(start as usize)
}

impl ByteOrder {
    fn of(file: &[u8]) -> anyhow::Result<ByteOrder> {
        match file[9] >> 4 {
            // A writer that leaves the stamp out has its own machine's order, as gemmi assumes too.
            4 | 0 => Ok(ByteOrder::Little),
            1 => Ok(ByteOrder::Big),
            other => {
                bail!("byte 9 gives the number format {other}, which is neither IEEE byte order")
            }
        }
    }

    /// The bytes of the number at `start`, the lowest first.
    fn number_at<const N: usize>(self, bytes: &[u8], start: usize) -> [u8; N] {
        let mut number = [0; N];
        number.copy_from_slice(&bytes[start..start + N]);
        if let ByteOrder::Big = self {
            number.reverse();
        }
        number
    }
}

impl RowLayout {
    fn reflection(&self, row: &[u8], number: u64) -> anyhow::Result<Reflection> {
        let value_at = |place: usize| f32::from_le_bytes(self.order.number_at(row, 4 * place));
        let indices = [0, 1, 2].map(value_at);
        let mut values = [0.0; 6];
        if indices.iter().any(|index| index.is_nan()) {
            values = [f32::NAN; 6];
        } else {
            let is_possible = |index: &f32| index.fract() == 0.0 && index.abs() < 1e6;
            ensure!(
                indices.iter().all(is_possible),
                "row {number} has the impossible indices {indices:?}"
            );
            for (value, &place) in values.iter_mut().zip(&self.places) {
                *value = value_at(place);
                if Some(*value) == self.missing {
                    *value = f32::NAN;
                }
            }
        }
        let [fo, sigma, fc, fc_phase, fm, fm_phase] = values;
        Ok(Reflection {
            hkl: indices.map(|index| index as i32),
            fo,
            sigma,
            fc,
            fc_phase,
            fm,
            fm_phase,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_mtz() {
        let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/scale-fit");
        let samples =
            ["5e5z.mtz", "synth-weak.mtz"].map(|name| std::fs::read(data.join(name)).unwrap());
        hipkiln_hostile::check(&samples, |bytes| {
            let labels = ["FP", "SIGFP", "FC", "PHIC", "FMASK", "PHIMASK"].map(String::from);
            let Ok((_, rows)) = files::read_bytes(bytes, |path| read(path, &labels, None)) else {
                return false;
            };
            // No row is made up, and no index is out of range.
            assert!(rows.len() * 4 * 5 <= bytes.len() || bytes[0] == 0x1f);
            assert!(
                rows.iter()
                    .all(|row| row.fo.is_nan() || row.hkl.iter().all(|i| i.abs() < 1_000_000))
            );
            true
        });
    }
}
