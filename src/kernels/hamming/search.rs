//! One search that fits the device: the launches of `hip/hamming.hip`.

use std::ops::Range;

use super::sequences::{MOST, check_count, not_ascii};
use super::sort::{Item, Sorter};
use super::{Cutoff, DeviceSequences, Hamming};
use crate::error::fail;
use crate::{Backend, Buffer, Grid, Result};

/// `Packed` and `Rule` of the kernels.
type Packed = [u64; 4];
type Rule = [u32; 4];

/// Where a fill writes each entry's column and value.
pub(super) struct Entries<'a> {
    pub indices: &'a mut Buffer<u32>,
    pub data: &'a mut Buffer<u16>,
}

/// A search that has counted its entries, and can fill them in.
pub(super) struct Search<'a> {
    hamming: &'a Hamming,
    rows: DeviceSequences<'a>,
    columns: DeviceSequences<'a>,
    packed_rows: Buffer<Packed>,
    groups: Vec<Group>,
    placed: Buffer<u32>,
    pub indptr: Buffer<u64>,
}

/// The sequences, sorted by their symbols in one group of positions.
struct Group {
    rule: Rule,
    /// `None` if the rows are the columns.
    row_items: Option<Buffer<Item>>,
    column_items: Buffer<Item>,
    columns: Buffer<Packed>,
    buckets: Buffer<[u32; 2]>,
    found: Buffer<u32>,
}

/// A list as the kernels read it.
struct PackedList {
    packed: Buffer<Packed>,
    /// The most groups of positions that one of its sequences needs.
    groups: u32,
    longest: u32,
}

impl<'a> Search<'a> {
    /// At most what a search holds on the device for a row or a column, besides its symbols.
    pub fn bytes_per_sequence(cutoff: Cutoff, longest: u64) -> u64 {
        let mismatches = match cutoff {
            Cutoff::Mismatches(most) => most.into(),
            Cutoff::Percent(most) => longest * u64::from(most.min(100) + 1) / 100,
        };
        72 + 60 * (mismatches + 1).min(longest / 2).clamp(1, 32)
    }

    pub fn count(
        hamming: &'a Hamming,
        rows: DeviceSequences<'a>,
        columns: Option<DeviceSequences<'a>>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Search<'a>> {
        let device = &hamming.device;
        let row_list = pack(hamming, rows, "row")?;
        let other_list = match columns {
            Some(columns) => Some(pack(hamming, columns, "column")?),
            None => None,
        };
        let columns = columns.unwrap_or(rows);
        let column_list = other_list.as_ref().unwrap_or(&row_list);
        let longest = row_list.longest.min(column_list.longest);
        if matches!(hamming.cutoff, Cutoff::Mismatches(most) if most.min(longest) >= 0xffff) {
            fail!(
                Invalid,
                "distances from 65535 on do not fit the matrix: lower the cutoff"
            );
        }

        let mut sorter = Sorter::new(device, &hamming.kernels, rows.len().max(columns.len()))?;
        let mut groups = Vec::new();
        for number in 0..row_list.groups.min(column_list.groups) {
            groups.push(Group::new(
                hamming,
                &mut sorter,
                number,
                &row_list,
                other_list.as_ref(),
            )?);
        }

        let mut search = Search {
            hamming,
            rows,
            columns,
            packed_rows: row_list.packed,
            groups,
            placed: device.zeros(rows.len())?,
            indptr: device.zeros(rows.len() + 1)?,
        };
        let no_entries = Entries {
            indices: &mut device.zeros(0)?,
            data: &mut device.zeros(0)?,
        };
        // SAFETY: without entries, it only counts.
        unsafe { search.sweep(0..rows.len(), no_entries, progress)? };
        sorter.sum(&mut search.indptr)?;
        Ok(search)
    }

    /// Writes the entries of some rows. They must have room, and no row may be filled twice.
    pub unsafe fn fill(
        &mut self,
        rows: Range<usize>,
        entries: Entries,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        if entries.indices.is_empty() {
            return Ok(());
        }
        // SAFETY: the contract is the same.
        unsafe { self.sweep(rows, entries, progress) }
    }

    /// Counts if `entries` is empty, and else fills, with the contract of [`Search::fill`].
    unsafe fn sweep(
        &mut self,
        wanted: Range<usize>,
        entries: Entries,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let Hamming {
            device, kernels, ..
        } = self.hamming;
        let rows = self.rows.len();
        // A GPU needs many rows to be busy, and the CPU few to show progress.
        let step = if device.backend() == Backend::Host {
            1 << 14
        } else {
            1 << 20
        };
        let total = (self.groups.len() * rows) as f64;
        for (number, group) in self.groups.iter_mut().enumerate() {
            for start in (0..rows).step_by(step) {
                let part = start..rows.min(start + step);
                let row_items = group.row_items.as_ref().unwrap_or(&group.column_items);
                #[rustfmt::skip]
                let arguments = (
                    self.rows.bytes, self.rows.offsets,
                    &self.packed_rows, row_items.slice(part.clone())?,
                    self.columns.bytes, self.columns.offsets,
                    &group.columns, &group.column_items, &group.buckets, group.rule,
                    part.len() as u32, group.found.slice_mut(part.clone())?, &mut self.indptr,
                    wanted.start as u32, wanted.end as u32, &mut self.placed,
                    &mut *entries.indices, &mut *entries.data,
                );
                let grid = Grid::elements(part.len());
                // SAFETY: the offsets were checked, each thread has a row of its own, and a fill
                // finds exactly the entries that the count did.
                unsafe { kernels.search.launch(grid, arguments)? };
                device.stream()?.synchronize()?;
                progress((number * rows + part.end) as f64 / total);
            }
        }
        Ok(())
    }
}

impl Group {
    /// `other` holds the columns, unless they are the rows.
    fn new(
        hamming: &Hamming,
        sorter: &mut Sorter,
        number: u32,
        rows: &PackedList,
        other: Option<&PackedList>,
    ) -> Result<Group> {
        let Hamming {
            device, kernels, ..
        } = hamming;
        let packed_columns = &other.unwrap_or(rows).packed;
        let keys = packed_columns.len().next_power_of_two().clamp(16, 1 << 30);
        let rule = rule(hamming.cutoff, keys as u32, number);
        let mut sorted_items = |packed: &Buffer<Packed>| -> Result<Buffer<Item>> {
            let n = packed.len() as u32;
            let mut items = device.zeros(packed.len())?;
            let arguments = (packed, n, rule, &mut items);
            // SAFETY: a thread reads and writes its own element.
            unsafe { kernels.keys.launch(Grid::elements(n), arguments)? };
            sorter.sort(&mut items, keys.ilog2() + 1)?;
            Ok(items)
        };
        let row_items = match other {
            Some(_) => Some(sorted_items(&rows.packed)?),
            None => None,
        };
        let column_items = sorted_items(packed_columns)?;

        let n = packed_columns.len() as u32;
        let mut columns = device.zeros(packed_columns.len())?;
        let mut buckets = device.zeros(keys)?;
        let arguments = (
            &column_items,
            n,
            rule,
            packed_columns,
            &mut columns,
            &mut buckets,
        );
        // SAFETY: the items are sorted, so one thread writes each end of a key's bucket.
        unsafe { kernels.buckets.launch(Grid::elements(n), arguments)? };
        Ok(Group {
            rule,
            row_items,
            column_items,
            columns,
            buckets,
            found: device.zeros(rows.packed.len())?,
        })
    }
}

fn rule(cutoff: Cutoff, keys: u32, group: u32) -> Rule {
    match cutoff {
        Cutoff::Mismatches(most) => [most, 0, keys, group],
        Cutoff::Percent(most) => [most, 1, keys, group],
    }
}

/// Checks and packs a list.
fn pack(hamming: &Hamming, list: DeviceSequences, side: &str) -> Result<PackedList> {
    check_count(list.len(), side)?;
    let n = list.len() as u32;
    let bytes = list.bytes.len();
    let mut packed = hamming.device.zeros(list.len())?;
    let mut survey = hamming.device.zeros::<[u32; 4]>(1)?;
    let rule = rule(hamming.cutoff, 0, 0);
    let arguments = (
        list.bytes,
        bytes as u64,
        list.offsets,
        n,
        rule,
        &mut packed,
        &mut survey,
    );
    // SAFETY: the kernel checks the offsets before it follows them.
    unsafe { hamming.kernels.pack.launch(Grid::elements(n), arguments)? };
    let [groups, longest, bad_offsets, bad_symbol] = survey.to_vec()?[0];
    // The kernel gives the complement of a faulty sequence's index, so that 0 stands for none.
    if bad_offsets != 0 {
        let index = !bad_offsets;
        fail!(
            Invalid,
            "the offsets of {side} {index} are no range of at most {MOST} of the {bytes} bytes"
        );
    }
    if bad_symbol != 0 {
        return Err(not_ascii(side, !bad_symbol as usize));
    }
    Ok(PackedList {
        packed,
        groups,
        longest,
    })
}
