//! The points on the device, and the launches of `hip/scale_fit.hip` that sum over them.

use std::slice::Chunks;

use bytemuck::{Pod, Zeroable};

use super::{Crystal, Reflection, Symmetry};
use crate::error::fail;
use crate::kernels::LIBRARY;
use crate::{Backend, Buffer, Device, Grid, Kernel, Pinned, Result, Slice, Stream};

/// The most fits in a launch. The default coarse grid has 88.
pub(super) const BATCH: usize = 88;
const BLOCK: usize = 64;
const TILE: usize = 8;
const MOST_BLOCKS: usize = 32;
/// The fewest points for a thread, so that writing its sums costs less than making them.
const LEAST_RUN: usize = 32;
const MOST_POINTS: usize = 1 << 30;
const LINE_SUMS: usize = 8;

/// `Tile`, `Geometry` and `Selection` of the kernels.
type Tile = [[f32; TILE]; 12];
type Geometry = [[f64; 6]; 7];
type Selection = [u32; 258];

/// The parameters: `k_overall`, `k_sol`, `b_sol`, and the weights of the constraints' rows.
pub(super) type Model = [f64; 9];
pub(super) const FIRST_TERM: usize = 3;

/// One fit's part in a launch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trial {
    model: [f32; 9],
    frozen: [f32; 9],
    c: f32,
}

impl Trial {
    pub fn new(model: &Model) -> Trial {
        Trial {
            model: model.map(|value| value as f32),
            ..Trial::zeroed()
        }
    }

    /// With Cauchy weights of width `c`, from the residuals under `frozen`.
    pub fn weighted(self, frozen: &Model, c: f64) -> Trial {
        Trial {
            frozen: Trial::new(frozen).model,
            c: c as f32,
            ..self
        }
    }
}

/// What a launch sums.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sums {
    Line,
    Fixed,
    /// For one fit at a time.
    Free,
}

/// The sizes that follow from the number of points and the symmetry.
#[derive(Clone, Copy, Debug)]
struct Layout {
    len: usize,
    blocks: usize,
    /// The constraints' rows, padded to a number that has a kernel.
    terms: usize,
}

impl Layout {
    fn new(len: usize, symmetry: Symmetry) -> Layout {
        let blocks = len.div_ceil(BLOCK * LEAST_RUN).clamp(1, MOST_BLOCKS);
        Layout {
            len,
            blocks,
            terms: symmetry.constraints().len().next_multiple_of(2),
        }
    }

    fn count(&self, sums: Sums) -> usize {
        let triangle = |side| 2 + side * (side + 1) / 2;
        match sums {
            Sums::Line => LINE_SUMS,
            Sums::Fixed => triangle(2 + self.terms),
            Sums::Free => triangle(10),
        }
    }

    /// The lengths of the sums of the threads, of the blocks and of all.
    fn tables(&self) -> [usize; 3] {
        [self.blocks * BLOCK, self.blocks, 1].map(|rows| rows * BATCH * self.count(Sums::Fixed))
    }
}

#[derive(Debug)]
pub(super) struct Points {
    stream: Stream,
    layout: Layout,
    kernels: [Kernel; 6],
    points: Buffer<Tile>,
    trials: (Pinned<Trial>, Buffer<Trial>),
    tables: [Buffer<f64>; 3],
    results: Pinned<f64>,
    selections: Buffer<Selection>,
}

impl Points {
    pub fn device_bytes(len: usize, symmetry: Symmetry) -> u64 {
        let tables: usize = Layout::new(len, symmetry).tables().iter().sum();
        let fits = BATCH * (size_of::<Trial>() + size_of::<Selection>());
        let fixed = 8 * tables + fits + size_of::<Geometry>() + 4;
        (len.div_ceil(TILE) as u64)
            .saturating_mul(size_of::<Tile>() as u64)
            .saturating_add(fixed as u64)
    }

    pub fn new(device: &Device, crystal: &Crystal, from: Slice<Reflection>) -> Result<Points> {
        let (len, module) = (from.len(), device.load(&LIBRARY, "scale_fit")?);
        if len > MOST_POINTS {
            fail!(
                Invalid,
                "there are {len} reflections, over the limit of {MOST_POINTS}"
            );
        }
        let mut geometry: Geometry = [[0.0; 6]; 7];
        geometry[0] = crystal.metric.map(|value| value / 4.0);
        for (row, constraint) in geometry[1..].iter_mut().zip(crystal.symmetry.constraints()) {
            *row = constraint.map(|value| -value / 4.0);
        }
        let (geometry, mut infinite) = (device.upload(&[geometry])?, device.upload(&[u32::MAX])?);
        let mut points = device.zeros(len.div_ceil(TILE))?;
        let arguments = (from, len as u32, &geometry, &mut points, &mut infinite);
        // SAFETY: a thread reads one reflection and writes one point.
        unsafe {
            module
                .kernel("scale_prepare")?
                .launch(Grid::elements(len), arguments)?
        };
        let infinite = infinite.to_vec()?[0];
        if infinite != u32::MAX {
            let mut found = [Reflection::zeroed()];
            device
                .stream()?
                .read(from.slice(infinite as usize..)?.slice(..1)?, &mut found)?;
            let [h, k, l] = found[0].hkl;
            fail!(
                Invalid,
                "reflection {h} {k} {l} has an infinite value: mark a missing one as NaN"
            );
        }

        let layout = Layout::new(len, crystal.symmetry);
        let fixed = format!("fixed_{}", layout.terms);
        let [line, fixed, free, add, count, choose] =
            ["line", &fixed, "free", "add", "count", "choose"]
                .map(|name| module.kernel(&format!("scale_{name}")));
        let [threads, blocks, all] = layout.tables();
        Ok(Points {
            stream: device.stream()?,
            layout,
            kernels: [line?, fixed?, free?, add?, count?, choose?],
            points,
            trials: (device.pinned(BATCH)?, device.zeros(BATCH)?),
            tables: [
                device.zeros(threads)?,
                device.zeros(blocks)?,
                device.zeros(all)?,
            ],
            results: device.pinned(all)?,
            selections: device.zeros(BATCH)?,
        })
    }

    /// Each trial's sums, in the order that the kernel gives.
    pub fn sum(&mut self, sums: Sums, trials: &[Trial]) -> Result<Chunks<'_, f64>> {
        let (grid, n, run) = self.send(trials)?;
        let (count, blocks) = (self.layout.count(sums), self.layout.blocks as u32);
        let ([threads, of_blocks, all], columns) = (&mut self.tables, count * trials.len());
        assert!(columns <= all.len());
        let add = |table: &Buffer<f64>, rows: u32, run: u32, sums: &mut Buffer<f64>| {
            let grid = Grid::new([columns.div_ceil(BLOCK) as u32, rows], [BLOCK as u32]);
            // SAFETY: the tables have that many rows of these columns.
            unsafe { self.kernels[3].launch(grid, (table, columns as u32, run, sums)) }
        };
        let arguments = (&self.points, n, run, &self.trials.1, &mut *threads);
        // SAFETY: each thread of each fit writes its own columns of its own row.
        unsafe { self.kernels[sums as usize].launch(grid, arguments)? };
        add(threads, blocks, BLOCK as u32, of_blocks)?;
        add(of_blocks, 1, blocks, all)?;
        Ok(self.receive(columns)?.chunks(count))
    }

    /// For each trial, the absolute residual that has `rank` others before it.
    pub fn select(&mut self, trials: &[Trial], rank: usize) -> Result<&[f64]> {
        let ((grid, n, run), fits) = (self.send(trials)?, trials.len() as u32);
        let ([.., count, choose], selections) = (&self.kernels, &mut self.selections);
        self.stream.fill(&mut *selections, Selection::zeroed())?;
        for shift in [24u32, 16, 8, 0] {
            // SAFETY: there is a selection and a value for each fit, and counting is atomic.
            unsafe {
                count.launch(
                    grid,
                    (
                        &self.points,
                        n,
                        run,
                        &self.trials.1,
                        shift,
                        &mut *selections,
                    ),
                )?;
                let arguments = (&mut *selections, fits, rank as u32, &mut self.tables[2]);
                choose.launch(Grid::elements(fits), arguments)?;
            }
        }
        self.receive(trials.len())
    }

    /// Gives the grid for them, the number of points, and how many of those a thread takes.
    fn send(&mut self, trials: &[Trial]) -> Result<(Grid, u32, u32)> {
        let ((host, device), Layout { len, blocks, .. }) = (&mut self.trials, self.layout);
        host.write()?[..trials.len()].copy_from_slice(trials);
        self.stream.copy(
            host.slice(..trials.len())?,
            device.slice_mut(..trials.len())?,
        )?;
        let grid = Grid::new([blocks as u32, trials.len() as u32], [BLOCK as u32]);
        let [n, run] = [len, len.div_ceil(blocks * BLOCK)].map(|it| it.next_multiple_of(TILE));
        Ok((grid, n as u32, run as u32))
    }

    fn receive(&mut self, len: usize) -> Result<&[f64]> {
        self.stream
            .copy(self.tables[2].slice(..len)?, self.results.slice_mut(..len)?)?;
        // A GPU answers sooner than a thread wakes. The host needs the core for the kernel.
        if self.points.device().backend() != Backend::Host {
            let copied = self.stream.record()?;
            while !copied.is_done()? {
                std::thread::yield_now();
            }
        }
        Ok(&self.results.read()?[..len])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_query_counts_every_buffer() -> Result<()> {
        let device = Device::open(Backend::Host, 0)?;
        for (len, symmetry) in [(1, Symmetry::Cubic), (70_001, Symmetry::Triclinic)] {
            let crystal = Crystal::new([9.0, 9.0, 9.0, 90.0, 90.0, 90.0], symmetry)?;
            let Points {
                points,
                trials,
                tables,
                selections,
                ..
            } = Points::new(&device, &crystal, (&device.zeros(len)?).into())?;
            let tables: usize = tables.iter().map(|table| Slice::from(table).bytes()).sum();
            let fits = Slice::from(&trials.1).bytes() + Slice::from(&selections).bytes();
            let held = (Slice::from(&points).bytes() + tables + fits) as u64;
            assert!((held..held + 1024).contains(&Points::device_bytes(len, symmetry)));
        }
        Ok(())
    }
}
