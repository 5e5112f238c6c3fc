//! NumPy's `.npy` files.
//!
//! The crates for this format trust the sizes in a header, which we must not.

mod element;
mod header;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};

use self::element::{Element, Stored};
use self::header::Header;
pub use self::header::Shape;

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
    let mut file = BufReader::new(File::open(path)?);
    let metadata = file.get_ref().metadata()?;
    let (mut file, file_bytes): (Box<dyn Read>, _) = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => (Box::new(flate2::bufread::MultiGzDecoder::new(file)), None),
        _ => (Box::new(file), metadata.is_file().then_some(metadata.len())),
    };
    let Header { descr, fortran_order, shape } = Header::read(&mut file)?;
    let stored = Stored::parse::<T>(&descr)?;
    check(&shape)?;
    let count = shape.0.iter().fold(1u64, |count, &side| count.saturating_mul(side));
    let bytes = count.saturating_mul(stored.bytes as u64);
    let cut_short = || anyhow!("it is cut short: shape {shape} needs {bytes} bytes of values");
    ensure!(file_bytes.is_none_or(|there| bytes <= there), cut_short());
    let too_large = || format!("its {count} values do not fit in memory");

    // Memory grows with what a pipe or a compressed file really holds, not with what it claims.
    let (mut values, mut piece) = (Vec::new(), Vec::new());
    while (values.len() as u64) < count {
        let len = (count - values.len() as u64).min(PIECE) as usize;
        piece.resize(len * stored.bytes, 0);
        file.read_exact(&mut piece).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => cut_short(),
            _ => cause.into(),
        })?;
        values.try_reserve(len).with_context(too_large)?;
        for number in piece.chunks_exact(stored.bytes) {
            let at = values.len() as u64;
            let wrong = |value| anyhow!("element {:?} is {value}", shape.index(at, fortran_order));
            values.push(T::convert(stored, number).map_err(wrong)?);
        }
    }
    // This also makes gzip compare its checksum.
    ensure!(file.read(&mut [0])? == 0, "more data follow its array: save one array in a file");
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

/// Writes arrays of one shape, each given by name, type and bytes. None appears until all are whole.
pub fn write_all(folder: &Path, shape: &Shape, files: &[(&str, &str, &[u8])]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut written = Vec::new();
    for &(name, descr, values) in files {
        if folder.join(name).is_dir() {
            return Err(io::Error::other(format!("{name} is a folder")));
        }
        let mut builder = tempfile::Builder::new();
        let mut file = builder.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(&Header::to_bytes(descr, shape))?;
        file.write_all(values)?;
        written.push((file, folder.join(name)));
    }
    written.into_iter().try_for_each(|(file, path)| Ok(file.persist(path).map(drop)?))
}
