//! One search that fits the device: the launches of `hip/hamming.hip`.

use std::ops::Range;

use super::sequences::{MOST, check_count, not_ascii};
use super::sort::{Item, Sorter};
use super::{Cutoff, DeviceSequences, Hamming};
use crate::error::fail;
use crate::kernels::LIBRARY;
use crate::{Backend, Buffer, Device, Grid, Kernel, Result};

/// `Packed` and `Rule` of the kernels.
type Packed = [u64; 4];
type Rule = [u32; 4];

type Entries<'a> = (&'a mut Buffer<u32>, &'a mut Buffer<u16>);

#[derive(Clone, Debug)]
pub(super) struct Kernels {
    pack: Kernel,
    keys: Kernel,
    pub sort: Kernel,
    pub totals: Kernel,
    pub starts: Kernel,
    buckets: Kernel,
    search: Kernel,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Kernels> {
        let module = device.load(&LIBRARY, "hamming")?;
        let kernel = |name| module.kernel(&format!("hamming_{name}"));
        Ok(Kernels {
            pack: kernel("pack")?,
            keys: kernel("keys")?,
            sort: kernel("sort")?,
            totals: kernel("totals")?,
            starts: kernel("starts")?,
            buckets: kernel("buckets")?,
            search: kernel("search")?,
        })
    }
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

struct Surveyed {
    packed: Buffer<Packed>,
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
        let of_rows = survey(hamming, rows, "row")?;
        let other = columns
            .map(|columns| survey(hamming, columns, "column"))
            .transpose()?;
        let (columns, of_columns) = (columns.unwrap_or(rows), other.as_ref().unwrap_or(&of_rows));
        let longest = of_rows.longest.min(of_columns.longest);
        if matches!(hamming.cutoff, Cutoff::Mismatches(most) if most.min(longest) >= 0xffff) {
            fail!(
                Invalid,
                "distances from 65535 on do not fit the matrix: lower the cutoff"
            );
        }

        let keys = columns.len().next_power_of_two().clamp(16, 1 << 30);
        let mut sorter = Sorter::new(hamming, rows.len().max(columns.len()))?;
        let group = |group| {
            let rule = rule(hamming.cutoff, keys as u32, group);
            let mut sorted = |packed: &Buffer<Packed>| {
                let (n, mut items) = (packed.len() as u32, device.zeros(packed.len())?);
                let arguments = (packed, n, rule, &mut items);
                // SAFETY: a thread reads and writes its own element.
                unsafe { hamming.kernels.keys.launch(Grid::elements(n), arguments)? };
                sorter.sort(&mut items, keys.ilog2() + 1).map(|()| items)
            };
            let row_items = other
                .as_ref()
                .map(|_| sorted(&of_rows.packed))
                .transpose()?;
            let (column_items, n) = (sorted(&of_columns.packed)?, columns.len() as u32);
            let (mut columns, mut buckets) = (device.zeros(columns.len())?, device.zeros(keys)?);
            let arguments = (
                &column_items,
                n,
                rule,
                &of_columns.packed,
                &mut columns,
                &mut buckets,
            );
            // SAFETY: the items are sorted, so one thread writes each end of a key's bucket.
            unsafe {
                hamming
                    .kernels
                    .buckets
                    .launch(Grid::elements(n), arguments)?
            };
            let found = device.zeros(rows.len())?;
            Ok(Group {
                rule,
                row_items,
                column_items,
                columns,
                buckets,
                found,
            })
        };
        let groups = (0..of_rows.groups.min(of_columns.groups))
            .map(group)
            .collect::<Result<_>>()?;

        let (placed, indptr) = (device.zeros(rows.len())?, device.zeros(rows.len() + 1)?);
        let packed_rows = of_rows.packed;
        let mut search = Search {
            hamming,
            rows,
            columns,
            packed_rows,
            groups,
            placed,
            indptr,
        };
        let nothing = (&mut device.zeros(0)?, &mut device.zeros(0)?);
        // SAFETY: without entries, it only counts.
        unsafe { search.sweep(0..rows.len(), nothing, progress)? };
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
        if entries.0.is_empty() {
            return Ok(());
        }
        // SAFETY: the contract is the same.
        unsafe { self.sweep(rows, entries, progress) }
    }

    /// Counts if `indices` is empty, and else fills, with the contract of [`Search::fill`].
    unsafe fn sweep(
        &mut self,
        wanted: Range<usize>,
        (indices, data): Entries,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let (
            Hamming {
                device, kernels, ..
            },
            rows,
        ) = (self.hamming, self.rows.len());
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
                    &mut *indices, &mut *data,
                );
                // SAFETY: the offsets were checked, each thread has a row of its own, and a fill
                // finds exactly the entries that the count did.
                unsafe {
                    kernels
                        .search
                        .launch(Grid::elements(part.len()), arguments)?
                };
                device.stream()?.synchronize()?;
                progress((number * rows + part.end) as f64 / total);
            }
        }
        Ok(())
    }
}

fn rule(cutoff: Cutoff, keys: u32, group: u32) -> Rule {
    match cutoff {
        Cutoff::Mismatches(most) => [most, 0, keys, group],
        Cutoff::Percent(most) => [most, 1, keys, group],
    }
}

/// Checks and packs a list.
fn survey(hamming: &Hamming, list: DeviceSequences, side: &str) -> Result<Surveyed> {
    check_count(list.len(), side)?;
    let (device, n, bytes) = (&hamming.device, list.len() as u32, list.bytes.len());
    let (mut packed, mut survey) = (device.zeros(list.len())?, device.zeros::<[u32; 4]>(1)?);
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
    if bad_offsets != 0 {
        let index = !bad_offsets;
        fail!(
            Invalid,
            "the offsets of {side} {index} are no range of at most {MOST} of the {bytes} bytes"
        );
    }
    if bad_symbol != 0 {
        not_ascii(side, !bad_symbol as usize)?;
    }
    Ok(Surveyed {
        packed,
        groups,
        longest,
    })
}
