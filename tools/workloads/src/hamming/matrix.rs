//! Writes a sparse matrix for SciPy.

use std::io::{self, Seek, Write};

use hipkiln::kernels::hamming::Matrix;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::npy::{self, Shape};

/// As `scipy.sparse.save_npz` does without compression, in the narrowest types that it takes.
pub fn write_npz(out: impl Write + Seek, matrix: &Matrix) -> io::Result<()> {
    let Matrix {
        shape,
        indptr,
        indices,
        data,
        ..
    } = matrix;
    let index_bytes = if i32::try_from(indices.len()).is_ok() {
        4
    } else {
        8
    };
    let data_bytes = if data.iter().fold(0, |all, value| all | value) <= 255 {
        1
    } else {
        2
    };
    let mut zip = ZipWriter::new(out);
    zip.start_file("format.npy", SimpleFileOptions::default())?;
    npy::write(&mut zip, "|S3", &Shape(Vec::new()), b"csr")?;
    member(&mut zip, "shape", ('i', 8), &shape.map(|side| side as u64))?;
    member(&mut zip, "indptr", ('i', index_bytes), indptr)?;
    member(&mut zip, "indices", ('i', index_bytes), indices)?;
    member(&mut zip, "data", ('u', data_bytes), data)?;
    Ok(zip.finish().map(drop)?)
}

/// Adds an array of NumPy's `class`, with so many bytes for each value.
fn member<T: Copy + Into<u64>>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    (class, bytes): (char, usize),
    values: &[T],
) -> io::Result<()> {
    let is_large = values.len() * bytes >= 1 << 31;
    zip.start_file(
        format!("{name}.npy"),
        SimpleFileOptions::default().large_file(is_large),
    )?;
    let descr = format!("{}{class}{bytes}", if bytes == 1 { '|' } else { '<' });
    npy::write_header(zip, &descr, &Shape(vec![values.len() as u64]))?;
    // Each value is stored whole, and the next overwrites its leading zeros.
    let mut piece = [0; 8 * 4097];
    values.chunks(4096).try_for_each(|values| {
        for (at, &value) in values.iter().enumerate() {
            piece[at * bytes..][..8].copy_from_slice(&value.into().to_le_bytes());
        }
        zip.write_all(&piece[..values.len() * bytes])
    })
}

/// MatrixMarket's coordinate format, which counts from 1.
pub fn write_market(out: &mut impl Write, matrix: &Matrix) -> io::Result<()> {
    let Matrix {
        shape: [rows, columns],
        indptr,
        indices,
        data,
        ..
    } = matrix;
    writeln!(out, "%%MatrixMarket matrix coordinate integer general")?;
    writeln!(
        out,
        "% Each value is a Hamming distance plus 1.\n{rows} {columns} {}",
        data.len()
    )?;
    for (row, ends) in (1u64..).zip(indptr.windows(2)) {
        for entry in ends[0] as usize..ends[1] as usize {
            writeln!(out, "{row} {} {}", indices[entry] + 1, data[entry])?;
        }
    }
    Ok(())
}
