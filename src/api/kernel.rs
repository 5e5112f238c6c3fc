//! Checked launches.

use std::fmt;
use std::iter::empty;
use std::sync::Arc;

use super::arguments;
use crate::api::arguments::{Passed, Span};
use crate::backend::checker::{self, Checked};
use crate::backend::{Function, Launch, Raw};
use crate::error::fail;
use crate::resources::queue::Queue;
use crate::{Arguments, Backend, Error, Grid, Module, Result, Stream};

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
        self.description()
            .wave_size
            .unwrap_or(self.module.device.wave_size())
    }

    /// The most threads in a block.
    pub fn max_block(&self) -> u32 {
        self.function.max_block
    }

    /// The same kernel, which gets ordinary launches although its code holds a barrier for the whole
    /// grid, as code that synchronises any `thread_group` does.
    ///
    /// Its launches are then only sound if it never reaches that barrier.
    pub fn assume_no_grid_sync(mut self) -> Kernel {
        self.function.is_cooperative = false;
        self
    }

    /// Queues it on its device's main stream.
    ///
    /// The arguments' count, sizes, offsets, kinds and devices are checked, as is the grid.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, write only those given as
    /// `&mut` or [`crate::SliceMut`], and be free of data races. No other thread may read or write
    /// its module's globals during this call. A buffer whose address lies inside a struct is not
    /// given: name it to [`Kernel::launch_holding`].
    #[inline]
    pub unsafe fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let queue = self.module.device.main_queue()?;
        // SAFETY: the contract is the same.
        arguments
            .with(|passed, values| unsafe { self.submit(queue, grid, passed, values, empty()) })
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
        unsafe { self.launch_holding(stream, grid, arguments, ()) }
    }

    /// Queues it on `stream`, where it reaches further buffers through addresses in its arguments or
    /// in memory.
    ///
    /// `buffers` is a tuple of those that it reads (`&`) and writes (`&mut`). They are ordered and
    /// kept alive as its arguments are.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::launch`], where `buffers` count as given.
    #[inline]
    pub unsafe fn launch_holding(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: impl Arguments,
        buffers: impl Arguments,
    ) -> Result<()> {
        buffers.with(|held, _| {
            let held = held.iter().filter_map(|passed| passed.span);
            // SAFETY: the contract is the same.
            arguments.with(|passed, values| unsafe {
                self.submit(&stream.queue, grid, passed, values, held)
            })
        })
    }

    /// `values` are the addresses in `passed`, and `held` the buffers that are not named there.
    #[inline]
    pub(crate) unsafe fn submit<'a, 'held: 'a>(
        &self,
        queue: &Arc<Queue>,
        grid: Grid,
        passed: &[Passed<'a>],
        values: &[Raw],
        held: impl Iterator<Item = Span<'held>> + Clone,
    ) -> Result<()> {
        let (context, layout) = (self.module.device.context(), &self.description().arguments);
        let launch = || {
            if queue.context != *context {
                fail!(
                    Invalid,
                    "it is loaded on {context}, but the stream is on {}",
                    queue.context
                );
            }
            arguments::check(passed, layout, context)?;
            held.clone()
                .try_for_each(|span| span.memory.check_on(context))?;
            let shape = grid.check(&self.function, &context.info)?;
            if shape.grid.contains(&0) {
                return Ok(());
            }
            // Some releases of HIP would run it at once, and others make an ordinary launch of it.
            if self.function.is_cooperative && queue.is_captured_by_driver() {
                fail!(
                    Invalid,
                    "it can synchronise its whole grid: launch it outside the capture"
                );
            }
            let given = passed.iter().enumerate();
            let given = given.filter_map(|(at, it)| {
                Some(Span {
                    argument: Some(at),
                    ..it.span?
                })
            });
            #[allow(clippy::map_identity, reason = "it shortens the lifetime")]
            let spans = given.chain(held.map(|span| -> Span<'a> { span }));
            let is_checking = context.info.backend == Backend::Host && checker::is_on();
            let checked = is_checking.then(|| self.checked(&spans.clone().collect::<Vec<_>>()));
            let launch = Launch {
                function: self.function,
                shape,
                values,
                layout,
                checked,
            };
            let used = spans.map(|span| (&span.memory.block, span.access));
            // SAFETY: the launch was checked, and the module and the buffers wait for it.
            queue.submit(used, std::slice::from_ref(&self.module.loaded), || unsafe {
                queue.launch(&launch)
            })
        };
        let about = |error: Error| {
            error.about(format_args!(
                "cannot launch {}",
                self.description().source_name()
            ))
        };
        launch().map_err(about)
    }

    #[cold]
    fn checked(&self, spans: &[Span]) -> Arc<Checked> {
        let name = self
            .module
            .loaded
            .is_checked()
            .then(|| self.description().source_name());
        Arc::new(Checked::new(name, spans))
    }

    fn description(&self) -> &hipkiln_object::Kernel {
        &self.module.loaded.description.kernels[self.index]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Kernel {} on {}",
            self.description().source_name(),
            self.module.device
        )
    }
}
