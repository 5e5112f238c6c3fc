//! Cuts a search into tiles of rows and columns that fit the device, and joins their entries.

use std::borrow::Cow;
use std::ops::Range;

use super::search::Search;
use super::{DeviceSequences, Hamming, Matrix, Sequences};
use crate::Result;
use crate::kernels::host_memory;
use crate::kernels::mapped::Window;

/// Some rows, and some columns.
type Tile = [Range<usize>; 2];

struct Job<'a> {
    hamming: &'a Hamming,
    rows: &'a Sequences,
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

/// The outer error may pass with less `room` on the device. The inner one is the host's.
pub(super) fn run(
    hamming: &Hamming,
    rows: &Sequences,
    columns: Option<&Sequences>,
    room: u64,
    tell: &mut dyn FnMut(f64),
) -> Result<Result<Matrix>> {
    let lists = [rows, columns.unwrap_or(rows)];
    let parts = |list: &Sequences| {
        let longest = list
            .offsets()
            .windows(2)
            .map(|it| it[1] - it[0])
            .max()
            .unwrap_or(0);
        let each = Search::bytes_per_sequence(hamming.cutoff, longest);
        split(list.len(), room / 4, |end| {
            list.offsets()[end] + each * end as u64
        })
    };
    let (row_parts, other_parts) = (parts(rows), columns.map(parts));
    let column_parts = other_parts.as_ref().unwrap_or(&row_parts);
    let mut tiles = Vec::new();
    for rows in &row_parts {
        tiles.extend(
            column_parts
                .iter()
                .map(|columns| [rows.clone(), columns.clone()]),
        );
    }
    let sweeps = if tiles.len() == 1 { 2 } else { 3 * tiles.len() } as f64;
    let progress = Progress {
        tell,
        done: 0.0,
        sweeps,
    };
    let (mut job, shape) = (
        Job {
            hamming,
            rows,
            columns,
            room,
            progress,
        },
        lists.map(Sequences::len),
    );

    if let [tile] = &tiles[..] {
        return job.search(tile, |job, search, indptr| match allocate(shape, indptr) {
            Ok(mut matrix) => job.fill(search, &mut matrix).map(|()| Ok(matrix)),
            Err(error) => Ok(Err(error)),
        });
    }

    // Every tile is counted twice, so that the matrix is allocated once and at its true size.
    let mut indptr = vec![0; rows.len() + 1];
    for tile in &tiles {
        let ends = job.search(tile, |_, _, ends| Ok(ends))?;
        tile[0]
            .clone()
            .zip(ends.windows(2))
            .for_each(|(row, it)| indptr[row + 1] += it[1] - it[0]);
    }
    (0..rows.len()).for_each(|row| indptr[row + 1] += indptr[row]);
    let mut next = indptr.clone();
    let mut matrix = match allocate(shape, indptr) {
        Ok(matrix) => matrix,
        refusal => return Ok(refusal),
    };
    for tile @ [rows, columns] in &tiles {
        let part = job.search(tile, |job, search, indptr| {
            let mut part = allocate([rows.len(), columns.len()], indptr)?;
            job.fill(search, &mut part).map(|()| part)
        })?;
        for (next, ends) in next[rows.clone()].iter_mut().zip(part.indptr.windows(2)) {
            for entry in ends[0] as usize..ends[1] as usize {
                matrix.indices[*next as usize] = part.indices[entry] + columns.start as u32;
                matrix.data[*next as usize] = part.data[entry];
                *next += 1;
            }
        }
    }
    Ok(Ok(matrix))
}

impl Job<'_> {
    /// Counts a tile, and gives `then` the search with its `indptr`.
    fn search<R>(
        &mut self,
        [rows, columns]: &Tile,
        then: impl FnOnce(&mut Self, &mut Search, Vec<u64>) -> Result<R>,
    ) -> Result<R> {
        let (hamming, is_square) = (self.hamming, self.columns.is_none() && rows == columns);
        let columns = (!is_square).then(|| part(self.columns.unwrap_or(self.rows), columns));
        let rows = part(self.rows, rows);
        let rows = Uploaded::new(hamming, &rows)?;
        let columns = columns
            .as_ref()
            .map(|list| Uploaded::new(hamming, list))
            .transpose()?;
        let (rows, columns) = (rows.list(), columns.as_ref().map(Uploaded::list));
        let mut search = Search::count(hamming, rows, columns, &mut self.progress.next(1.0))?;
        let indptr = search.indptr.to_vec()?;
        then(self, &mut search, indptr)
    }

    /// Fills a tile's own matrix, so many rows at a time as the device has room for.
    fn fill(&mut self, search: &mut Search, matrix: &mut Matrix) -> Result<()> {
        let (
            device,
            Matrix {
                shape,
                indptr,
                indices,
                data,
            },
        ) = (&self.hamming.device, matrix);
        for rows in split(shape[0], self.room / 2, |end| {
            indptr[end] * Matrix::ENTRY_BYTES
        }) {
            let entries = indptr[rows.start] as usize..indptr[rows.end] as usize;
            let mut indices = Window::writing(device, &mut indices[entries.clone()])?;
            let mut data = Window::writing(device, &mut data[entries])?;
            let mut progress = self.progress.next(rows.len() as f64 / shape[0] as f64);
            // SAFETY: there is room for these rows, which no other turn has.
            unsafe { search.fill(rows, (&mut indices.buffer, &mut data.buffer), &mut progress)? };
            indices.finish().and(data.finish())?;
        }
        Ok(())
    }
}

impl Progress<'_> {
    /// What to tell of the next part of a sweep.
    fn next(&mut self, size: f64) -> impl FnMut(f64) {
        let before = self.done;
        self.done += size;
        move |share| (self.tell)(((before + share * size) / self.sweeps).min(1.0))
    }
}

struct Uploaded<'a>(Window<'a, u8>, Window<'a, u64>);

impl<'a> Uploaded<'a> {
    fn new(Hamming { device, .. }: &Hamming, list: &'a Sequences) -> Result<Uploaded<'a>> {
        Ok(Uploaded(
            Window::reading(device, list.bytes())?,
            Window::reading(device, list.offsets())?,
        ))
    }

    fn list(&self) -> DeviceSequences<'_> {
        DeviceSequences::new(&self.0.buffer, &self.1.buffer)
    }
}

fn part<'a>(list: &'a Sequences, range: &Range<usize>) -> Cow<'a, Sequences> {
    match range.len() == list.len() {
        true => Cow::Borrowed(list),
        false => Cow::Owned(list.part(range.clone())),
    }
}

fn allocate(shape: [usize; 2], indptr: Vec<u64>) -> Result<Matrix> {
    let entries = indptr[shape[0]];
    Matrix::check_size(entries)?;
    let indices = host_memory::zeros(entries as usize)?;
    Ok(Matrix {
        shape,
        indptr,
        indices,
        data: host_memory::zeros(entries as usize)?,
    })
}

/// Cuts `0..len` into parts of at most `room` bytes, or of one element.
fn split(len: usize, room: u64, bytes_before: impl Fn(usize) -> u64) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let all_fits = bytes_before(len) <= room;
    for end in if all_fits { len.max(1) } else { 1 }..=len {
        if end == len || bytes_before(end + 1) - bytes_before(start) > room {
            parts.push(start..end);
            start = end;
        }
    }
    parts
}
