//! Sorting and running sums on the device. No thread waits for another, which suits the host too.

use super::Hamming;
use crate::{Buffer, Grid, Result, SliceMut};

/// `Item` of `hip/hamming.hip`: a key, and the index of a sequence.
pub(super) type Item = [u32; 2];

/// What one thread takes of a sort, and of a sum.
const SORT_RUN: usize = 256;
const SUM_RUN: usize = 32;
const DIGIT_BITS: u32 = 8;

/// The working memory for lists of up to a given length.
pub(super) struct Sorter<'a> {
    hamming: &'a Hamming,
    spare: Buffer<Item>,
    places: Buffer<u64>,
    /// The totals of runs, of runs of those, and so on.
    totals: Vec<Buffer<u64>>,
}

impl<'a> Sorter<'a> {
    pub fn new(hamming: &'a Hamming, most: usize) -> Result<Sorter<'a>> {
        let (device, places) = (&hamming.device, (most + 1).div_ceil(SORT_RUN) << DIGIT_BITS);
        let runs = |&len: &usize| (len > 1).then(|| len.div_ceil(SUM_RUN));
        let totals = std::iter::successors(runs(&places), runs).map(|len| device.zeros(len));
        let totals = totals.collect::<Result<_>>()?;
        let (spare, places) = (device.zeros(most)?, device.zeros(places)?);
        Ok(Sorter {
            hamming,
            spare,
            places,
            totals,
        })
    }

    /// Sorts by the low `bits` of the keys. Equal keys keep their order.
    pub fn sort(&mut self, items: &mut Buffer<Item>, bits: u32) -> Result<()> {
        let (kernel, stream) = (&self.hamming.kernels.sort, self.hamming.device.stream()?);
        let (len, width) = (items.len(), bits.div_ceil(bits.div_ceil(DIGIT_BITS)));
        let threads = len.div_ceil(SORT_RUN);
        let mut places = self.places.slice_mut(..threads << width)?;
        let mut nothing = self.hamming.device.zeros::<Item>(0)?;
        for shift in (0..bits).step_by(width as usize) {
            let half = |places: SliceMut<u64>, sorted: &mut Buffer<Item>| {
                let (n, run, digits) = (len as u32, SORT_RUN as u32, 1u32 << width);
                let arguments = (&*items, n, run, shift, digits, places, sorted);
                // SAFETY: a thread has its own counters. Summed, they give each item its own place.
                unsafe { kernel.launch(Grid::elements(threads), arguments) }
            };
            stream.fill(places.slice_mut(..)?, 0)?;
            half(places.slice_mut(..)?, &mut nothing)?;
            sum(self.hamming, places.slice_mut(..)?, &mut self.totals)?;
            half(places.slice_mut(..)?, &mut self.spare)?;
            stream.copy(self.spare.slice(..len)?, &mut *items)?;
        }
        Ok(())
    }

    /// Replaces each value with the sum of those before it.
    pub fn sum(&mut self, values: &mut Buffer<u64>) -> Result<()> {
        sum(self.hamming, values.into(), &mut self.totals)
    }
}

fn sum(hamming: &Hamming, mut values: SliceMut<u64>, totals: &mut [Buffer<u64>]) -> Result<()> {
    let (ours, higher) = totals
        .split_first_mut()
        .expect("the last level has room for one run");
    let (n, run, runs) = (
        values.len() as u32,
        SUM_RUN as u32,
        values.len().div_ceil(SUM_RUN),
    );
    let (kernels, grid) = (&hamming.kernels, Grid::elements(runs));
    if runs > 1 {
        let arguments = (values.slice_mut(..)?, n, run, ours.slice_mut(..runs)?);
        // SAFETY: a thread reads its run of the values, and writes its own total.
        unsafe { kernels.totals.launch(grid, arguments)? };
        sum(hamming, ours.slice_mut(..runs)?, higher)?;
    }
    // SAFETY: a thread changes its run of the values, and reads its own total.
    unsafe {
        kernels
            .starts
            .launch(grid, (values, n, run, ours.slice(..runs)?))
    }
}
