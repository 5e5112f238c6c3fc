//! Sparse Hamming distances between receptor sequences, equal to scirpy's.
//!
//! ```
//! use hipkiln::kernels::hamming::{Cutoff, Hamming, Sequences};
//! use hipkiln::{Backend, Device};
//!
//! let hamming = Hamming::new(&Device::open(Backend::Host, 0)?, Cutoff::Mismatches(1))?;
//! let matrix = hamming.run(&Sequences::from_iter(["CAS", "CAT", "CGT", "CA"]), None)?;
//! assert_eq!(matrix.indptr, [0, 2, 5, 7, 8]);
//! assert_eq!(matrix.indices, [0, 1, 0, 1, 2, 1, 2, 3]);
//! assert_eq!(matrix.data, [1, 2, 2, 1, 2, 2, 1, 1]);
//! # Ok::<(), hipkiln::Error>(())
//! ```

mod kernels;
mod pieces;
mod search;
mod sequences;
mod sort;

use self::kernels::Kernels;
use self::pieces::Failure;
use self::search::{Entries, Search};
pub use self::sequences::{DeviceSequences, Sequences};
use super::host_memory;
use crate::backend::host::available_memory;
use crate::{Backend, Buffer, Device, ErrorKind, Result};

/// A device that cannot give this much is not asked for less.
const LEAST_ROOM: u64 = 64 << 20;

/// The greatest distance that has an entry. Sequences of different lengths never have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cutoff {
    /// The distance is the number of positions that differ.
    Mismatches(u32),
    /// The distance is that number in percent of the length, with halves rounded up.
    Percent(u32),
}

/// A matrix in compressed sparse rows, with SciPy's names for its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Matrix {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// Row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`.
    pub indptr: Vec<u64>,
    /// Each entry's column, ascending within a row.
    pub indices: Vec<u32>,
    /// Each entry's distance plus 1.
    pub data: Vec<u16>,
}

/// A [`Matrix`] on a device.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeviceMatrix {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// Where each row starts, and the last one ends.
    pub indptr: Buffer<u64>,
    /// Each entry's column.
    pub indices: Buffer<u32>,
    /// Each entry's distance plus 1.
    pub data: Buffer<u16>,
}

/// The search, ready on one device.
#[derive(Clone, Debug)]
pub struct Hamming {
    device: Device,
    kernels: Kernels,
    cutoff: Cutoff,
    most_bytes: u64,
}

impl Hamming {
    /// Loads the kernels.
    pub fn new(device: &Device, cutoff: Cutoff) -> Result<Hamming> {
        let kernels = Kernels::load(device)?;
        Ok(Hamming {
            device: device.clone(),
            kernels,
            cutoff,
            most_bytes: u64::MAX,
        })
    }

    /// Keeps [`Hamming::run`] to about this much of a device that others need too.
    pub fn with_memory_limit(self, most_bytes: u64) -> Hamming {
        Hamming { most_bytes, ..self }
    }

    /// Compares each of `rows` with each of `columns`, or with each of `rows` again.
    ///
    /// Symbols are compared as they are, and must be ASCII. What does not fit the device is done
    /// in pieces. A matrix that does not fit the host's memory is refused with its size.
    pub fn run(&self, rows: &Sequences, columns: Option<&Sequences>) -> Result<Matrix> {
        self.run_with_progress(rows, columns, |_| ())
    }

    /// As [`Hamming::run`], and tells `progress` now and then what share is done, from 0 to 1.
    pub fn run_with_progress(
        &self,
        rows: &Sequences,
        columns: Option<&Sequences>,
        mut progress: impl FnMut(f64),
    ) -> Result<Matrix> {
        let usable = match self.device.backend() {
            Backend::Host => available_memory() / 2,
            _ => self.device.memory_bytes() / 8 * 7,
        };
        let mut room = usable.min(self.most_bytes);
        rows.check("row")?;
        if let Some(columns) = columns {
            columns.check("column")?;
        }
        loop {
            match pieces::run(self, rows, columns, room, &mut progress) {
                Ok(matrix) => {
                    progress(1.0);
                    return Ok(matrix);
                }
                Err(Failure::Matrix(error)) => return Err(error),
                Err(Failure::Search(error)) => {
                    if error.kind() != ErrorKind::OutOfMemory || room <= LEAST_ROOM {
                        return Err(error);
                    }
                    // Only a failed allocation shows how much of a device others have taken.
                    room /= 2;
                }
            }
        }
    }

    /// As [`Hamming::run`], from and to the device's memory, in which all must fit at once.
    pub fn run_on_device(
        &self,
        rows: DeviceSequences,
        columns: Option<DeviceSequences>,
    ) -> Result<DeviceMatrix> {
        let shape = [rows.len(), columns.unwrap_or(rows).len()];
        let mut search = Search::count(self, rows, columns, &mut |_| ())?;
        let stream = self.device.stream()?;
        let mut total = [0];
        stream.read(search.indptr.slice(shape[0]..)?, &mut total)?;
        let [total] = total;
        if self.device.backend() == Backend::Host {
            Matrix::check_size(total)?;
        }
        // SAFETY: the fill writes every entry.
        let mut indices = unsafe { stream.uninit(total as usize)? };
        // SAFETY: as above.
        let mut data = unsafe { stream.uninit(total as usize)? };
        let entries = Entries {
            indices: &mut indices,
            data: &mut data,
        };
        // SAFETY: there is room for all the rows, and this is their only fill.
        unsafe { search.fill(0..shape[0], entries, &mut |_| ())? };
        Ok(DeviceMatrix {
            shape,
            indptr: search.indptr,
            indices,
            data,
        })
    }
}

impl Matrix {
    const ENTRY_BYTES: u64 = 6;

    fn check_size(entries: u64) -> Result<()> {
        let what = format!("a matrix of {entries} entries");
        host_memory::check(what, entries.saturating_mul(Matrix::ENTRY_BYTES))
            .map_err(|error| error.followed_by(": lower the cutoff, or drop duplicates"))
    }
}
