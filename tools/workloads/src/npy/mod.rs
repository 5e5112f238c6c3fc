//! NumPy's `.npy` files.
//!
//! `npyz` and `ndarray-npy` are not used because they trust a header: both allocate the up to 4 GiB
//! that it claims, and share a parser that takes exponential time over nested brackets.

mod element;
mod header;

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};

use self::element::{DataType, Element};
use self::header::Header;
pub use self::header::Shape;
use crate::files;

/// Elements converted at a time.
const PIECE: u64 = 1 << 16;

/// An array, with its last axis varying fastest.
pub struct Array<T> {
    pub shape: Shape,
    pub values: Vec<T>,
}

/// Reads a file, gzipped or not, in either order, of any type whose values fit `T`.
pub fn read<T: Element>(
    path: &Path,
    check: impl FnOnce(&Shape) -> anyhow::Result<()>,
) -> anyhow::Result<Array<T>> {
    let mut input = files::open(path)?;
    let header = Header::read(&mut input.contents)?;
    let data_type = DataType::parse::<T>(&header.descr)?;
    check(&header.shape)?;
    let needed = value_bytes(&header.shape, data_type);
    if input.length.is_some_and(|length| length < needed) {
        return Err(cut_short(&header.shape, data_type));
    }
    let mut values = read_values(&mut input.contents, &header, data_type)?;
    // This also makes gzip compare its checksum.
    ensure!(
        input.contents.read(&mut [0])? == 0,
        "more data follow its array: save one array in a file"
    );
    if header.fortran_order {
        values = to_c_order(&values, &header.shape)?;
    }
    Ok(Array {
        shape: header.shape,
        values,
    })
}

/// Memory grows with what a pipe or a compressed file really holds, not with what it claims.
fn read_values<T: Element>(
    file: &mut dyn Read,
    header: &Header,
    data_type: DataType,
) -> anyhow::Result<Vec<T>> {
    let shape = &header.shape;
    let count = shape.count();
    let mut values = Vec::new();
    let mut piece = Vec::new();
    while (values.len() as u64) < count {
        let len = (count - values.len() as u64).min(PIECE) as usize;
        piece.resize(len * data_type.bytes, 0);
        if let Err(cause) = file.read_exact(&mut piece) {
            if cause.kind() == io::ErrorKind::UnexpectedEof {
                return Err(cut_short(shape, data_type));
            }
            return Err(cause.into());
        }
        values.try_reserve(len).with_context(|| too_large(shape))?;
        if data_type.is_plain::<T>() {
            let numbers = piece.chunks_exact(size_of::<T>());
            values.extend(numbers.map(bytemuck::pod_read_unaligned::<T>));
            continue;
        }
        for number in piece.chunks_exact(data_type.bytes) {
            match T::convert(data_type, number) {
                Ok(value) => values.push(value),
                Err(fault) => {
                    let index = shape.index(values.len() as u64, header.fortran_order);
                    bail!("element {index:?} is {fault}");
                }
            }
        }
    }
    Ok(values)
}

fn to_c_order<T: Copy>(values: &[T], shape: &Shape) -> anyhow::Result<Vec<T>> {
    let mut ordered = Vec::new();
    ordered
        .try_reserve_exact(values.len())
        .with_context(|| too_large(shape))?;
    for position in 0..values.len() as u64 {
        ordered.push(values[shape.fortran_position(position) as usize]);
    }
    Ok(ordered)
}

fn value_bytes(shape: &Shape, data_type: DataType) -> u64 {
    shape.count().saturating_mul(data_type.bytes as u64)
}

fn cut_short(shape: &Shape, data_type: DataType) -> anyhow::Error {
    let bytes = value_bytes(shape, data_type);
    anyhow!("it is cut short: shape {shape} needs {bytes} bytes of values")
}

fn too_large(shape: &Shape) -> String {
    format!("its {} values do not fit in memory", shape.count())
}

/// Writes an array of NumPy's type `descr`.
pub fn write(out: &mut dyn Write, descr: &str, shape: &Shape, values: &[u8]) -> io::Result<()> {
    write_header(out, descr, shape)?;
    out.write_all(values)
}

/// Writes what comes before an array's values.
pub fn write_header(out: &mut dyn Write, descr: &str, shape: &Shape) -> io::Result<()> {
    out.write_all(&Header::to_bytes(descr, shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_npy() {
        let sample = |descr, bytes: usize| {
            [
                Header::to_bytes(descr, &Shape(vec![2, 3])),
                vec![0; 6 * bytes],
            ]
            .concat()
        };
        let mut fortran = sample(">i8", 8);
        let at = fortran
            .windows(5)
            .position(|word| word == b"False")
            .unwrap();
        fortran[at..at + 5].copy_from_slice(b"True ");
        hipkiln_hostile::check(&[sample("<u2", 2), fortran], |bytes| {
            let array = files::read_bytes(bytes, |path| read::<u16>(path, |_| Ok(())));
            let Ok(Array { shape, values }) = array else {
                return false;
            };
            assert_eq!(values.len() as u64, shape.count());
            true
        });
    }
}
