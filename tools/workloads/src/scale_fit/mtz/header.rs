//! An MTZ file's header: its sizes, cells, columns and symmetry.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use hipkiln::kernels::scale_fit::{Crystal, Symmetry};
use hipkiln_io::output::printable;

use crate::scale_fit::{plausible, symmetry};

const RECORD_BYTES: usize = 80;

/// What a column is read as.
pub struct Role {
    /// The letters of the column types that suit it.
    pub kinds: &'static str,
    pub description: &'static str,
}

#[derive(Default)]
pub struct Header {
    /// The numbers of columns, rows and batches.
    sizes: Option<[u64; 3]>,
    cell: Option<[f64; 6]>,
    /// Each dataset's number, and its cell.
    dataset_cells: Vec<(f64, [f64; 6])>,
    columns: Vec<Column>,
    pub missing: Option<f32>,
    space_group: u32,
    operators: Vec<String>,
}

struct Column {
    label: String,
    kind: String,
    dataset: Option<f64>,
}

impl Header {
    pub fn parse(records: &[u8]) -> anyhow::Result<Header> {
        let mut header = Header::default();
        for record in records.chunks(RECORD_BYTES) {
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
            // As in CCP4's own programs, four letters make a key.
            let key = format!("{key:.4}").to_uppercase();
            if header.take(&key, words).is_none() {
                bail!(
                    "its header record `{}` is damaged",
                    printable(record.trim())
                );
            }
        }
        bail!("it is cut short: its header has no END record")
    }

    /// Takes in one record, or gives `None` if it is damaged.
    fn take(&mut self, key: &str, words: &[&str]) -> Option<()> {
        match key {
            // Early files do not count their batches.
            "NCOL" => self.sizes = Some(numbers(&[words, &["0"]].concat())?),
            "CELL" => self.cell = Some(numbers(words)?),
            "DCEL" => {
                if let Some([dataset, cell @ ..]) = numbers::<f64, 7>(words) {
                    self.dataset_cells.push((dataset, cell));
                }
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
    pub fn check_sizes(&self, data_bytes: usize) -> anyhow::Result<(usize, usize)> {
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

    /// The place of the column with this label. An exact label wins over one in another case.
    pub fn place(&self, label: &str, role: &Role) -> anyhow::Result<usize> {
        let mut places = self.places_where(|it| it == label);
        if places.is_empty() {
            places = self.places_where(|it| it.eq_ignore_ascii_case(label));
        }
        if places.is_empty() {
            let all: Vec<_> = self.columns.iter().map(|it| printable(&it.label)).collect();
            bail!(
                "it has no column {label}, only {}. Name yours with --columns. The model's and \
                 the mask's can be computed with gemmi, and --k-sol 0 needs no mask",
                all.join(" ")
            );
        }
        let [place] = places[..] else {
            bail!("it has several columns {label}: rename all but one");
        };
        let kind = printable(&self.columns[place].kind);
        ensure!(
            role.kinds.contains(&kind),
            "column {label} has type {kind}, but must be {}",
            role.description
        );
        Ok(place)
    }

    fn places_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
        let mut places = Vec::new();
        for (place, column) in self.columns.iter().enumerate() {
            if is_wanted(&column.label) {
                places.push(place);
            }
        }
        places
    }

    /// The cell of the observations' own dataset, or the file's if that one was left unset.
    pub fn cell(&self, observed: usize) -> anyhow::Result<[f64; 6]> {
        for &(dataset, cell) in &self.dataset_cells {
            if Some(dataset) != self.columns[observed].dataset || plausible::is_placeholder(cell) {
                continue;
            }
            if Crystal::new(cell, Symmetry::Triclinic).is_ok() {
                return Ok(cell);
            }
        }
        self.cell.context("its header has no CELL record")
    }

    pub fn symmetry(&self, named: Option<u32>, cell: [f64; 6]) -> anyhow::Result<Symmetry> {
        let number = named.unwrap_or(self.space_group);
        if number == 0 {
            ensure!(
                !self.operators.is_empty(),
                "it names no space group: give its number with --space-group"
            );
            // CCP4 has no number for most of the unusual settings.
            return Ok(symmetry::of_operators(&self.operators));
        }
        if named.is_some() && self.operators.is_empty() {
            return symmetry::of_standard_setting(number, cell);
        }
        symmetry::of(number, &self.operators, cell)
    }
}

/// The first words as numbers.
fn numbers<T: FromStr, const N: usize>(words: &[&str]) -> Option<[T; N]> {
    let numbers: Option<Vec<T>> = words.iter().take(N).map(|word| word.parse().ok()).collect();
    numbers?.try_into().ok()
}
