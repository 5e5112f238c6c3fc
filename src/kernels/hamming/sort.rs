//! Sorting and running sums on the device. No thread waits for another, which suits the host.

use super::kernels::Kernels;
use crate::{Buffer, Device, Grid, Result, SliceMut};

/// `Item` of `hip/hamming.hip`: a key, and the index of a sequence.
pub(super) type Item = [u32; 2];

/// What one thread takes of a sort, and of a sum.
const SORT_RUN: usize = 256;
const SUM_RUN: usize = 32;
const DIGIT_BITS: u32 = 8;

/// The working memory for lists of up to a given length.
pub(super) struct Sorter<'a> {
    device: &'a Device,
    kernels: &'a Kernels,
    spare: Buffer<Item>,
    places: Buffer<u64>,
    /// The totals of runs, of runs of those, and so on.
    totals: Vec<Buffer<u64>>,
}

impl<'a> Sorter<'a> {
    pub fn new(device: &'a Device, kernels: &'a Kernels, most: usize) -> Result<Sorter<'a>> {
        let places = (most + 1).div_ceil(SORT_RUN) << DIGIT_BITS;
        let mut totals = Vec::new();
        let mut len = places;
        while len > 1 {
            len = len.div_ceil(SUM_RUN);
            totals.push(device.zeros(len)?);
        }
        Ok(Sorter {
            device,
            kernels,
            spare: device.zeros(most)?,
            places: device.zeros(places)?,
            totals,
        })
    }

    /// Sorts by the low `bits` of the keys. Equal keys keep their order.
    pub fn sort(&mut self, items: &mut Buffer<Item>, bits: u32) -> Result<()> {
        let kernel = &self.kernels.sort;
        let stream = self.device.stream()?;
        let len = items.len();
        let passes = bits.div_ceil(DIGIT_BITS);
        let width = bits.div_ceil(passes);
        let digits = 1u32 << width;
        let threads = len.div_ceil(SORT_RUN);
        let mut places = self.places.slice_mut(..threads << width)?;
        let mut nothing = self.device.zeros::<Item>(0)?;
        for shift in (0..bits).step_by(width as usize) {
            // The kernel counts the digits if `sorted` is empty, and else moves the items.
            let launch = |places: SliceMut<u64>, sorted: &mut Buffer<Item>| {
                let run = SORT_RUN as u32;
                let arguments = (&*items, len as u32, run, shift, digits, places, sorted);
                // SAFETY: a thread has its own counters, whose sums give each item its own place.
                unsafe { kernel.launch(Grid::elements(threads), arguments) }
            };
            stream.fill(places.slice_mut(..)?, 0)?;
            launch(places.slice_mut(..)?, &mut nothing)?;
            sum(self.kernels, places.slice_mut(..)?, &mut self.totals)?;
            launch(places.slice_mut(..)?, &mut self.spare)?;
            stream.copy(self.spare.slice(..len)?, &mut *items)?;
        }
        Ok(())
    }

    /// Replaces each value with the sum of those before it.
    pub fn sum(&mut self, values: &mut Buffer<u64>) -> Result<()> {
        sum(self.kernels, values.into(), &mut self.totals)
    }
}

fn sum(kernels: &Kernels, mut values: SliceMut<u64>, totals: &mut [Buffer<u64>]) -> Result<()> {
    let (ours, higher) = totals
        .split_first_mut()
        .expect("the last level has room for one run");
    let n = values.len() as u32;
    let run = SUM_RUN as u32;
    let runs = values.len().div_ceil(SUM_RUN);
    let grid = Grid::elements(runs);
    if runs > 1 {
        let arguments = (values.slice_mut(..)?, n, run, ours.slice_mut(..runs)?);
        // SAFETY: a thread reads its run of the values, and writes its own total.
        unsafe { kernels.totals.launch(grid, arguments)? };
        sum(kernels, ours.slice_mut(..runs)?, higher)?;
    }
    let arguments = (values, n, run, ours.slice(..runs)?);
    // SAFETY: a thread changes its run of the values, and reads its own total.
    unsafe { kernels.starts.launch(grid, arguments) }
}
