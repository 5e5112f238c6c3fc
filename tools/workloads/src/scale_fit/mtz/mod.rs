//! CCP4's MTZ files: a table of floats, and then its header in records of 80 characters.

use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, anyhow, bail, ensure};
use hipkiln::kernels::scale_fit::{Crystal, Reflection, Symmetry};

use super::{plausible, symmetry};
use crate::files;
use hipkiln_io::input;
use hipkiln_io::output::printable;

const DATA_START: usize = 80;
/// The column types that suit each of the six labels, and what it stands for.
const AMPLITUDE: (&str, &str) = ("FGE", "an amplitude (F)");
const PHASE: (&str, &str) = ("P", "a phase (P)");
const ROLES: [(&str, &str); 6] = [
    AMPLITUDE,
    ("QL", "a sigma (Q)"),
    AMPLITUDE,
    PHASE,
    AMPLITUDE,
    PHASE,
];

#[derive(Default)]
struct Header {
    /// The numbers of columns, rows and batches.
    sizes: Option<[u64; 3]>,
    cell: Option<[f64; 6]>,
    dataset_cells: Vec<(f64, [f64; 6])>,
    columns: Vec<Column>,
    missing: Option<f32>,
    space_group: u32,
    operators: Vec<String>,
}

struct Column {
    label: String,
    kind: String,
    dataset: Option<f64>,
}

/// With only four `labels`, the mask is not read, and is zero.
pub fn read(
    path: &Path,
    labels: &[String],
    space_group: Option<u32>,
) -> anyhow::Result<(Crystal, Vec<Reflection>)> {
    let (mut file, length) = files::open(path)?;
    let mut bytes = Vec::new();
    file.by_ref()
        .take(DATA_START as u64)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.starts_with(b"MTZ "),
        "it is not an MTZ file, which starts with `MTZ `"
    );
    ensure!(
        bytes.len() == DATA_START,
        "it is cut short, at {} bytes",
        bytes.len()
    );
    input::read_rest(file, length, &mut bytes)?;
    let is_big_endian = match bytes[9] >> 4 {
        // A writer that leaves the stamp out has its own machine's order, as gemmi assumes too.
        4 | 0 => false,
        1 => true,
        other => bail!("byte 9 gives the number format {other}, which is neither IEEE byte order"),
    };
    let number = |bytes: &[u8]| {
        let append = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
        if is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    };
    let word = match number(&bytes[4..8]) as i32 {
        -1 => number(&bytes[12..20]) as i64,
        word => word.into(),
    };
    let (start, len) = (4 * (i128::from(word) - 1), bytes.len());
    ensure!(
        start < len as i128,
        "it is cut short: its header is at byte {start}, of {len} bytes"
    );
    ensure!(
        start >= DATA_START as i128,
        "it is damaged: its header is said to be at byte {start}"
    );
    let (data, header) = bytes[DATA_START..].split_at(start as usize - DATA_START);
    let header = Header::parse(header)?;

    let (width, rows) = header.check_sizes(data.len())?;
    let places = labels
        .iter()
        .zip(ROLES)
        .map(|(label, role)| header.place(label, role));
    let places = places.collect::<anyhow::Result<Vec<_>>>()?;
    let cell = header.cell(places[0])?;
    let symmetry = header.symmetry(space_group, cell)?;
    let crystal = Crystal::new(cell, symmetry)?;
    plausible::cell(cell, symmetry)?;
    let mut reflections = Vec::new();
    reflections
        .try_reserve_exact(rows)
        .context("it does not fit in memory")?;
    for (row, bytes) in (1u64..).zip(data.chunks_exact(4 * width).take(rows)) {
        let value = |place: usize| f32::from_bits(number(&bytes[4 * place..][..4]) as u32);
        let indices = [0, 1, 2].map(value);
        let is_missing = indices.iter().any(|index| index.is_nan());
        let is_whole = indices
            .iter()
            .all(|index| index.fract() == 0.0 && index.abs() < 1e6);
        ensure!(
            is_missing || is_whole,
            "row {row} has the impossible indices {indices:?}"
        );
        let [fo, sigma, fc, fc_phase, fm, fm_phase] = std::array::from_fn(|at| {
            let value = places.get(at).map_or(0.0, |&place| value(place));
            let is_marked = at < places.len() && Some(value) == header.missing;
            if is_missing || is_marked {
                f32::NAN
            } else {
                value
            }
        });
        let hkl = indices.map(|index| index as i32);
        reflections.push(Reflection {
            hkl,
            fo,
            sigma,
            fc,
            fc_phase,
            fm,
            fm_phase,
        });
    }
    plausible::reflections(&reflections, labels, cell)?;
    Ok((crystal, reflections))
}

impl Header {
    fn parse(records: &[u8]) -> anyhow::Result<Header> {
        let mut header = Header::default();
        for record in records.chunks(80) {
            let record = String::from_utf8_lossy(record);
            let words: Vec<_> = record
                .split([' ', '\0'])
                .filter(|word| !word.is_empty())
                .collect();
            let Some((key, words)) = words.split_first() else {
                continue;
            };
            if key.eq_ignore_ascii_case("END") {
                return Ok(header);
            }
            let damaged = || {
                anyhow!(
                    "its header record `{}` is damaged",
                    printable(record.trim())
                )
            };
            // As in CCP4's own programs, four letters make a key.
            header
                .take(&format!("{key:.4}").to_uppercase(), words)
                .ok_or_else(damaged)?;
        }
        bail!("it is cut short: its header has no END record")
    }

    fn take(&mut self, key: &str, words: &[&str]) -> Option<()> {
        match key {
            // Early files do not count their batches.
            "NCOL" => self.sizes = Some(numbers(&[words, &["0"]].concat())?),
            "CELL" => self.cell = Some(numbers(words)?),
            "DCEL" => {
                let cell = numbers(words).map(|[dataset, cell @ ..]: [f64; 7]| (dataset, cell));
                self.dataset_cells.extend(cell);
            }
            "COLU" => {
                let [label, kind, ..] = *words else {
                    return None;
                };
                let dataset = words[2..].last().and_then(|dataset| dataset.parse().ok());
                self.columns.push(Column {
                    label: label.into(),
                    kind: kind.to_uppercase(),
                    dataset,
                });
            }
            "VALM" => self.missing = Some(words.first()?.parse().ok()?),
            "SYMI" => self.space_group = words.get(3)?.parse::<u32>().ok()? % 1000,
            "SYMM" => self.operators.push(words.concat()),
            _ => {}
        }
        Some(())
    }

    /// The numbers of columns and rows, if the file has that much data. As in gemmi, what follows
    /// the last row is ignored.
    fn check_sizes(&self, data_bytes: usize) -> anyhow::Result<(usize, usize)> {
        let [columns, rows, batches] = self.sizes.context("its header has no NCOL record")?;
        ensure!(
            batches == 0,
            "it holds unmerged data, in {batches} batches: merge them first"
        );
        let described = self.columns.len();
        ensure!(
            columns == described as u64,
            "NCOL claims {columns} columns, but it has {described}"
        );
        ensure!(
            rows.checked_mul(4 * columns)
                .is_some_and(|bytes| bytes <= data_bytes as u64),
            "NCOL claims {rows} rows of {columns} columns, but there are {data_bytes} bytes of data"
        );
        let indices = self
            .columns
            .iter()
            .take_while(|column| column.kind == "H")
            .count();
        ensure!(
            indices >= 3,
            "its first three columns are not the indices H, K and L"
        );
        Ok((described, rows as usize))
    }

    /// An exact label wins over one in another case.
    fn place(&self, label: &str, (kinds, role): (&str, &str)) -> anyhow::Result<usize> {
        let find = |same: fn(&str, &str) -> bool| -> Vec<_> {
            (0..self.columns.len())
                .filter(|&at| same(&self.columns[at].label, label))
                .collect()
        };
        let exact = find(|a, b| a == b);
        match (if exact.is_empty() {
            find(str::eq_ignore_ascii_case)
        } else {
            exact
        })[..]
        {
            [place] => {
                let kind = printable(&self.columns[place].kind);
                ensure!(
                    kinds.contains(&kind),
                    "column {label} has type {kind}, but must be {role}"
                );
                Ok(place)
            }
            [] => {
                let all: Vec<_> = self.columns.iter().map(|it| printable(&it.label)).collect();
                bail!(
                    "it has no column {label}, only {}. Name yours with --columns. The model's and \
                     the mask's can be computed with gemmi, and --k-sol 0 needs no mask",
                    all.join(" ")
                )
            }
            _ => bail!("it has several columns {label}: rename all but one"),
        }
    }

    /// The cell of the observations' own dataset, or the file's if that one was left unset.
    fn cell(&self, observed: usize) -> anyhow::Result<[f64; 6]> {
        for &(dataset, cell) in &self.dataset_cells {
            let is_set =
                !plausible::is_placeholder(cell) && Crystal::new(cell, Symmetry::Triclinic).is_ok();
            if is_set && Some(dataset) == self.columns[observed].dataset {
                return Ok(cell);
            }
        }
        self.cell.context("its header has no CELL record")
    }

    fn symmetry(&self, named: Option<u32>, cell: [f64; 6]) -> anyhow::Result<Symmetry> {
        match (named.unwrap_or(self.space_group), self.operators.is_empty()) {
            (0, true) => bail!("it names no space group: give its number with --space-group"),
            // CCP4 has no number for most of the unusual settings.
            (0, false) => Ok(symmetry::of_operators(&self.operators)),
            (number, true) if named.is_some() => symmetry::of_standard_setting(number, cell),
            (number, _) => symmetry::of(number, &self.operators, cell),
        }
    }
}

/// The first words as numbers.
fn numbers<T: FromStr, const N: usize>(words: &[&str]) -> Option<[T; N]> {
    let numbers: Option<Vec<T>> = words.iter().take(N).map(|word| word.parse().ok()).collect();
    numbers?.try_into().ok()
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
