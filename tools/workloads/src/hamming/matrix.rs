//! Writes a sparse matrix for SciPy.

use std::io::{self, Seek, Write};
use std::path::Path;

use hipkiln::kernels::hamming::Matrix;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::npy::{self, Shape};

/// Values that are narrowed and written at a time.
const PIECE: usize = 4096;

#[derive(Clone, Copy)]
pub enum Format {
    Npz,
    MatrixMarket,
}

impl Format {
    /// The format that the end of a name asks for.
    pub fn of(path: &Path) -> Option<Format> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npz" => Some(Format::Npz),
            "mtx" => Some(Format::MatrixMarket),
            _ => None,
        }
    }

    pub fn write(self, out: &mut (impl Write + Seek), matrix: &Matrix) -> io::Result<()> {
        match self {
            Format::Npz => write_npz(out, matrix),
            Format::MatrixMarket => write_market(out, matrix),
        }
    }
}

/// One of NumPy's integer types.
#[derive(Clone, Copy)]
struct Integer {
    descr: &'static str,
    bytes: usize,
}

impl Integer {
    const U8: Integer = Integer::new("|u1", 1);
    const U16: Integer = Integer::new("<u2", 2);
    const I32: Integer = Integer::new("<i4", 4);
    const I64: Integer = Integer::new("<i8", 8);

    const fn new(descr: &'static str, bytes: usize) -> Integer {
        Integer { descr, bytes }
    }
}

/// As `scipy.sparse.save_npz` does without compression, in the narrowest types that it takes.
fn write_npz(out: impl Write + Seek, matrix: &Matrix) -> io::Result<()> {
    let index_type = match i32::try_from(matrix.indices.len()) {
        Ok(_) => Integer::I32,
        Err(_) => Integer::I64,
    };
    let data_type = match matrix.data.iter().copied().max() {
        Some(256..) => Integer::U16,
        _ => Integer::U8,
    };
    let shape = matrix.shape.map(|side| side as u64);
    let mut zip = ZipWriter::new(out);
    zip.start_file("format.npy", SimpleFileOptions::default())?;
    npy::write(&mut zip, "|S3", &Shape(Vec::new()), b"csr")?;
    add_array(&mut zip, "shape.npy", Integer::I64, &shape)?;
    add_array(&mut zip, "indptr.npy", index_type, &matrix.indptr)?;
    add_array(&mut zip, "indices.npy", index_type, &matrix.indices)?;
    add_array(&mut zip, "data.npy", data_type, &matrix.data)?;
    zip.finish()?;
    Ok(())
}

/// Every value must fit `stored`.
fn add_array<T: Copy + Into<u64>>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    stored: Integer,
    values: &[T],
) -> io::Result<()> {
    let is_large = values.len() * stored.bytes >= 1 << 31;
    zip.start_file(name, SimpleFileOptions::default().large_file(is_large))?;
    npy::write_header(zip, stored.descr, &Shape(vec![values.len() as u64]))?;
    // Each value is stored whole, and the next overwrites its leading zeros.
    let mut bytes = [0; 8 * (PIECE + 1)];
    for piece in values.chunks(PIECE) {
        for (index, &value) in piece.iter().enumerate() {
            bytes[index * stored.bytes..][..8].copy_from_slice(&value.into().to_le_bytes());
        }
        zip.write_all(&bytes[..piece.len() * stored.bytes])?;
    }
    Ok(())
}

/// MatrixMarket's coordinate format, which counts from 1.
fn write_market(out: &mut impl Write, matrix: &Matrix) -> io::Result<()> {
    let [rows, columns] = matrix.shape;
    writeln!(out, "%%MatrixMarket matrix coordinate integer general")?;
    writeln!(out, "% Each value is a Hamming distance plus 1.")?;
    writeln!(out, "{rows} {columns} {}", matrix.data.len())?;
    for (row, ends) in (1u64..).zip(matrix.indptr.windows(2)) {
        for entry in ends[0] as usize..ends[1] as usize {
            let column = matrix.indices[entry] + 1;
            writeln!(out, "{row} {column} {}", matrix.data[entry])?;
        }
    }
    Ok(())
}
