//! The points on the device, and the launches of `hip/scale_fit.hip` that sum over them.

use std::slice::Chunks;

use bytemuck::{Pod, Zeroable};

use super::Reflection;
use super::crystal::{Crystal, Symmetry};
use crate::error::fail;
use crate::kernels::LIBRARY;
use crate::{Backend, Buffer, Device, Grid, Kernel, Module, Pinned, Result, Slice, Stream};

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

    /// A row of blocks for each fit.
    fn grid(&self, fits: usize) -> Grid {
        Grid::new([self.blocks as u32, fits as u32], [BLOCK as u32])
    }

    /// The number of points in whole tiles.
    fn padded_len(&self) -> u32 {
        self.len.next_multiple_of(TILE) as u32
    }

    /// How many points one thread takes.
    fn run(&self) -> u32 {
        let run = self.len.div_ceil(self.blocks * BLOCK);
        run.next_multiple_of(TILE) as u32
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
    kernels: Kernels,
    points: Buffer<Tile>,
    staged_trials: Pinned<Trial>,
    trials: Buffer<Trial>,
    /// The sums of the threads, of the blocks and of all.
    tables: [Buffer<f64>; 3],
    results: Pinned<f64>,
    selections: Buffer<Selection>,
}

#[derive(Debug)]
struct Kernels {
    line: Kernel,
    fixed: Kernel,
    free: Kernel,
    add: Kernel,
    count: Kernel,
    choose: Kernel,
}

impl Kernels {
    fn load(module: &Module, terms: usize) -> Result<Kernels> {
        Ok(Kernels {
            line: module.kernel("scale_line")?,
            fixed: module.kernel(&format!("scale_fixed_{terms}"))?,
            free: module.kernel("scale_free")?,
            add: module.kernel("scale_add")?,
            count: module.kernel("scale_count")?,
            choose: module.kernel("scale_choose")?,
        })
    }

    fn summing(&self, sums: Sums) -> &Kernel {
        match sums {
            Sums::Line => &self.line,
            Sums::Fixed => &self.fixed,
            Sums::Free => &self.free,
        }
    }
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
        let module = device.load(&LIBRARY, "scale_fit")?;
        let len = from.len();
        if len > MOST_POINTS {
            fail!(
                Invalid,
                "there are {len} reflections, over the limit of {MOST_POINTS}"
            );
        }
        let points = prepare(device, &module, crystal, from)?;
        let layout = Layout::new(len, crystal.symmetry);
        let [threads, blocks, all] = layout.tables();
        Ok(Points {
            stream: device.stream()?,
            layout,
            kernels: Kernels::load(&module, layout.terms)?,
            points,
            staged_trials: device.pinned(BATCH)?,
            trials: device.zeros(BATCH)?,
            tables: [
                device.zeros(threads)?,
                device.zeros(blocks)?,
                device.zeros(all)?,
            ],
            results: device.pinned(all)?,
            selections: device.zeros(BATCH)?,
        })
    }

    /// One model's sums, in the order that the kernel gives.
    pub fn sum_one(&mut self, sums: Sums, model: &Model) -> Result<&[f64]> {
        let mut all = self.sum(sums, &[Trial::new(model)])?;
        Ok(all.next().expect("each trial has its sums"))
    }

    /// Each trial's sums, in the order that the kernel gives.
    pub fn sum(&mut self, sums: Sums, trials: &[Trial]) -> Result<Chunks<'_, f64>> {
        self.send(trials)?;
        let layout = self.layout;
        let count = layout.count(sums);
        let columns = count * trials.len();
        let [of_threads, of_blocks, of_all] = &mut self.tables;
        assert!(columns <= of_all.len());

        let grid = layout.grid(trials.len());
        let n = layout.padded_len();
        let arguments = (
            &self.points,
            n,
            layout.run(),
            &self.trials,
            &mut *of_threads,
        );
        // SAFETY: each thread of each fit writes its own columns of its own row.
        unsafe { self.kernels.summing(sums).launch(grid, arguments)? };

        let add = |table: &Buffer<f64>, rows: u32, run: u32, sums: &mut Buffer<f64>| {
            let grid = Grid::new([columns.div_ceil(BLOCK) as u32, rows], [BLOCK as u32]);
            let arguments = (table, columns as u32, run, sums);
            // SAFETY: the tables have that many rows of these columns.
            unsafe { self.kernels.add.launch(grid, arguments) }
        };
        add(of_threads, layout.blocks as u32, BLOCK as u32, of_blocks)?;
        add(of_blocks, 1, layout.blocks as u32, of_all)?;
        Ok(self.receive(columns)?.chunks(count))
    }

    /// For each trial, the absolute residual that has `rank` others before it.
    pub fn select(&mut self, trials: &[Trial], rank: usize) -> Result<&[f64]> {
        self.send(trials)?;
        let grid = self.layout.grid(trials.len());
        let n = self.layout.padded_len();
        let run = self.layout.run();
        let fits = trials.len() as u32;
        let Kernels { count, choose, .. } = &self.kernels;
        let selections = &mut self.selections;
        self.stream.fill(&mut *selections, Selection::zeroed())?;
        for shift in [24u32, 16, 8, 0] {
            let arguments = (&self.points, n, run, &self.trials, shift, &mut *selections);
            // SAFETY: there is a selection for each fit, and counting is atomic.
            unsafe { count.launch(grid, arguments)? };
            let arguments = (&mut *selections, fits, rank as u32, &mut self.tables[2]);
            // SAFETY: there is a selection and a value for each fit.
            unsafe { choose.launch(Grid::elements(fits), arguments)? };
        }
        self.receive(trials.len())
    }

    fn send(&mut self, trials: &[Trial]) -> Result<()> {
        let len = trials.len();
        self.staged_trials.write()?[..len].copy_from_slice(trials);
        let staged = self.staged_trials.slice(..len)?;
        self.stream.copy(staged, self.trials.slice_mut(..len)?)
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

/// Turns the reflections into tiles of points.
fn prepare(
    device: &Device,
    module: &Module,
    crystal: &Crystal,
    from: Slice<Reflection>,
) -> Result<Buffer<Tile>> {
    const NONE: u32 = u32::MAX;

    let len = from.len();
    let geometry = device.upload(&[geometry(crystal)])?;
    let mut first_infinite = device.upload(&[NONE])?;
    let mut points = device.zeros(len.div_ceil(TILE))?;
    let kernel = module.kernel("scale_prepare")?;
    let arguments = (
        from,
        len as u32,
        &geometry,
        &mut points,
        &mut first_infinite,
    );
    // SAFETY: a thread reads one reflection and writes one point.
    unsafe { kernel.launch(Grid::elements(len), arguments)? };
    let index = first_infinite.to_vec()?[0];
    if index == NONE {
        return Ok(points);
    }
    let index = index as usize;
    let mut found = [Reflection::zeroed()];
    device
        .stream()?
        .read(from.slice(index..=index)?, &mut found)?;
    let [h, k, l] = found[0].hkl;
    fail!(
        Invalid,
        "reflection {h} {k} {l} has an infinite value: mark a missing one as NaN"
    )
}

fn geometry(crystal: &Crystal) -> Geometry {
    let mut geometry: Geometry = [[0.0; 6]; 7];
    geometry[0] = crystal.metric.map(|value| value / 4.0);
    for (row, constraint) in geometry[1..].iter_mut().zip(crystal.symmetry.constraints()) {
        *row = constraint.map(|value| -value / 4.0);
    }
    geometry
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
            let fits = Slice::from(&trials).bytes() + Slice::from(&selections).bytes();
            let held = (Slice::from(&points).bytes() + tables + fits) as u64;
            assert!((held..held + 1024).contains(&Points::device_bytes(len, symmetry)));
        }
        Ok(())
    }
}
