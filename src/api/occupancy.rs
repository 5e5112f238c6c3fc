//! How many blocks of a kernel a device holds at once, which also limits a cooperative launch.

use super::grid::Grid;
use super::kernel::Kernel;
use crate::backend::Shape;
use crate::error::{Result, fail};
use crate::resources::queue::Queue;

impl Kernel {
    /// How many blocks of so many threads, with so much dynamic shared memory, one compute unit
    /// can hold at once. A block that could not be launched is an error.
    ///
    /// Times [`crate::Properties::compute_units`], it is the largest grid that can synchronise.
    pub fn blocks_per_unit(&self, threads: u32, shared_bytes: usize) -> Result<u32> {
        let grid = Grid::new([1], [threads]).shared_bytes(shared_bytes);
        let shape = grid.check(self.function(), self.device().info())?;
        self.occupancy(shape)
    }

    /// The block that puts the most threads on a compute unit. Of equal ones it is the largest.
    pub fn best_block(&self, shared_bytes: usize) -> Result<u32> {
        let wave = self.wave_size();
        let mut best = (0, 0);
        for waves in 1..=self.max_block().div_ceil(wave) {
            let threads = (waves * wave).min(self.max_block());
            let resident = self.blocks_per_unit(threads, shared_bytes)? * threads;
            best = best.max((resident, threads));
        }
        Ok(best.1)
    }

    /// The shape must suit the kernel.
    fn occupancy(&self, shape: Shape) -> Result<u32> {
        let driver = &self.device().context().driver;
        let threads = shape.block.iter().product();
        // SAFETY: the function is loaded for as long as this kernel lives.
        unsafe { driver.blocks_per_unit(self.function(), threads, shape.shared_bytes) }
    }

    /// Refuses a cooperative launch that cannot be had.
    #[cold]
    pub(super) fn check_cooperative(&self, queue: &Queue, shape: Shape) -> Result<()> {
        let cause = "it can synchronise its whole grid";
        let otherwise = "if it never does, call `assume_no_grid_sync`";
        let device = self.device();
        if !device.properties().has_cooperative_launch {
            fail!(
                Invalid,
                "{cause}, but the driver of {device} has no cooperative launch for it: update the \
                 driver or ROCm, or, {otherwise}"
            );
        }
        // Some releases of HIP would run it at once, and others make an ordinary launch of it.
        if queue.is_captured_by_driver() {
            fail!(Invalid, "{cause}: launch it outside the capture");
        }
        let blocks: u64 = shape.grid.map(u64::from).iter().product();
        let units = device.properties().compute_units;
        let most = u64::from(self.occupancy(shape)?) * u64::from(units);
        if blocks > most {
            fail!(
                Invalid,
                "{cause}, so all its {blocks} blocks must run at once, but {device} holds {most}: \
                 launch fewer, as `blocks_per_unit` allows, or, {otherwise}"
            );
        }
        Ok(())
    }
}
