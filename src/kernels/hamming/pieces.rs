//! Cuts a search into tiles of rows and columns that fit the device, and joins their entries.

use std::borrow::Cow;
use std::ops::Range;

use super::search::{Entries, Search};
use super::{Cutoff, DeviceSequences, Hamming, Matrix, Sequences};
use crate::kernels::host_memory;
use crate::kernels::mapped::Mapped;
use crate::{Device, Error, Result};

pub(super) enum Failure {
    /// A lack of memory here may pass with smaller tiles.
    Search(Error),
    /// The whole matrix does not fit the host's memory, whatever the tiles.
    Matrix(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Search(error)
    }
}

struct Tile {
    rows: Range<usize>,
    columns: Range<usize>,
}

struct TiledSearch<'a> {
    hamming: &'a Hamming,
    rows: &'a Sequences,
    /// `None` if they are the rows.
    columns: Option<&'a Sequences>,
    /// Bytes of the device: a quarter each for rows and columns, and half for entries.
    room: u64,
    progress: Progress<'a>,
}

/// Progress through equal sweeps over tiles.
struct Progress<'a> {
    tell: &'a mut dyn FnMut(f64),
    done: f64,
    sweeps: f64,
}

/// Searches with about `room` bytes of the device.
pub(super) fn run(
    hamming: &Hamming,
    rows: &Sequences,
    columns: Option<&Sequences>,
    room: u64,
    tell: &mut dyn FnMut(f64),
) -> std::result::Result<Matrix, Failure> {
    let tiles = tiles(hamming.cutoff, rows, columns, room / 4);
    // A tile is counted and then filled. One of several is counted once more beforehand.
    let sweeps = if tiles.len() == 1 { 2 } else { 3 * tiles.len() };
    let mut tiled = TiledSearch {
        hamming,
        rows,
        columns,
        room,
        progress: Progress {
            tell,
            done: 0.0,
            sweeps: sweeps as f64,
        },
    };
    match &tiles[..] {
        [only] => tiled.run_whole(only),
        _ => tiled.run_tiles(&tiles),
    }
}

/// `room` is for a tile's rows, and as much again for its columns.
fn tiles(cutoff: Cutoff, rows: &Sequences, columns: Option<&Sequences>, room: u64) -> Vec<Tile> {
    let row_parts = split_list(cutoff, rows, room);
    let column_parts = match columns {
        Some(columns) => split_list(cutoff, columns, room),
        None => row_parts.clone(),
    };
    let mut tiles = Vec::new();
    for rows in &row_parts {
        for columns in &column_parts {
            tiles.push(Tile {
                rows: rows.clone(),
                columns: columns.clone(),
            });
        }
    }
    tiles
}

impl TiledSearch<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.rows.len(), self.columns.unwrap_or(self.rows).len()]
    }

    fn run_whole(&mut self, tile: &Tile) -> std::result::Result<Matrix, Failure> {
        self.with_counted(tile, |tiled, search, indptr| {
            let mut matrix = allocate(tiled.shape(), indptr).map_err(Failure::Matrix)?;
            tiled.fill(search, &mut matrix)?;
            Ok(matrix)
        })
    }

    /// Every tile is counted twice, so that the matrix is allocated once and at its true size.
    fn run_tiles(&mut self, tiles: &[Tile]) -> std::result::Result<Matrix, Failure> {
        let indptr = self.count_tiles(tiles)?;
        let mut next_free = indptr.clone();
        let mut matrix = allocate(self.shape(), indptr).map_err(Failure::Matrix)?;
        for tile in tiles {
            let part = self.with_counted(tile, |tiled, search, indptr| {
                let mut part = allocate([tile.rows.len(), tile.columns.len()], indptr)?;
                tiled.fill(search, &mut part)?;
                Ok(part)
            })?;
            append(&part, tile, &mut matrix, &mut next_free);
        }
        Ok(matrix)
    }

    /// The whole matrix's `indptr`.
    fn count_tiles(&mut self, tiles: &[Tile]) -> std::result::Result<Vec<u64>, Failure> {
        let mut indptr = vec![0; self.rows.len() + 1];
        for tile in tiles {
            let of_tile = self.with_counted(tile, |_, _, indptr| Ok(indptr))?;
            for (row, ends) in tile.rows.clone().zip(of_tile.windows(2)) {
                indptr[row + 1] += ends[1] - ends[0];
            }
        }
        for row in 0..self.rows.len() {
            indptr[row + 1] += indptr[row];
        }
        Ok(indptr)
    }

    /// Counts a tile, and lends `then` the search with its `indptr`.
    fn with_counted<R>(
        &mut self,
        tile: &Tile,
        then: impl FnOnce(&mut Self, &mut Search, Vec<u64>) -> std::result::Result<R, Failure>,
    ) -> std::result::Result<R, Failure> {
        let hamming = self.hamming;
        let rows = part(self.rows, &tile.rows);
        let columns = match self.columns {
            Some(columns) => Some(part(columns, &tile.columns)),
            None if tile.rows == tile.columns => None,
            None => Some(part(self.rows, &tile.columns)),
        };
        let mapped_rows = MappedList::new(&hamming.device, &rows)?;
        let mapped_columns = match &columns {
            Some(columns) => Some(MappedList::new(&hamming.device, columns)?),
            None => None,
        };
        let mut search = Search::count(
            hamming,
            mapped_rows.on_device(),
            mapped_columns.as_ref().map(MappedList::on_device),
            &mut self.progress.next(1.0),
        )?;
        let indptr = search.indptr.to_vec()?;
        then(self, &mut search, indptr)
    }

    /// Fills a tile's own matrix, so many rows at a time as the device has room for.
    fn fill(&mut self, search: &mut Search, matrix: &mut Matrix) -> Result<()> {
        let device = &self.hamming.device;
        let [all_rows, _] = matrix.shape;
        let indptr = &matrix.indptr;
        let bytes_before = |row: usize| indptr[row] * Matrix::ENTRY_BYTES;
        for rows in split(all_rows, self.room / 2, bytes_before) {
            let range = indptr[rows.start] as usize..indptr[rows.end] as usize;
            let mut indices = Mapped::writing(device, &mut matrix.indices[range.clone()])?;
            let mut data = Mapped::writing(device, &mut matrix.data[range])?;
            let entries = Entries {
                indices: &mut indices.buffer,
                data: &mut data.buffer,
            };
            let mut progress = self.progress.next(rows.len() as f64 / all_rows as f64);
            // SAFETY: there is room for these rows, which no other turn has.
            unsafe { search.fill(rows, entries, &mut progress)? };
            indices.finish()?;
            data.finish()?;
        }
        Ok(())
    }
}

/// Adds a tile's entries to the whole matrix. `next_free` has each row's first free place.
fn append(part: &Matrix, tile: &Tile, matrix: &mut Matrix, next_free: &mut [u64]) {
    for (row, ends) in tile.rows.clone().zip(part.indptr.windows(2)) {
        let next = &mut next_free[row];
        for entry in ends[0] as usize..ends[1] as usize {
            matrix.indices[*next as usize] = part.indices[entry] + tile.columns.start as u32;
            matrix.data[*next as usize] = part.data[entry];
            *next += 1;
        }
    }
}

impl Progress<'_> {
    /// What to tell of the next part of a sweep.
    fn next(&mut self, size: f64) -> impl FnMut(f64) {
        let before = self.done;
        self.done += size;
        move |share| {
            let overall = (before + share * size) / self.sweeps;
            (self.tell)(overall.min(1.0));
        }
    }
}

struct MappedList<'a> {
    bytes: Mapped<'a, u8>,
    offsets: Mapped<'a, u64>,
}

impl<'a> MappedList<'a> {
    fn new(device: &Device, list: &'a Sequences) -> Result<MappedList<'a>> {
        Ok(MappedList {
            bytes: Mapped::reading(device, list.bytes())?,
            offsets: Mapped::reading(device, list.offsets())?,
        })
    }

    fn on_device(&self) -> DeviceSequences<'_> {
        DeviceSequences::new(&self.bytes.buffer, &self.offsets.buffer)
    }
}

fn part<'a>(list: &'a Sequences, range: &Range<usize>) -> Cow<'a, Sequences> {
    if range.len() == list.len() {
        return Cow::Borrowed(list);
    }
    Cow::Owned(list.part(range.clone()))
}

fn allocate(shape: [usize; 2], indptr: Vec<u64>) -> Result<Matrix> {
    let entries = indptr[shape[0]];
    Matrix::check_size(entries)?;
    Ok(Matrix {
        shape,
        indptr,
        indices: host_memory::zeros(entries as usize)?,
        data: host_memory::zeros(entries as usize)?,
    })
}

/// Cuts a list into parts for which a search needs at most `room` bytes of the device.
fn split_list(cutoff: Cutoff, list: &Sequences, room: u64) -> Vec<Range<usize>> {
    let offsets = list.offsets();
    let lengths = offsets.windows(2).map(|ends| ends[1] - ends[0]);
    let each = Search::bytes_per_sequence(cutoff, lengths.max().unwrap_or(0));
    split(list.len(), room, |end| offsets[end] + each * end as u64)
}

/// Cuts `0..len` into parts of at most `room` bytes, or of one element.
fn split(len: usize, room: u64, bytes_before: impl Fn(usize) -> u64) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    if bytes_before(len) > room {
        for end in 1..len {
            if bytes_before(end + 1) - bytes_before(start) > room {
                parts.push(start..end);
                start = end;
            }
        }
    }
    if start < len {
        parts.push(start..len);
    }
    parts
}
