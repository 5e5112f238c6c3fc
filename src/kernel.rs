//! Checked launches.

use std::fmt;
use std::sync::Arc;

use crate::backend::{Function, Launch};
use crate::error::fail;
use crate::queue::Queue;
use crate::{Arguments, Grid, Module, Result, Stream, arguments};

/// A kernel on a device, ready to launch. It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    /// Its place among the module's kernels.
    pub(crate) index: usize,
    pub(crate) function: Function,
}

impl Kernel {
    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.description().name
    }

    /// Threads in a wave.
    pub fn wave_size(&self) -> u32 {
        self.description().wave_size.unwrap_or(self.module.device.wave_size())
    }

    /// The most threads in a block.
    pub fn max_block(&self) -> u32 {
        self.function.max_block
    }

    /// Queues it on its device's main stream.
    ///
    /// The arguments' count, sizes, offsets, kinds and devices are checked, as is the grid.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, write only those given as
    /// `&mut` or [`crate::SliceMut`], and be free of data races. No other thread may read or write
    /// its module's globals during this call.
    #[inline]
    pub unsafe fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.submit(self.module.device.main_queue()?, grid, arguments) }
    }

    /// Queues it on `stream`.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::launch`].
    #[inline]
    pub unsafe fn launch_on(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.submit(&stream.queue, grid, arguments) }
    }

    #[inline]
    unsafe fn submit(
        &self,
        queue: &Arc<Queue>,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        let (context, layout) = (self.module.device.context(), &self.description().arguments);
        let result = arguments.with(|passed, values| {
            if queue.context != *context {
                fail!(Invalid, "it is loaded on {context}, but the stream is on {}", queue.context);
            }
            arguments::check(passed, layout, context)?;
            let shape = grid.check(&self.function, &context.info)?;
            if shape.grid.contains(&0) {
                return Ok(());
            }
            let memories = passed.iter().filter_map(|passed| passed.memory);
            let used = memories.map(|(memory, access)| (&memory.block, access));
            let launch = Launch { function: self.function.raw, shape, values, layout };
            // SAFETY: the launch was checked, and the module and the buffers wait for it.
            queue.submit(used, std::slice::from_ref(&self.module.loaded), || unsafe {
                queue.launch(&launch)
            })
        });
        result.map_err(|error| error.about(format_args!("cannot launch {}", self.name())))
    }

    fn description(&self) -> &hipkiln_object::Kernel {
        &self.module.loaded.description.kernels[self.index]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel {} on {}", self.name(), self.module.device)
    }
}
