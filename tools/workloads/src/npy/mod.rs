//! NumPy's `.npy` files.
//!
//! The crates for this format trust the sizes in a header, which we must not.

mod element;
mod header;

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

use self::element::{Element, Stored};
use self::header::Header;
pub use self::header::Shape;
use super::files;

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
    let (mut file, file_bytes) = files::open(path)?;
    let Header {
        descr,
        fortran_order,
        shape,
    } = Header::read(&mut file)?;
    let stored = Stored::parse::<T>(&descr)?;
    check(&shape)?;
    let count = shape
        .0
        .iter()
        .fold(1u64, |count, &side| count.saturating_mul(side));
    let bytes = count.saturating_mul(stored.bytes as u64);
    let cut_short = || anyhow!("it is cut short: shape {shape} needs {bytes} bytes of values");
    ensure!(file_bytes.is_none_or(|there| bytes <= there), cut_short());
    let too_large = || format!("its {count} values do not fit in memory");

    // Memory grows with what a pipe or a compressed file really holds, not with what it claims.
    let (mut values, mut piece) = (Vec::new(), Vec::new());
    while (values.len() as u64) < count {
        let len = (count - values.len() as u64).min(PIECE) as usize;
        piece.resize(len * stored.bytes, 0);
        file.read_exact(&mut piece)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => cut_short(),
                _ => cause.into(),
            })?;
        values.try_reserve(len).with_context(too_large)?;
        if stored.is_plain::<T>() {
            values.extend(
                piece
                    .chunks_exact(size_of::<T>())
                    .map(bytemuck::pod_read_unaligned::<T>),
            );
            continue;
        }
        for number in piece.chunks_exact(stored.bytes) {
            let at = values.len() as u64;
            let wrong = |value| anyhow!("element {:?} is {value}", shape.index(at, fortran_order));
            values.push(T::convert(stored, number).map_err(wrong)?);
        }
    }
    // This also makes gzip compare its checksum.
    ensure!(
        file.read(&mut [0])? == 0,
        "more data follow its array: save one array in a file"
    );
    if fortran_order {
        values = to_c_order(&values, &shape).with_context(too_large)?;
    }
    Ok(Array { shape, values })
}

fn to_c_order<T: Copy>(values: &[T], shape: &Shape) -> Option<Vec<T>> {
    let mut ordered = Vec::new();
    ordered.try_reserve_exact(values.len()).ok()?;
    // The digits of a position, read from the last axis, are the stored position's from the first.
    ordered.extend((0..values.len() as u64).map(|position| {
        let turn = |(rest, stored), side: &u64| (rest / side, stored * side + rest % side);
        values[shape.0.iter().rfold((position, 0), turn).1 as usize]
    }));
    Some(ordered)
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
            let count = shape
                .0
                .iter()
                .fold(1u64, |count, &side| count.saturating_mul(side));
            assert_eq!(values.len() as u64, count);
            true
        });
    }
}
