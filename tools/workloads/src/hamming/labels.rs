//! The files that name a matrix's rows and columns.

use std::io::{self, Write};
use std::path::Path;

use hipkiln::kernels::hamming::Sequences;

use super::matrix::Format;
use crate::error::usage;
use crate::files;

pub fn write(out: &mut impl Write, labels: &Sequences) -> io::Result<()> {
    for label in labels.iter() {
        out.write_all(label)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// The user has named only the matrix. So a file of labels is replaced only if it has these very
/// labels, or is a list that belongs to the matrix that is replaced with it, and to no other.
pub fn check_replaceable(path: &Path, labels: &Sequences, matrix: &Path) -> anyhow::Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let old = files::read(path, |path| Ok(std::fs::read(path)?))?;
    let new = labels.iter().flat_map(|label| label.iter().chain(b"\n"));
    if old.iter().eq(new) {
        return Ok(());
    }
    let is_list = old.iter().all(|&it| it == b'\n' || it.is_ascii_graphic());
    if is_list && is_only_matrix(matrix) {
        return Ok(());
    }
    Err(usage(format!(
        "{} would be replaced, and may not belong to {}: remove it, or name another output",
        path.display(),
        matrix.display()
    )))
}

/// Whether it exists, and none of the other format shares its labels.
fn is_only_matrix(matrix: &Path) -> bool {
    let other = match Format::of(matrix) {
        Some(Format::Npz) => "mtx",
        _ => "npz",
    };
    matrix.exists() && !matrix.with_extension(other).exists()
}
