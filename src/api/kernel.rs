//! Checked launches.

use std::ffi::{CString, c_void};
use std::fmt;
use std::iter::empty;
use std::sync::Arc;

use super::arguments::{self, Arguments, Passed};
use super::device::Device;
use super::grid::Grid;
use super::memory::Span;
use super::stream::Stream;
use crate::backend::checker::{CheckedBuffer, CheckedLaunch, Identity};
use crate::backend::{Backend, Function, Launch, Raw, Shape};
use crate::error::{Error, Result, fail};
use crate::resources::loaded::LoadedModule;
use crate::resources::queue::Queue;
use crate::resources::submit::Submitter;
use crate::resources::uses::Access;

/// A kernel on a device, ready to launch. It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    device: Device,
    module: Arc<LoadedModule>,
    /// Its place among the module's kernels.
    index: usize,
    function: Function,
}

impl Kernel {
    pub(super) fn new(device: &Device, module: &Arc<LoadedModule>, index: usize) -> Result<Kernel> {
        Ok(Kernel {
            device: device.clone(),
            module: module.clone(),
            index,
            function: module.function(index)?,
        })
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.description().name
    }

    /// Threads in a wave.
    pub fn wave_size(&self) -> u32 {
        self.description()
            .wave_size
            .unwrap_or(self.device.wave_size())
    }

    /// The most threads in a block.
    pub fn max_block(&self) -> u32 {
        self.function.max_block
    }

    /// The `hipFunction_t` or `CUfunction`. The host has none.
    ///
    /// Keep this kernel or its module until the launches that you make with it are done.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        match self.device.backend() {
            Backend::Host => None,
            _ => Some(self.function.raw.0),
        }
    }

    /// The same kernel, which gets ordinary launches although its code holds a barrier for the
    /// whole grid, as code that synchronises any `thread_group` does.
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
        let main = self.device.main_submitter()?;
        // SAFETY: the contract is the same.
        arguments.with(|passed, values| unsafe { self.submit(main, grid, passed, values, empty()) })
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

    /// Queues it on `stream`, where it reaches further buffers through addresses in its arguments
    /// or in memory.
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
                self.submit(stream.submitter(), grid, passed, values, held)
            })
        })
    }

    /// `values` are the addresses in `passed`, and `held` the buffers that are not named there.
    /// The contract is that of [`Kernel::launch`].
    #[inline]
    pub(crate) unsafe fn submit<'a, 'held: 'a>(
        &self,
        submitter: &Submitter,
        grid: Grid,
        passed: &[Passed<'a>],
        values: &[Raw],
        held: impl Iterator<Item = Span<'held>> + Clone,
    ) -> Result<()> {
        let checked = self.check(submitter.queue(), grid, passed, held.clone());
        let shape = checked.map_err(|error| self.cannot_launch(error))?;
        if shape.grid.contains(&0) {
            return Ok(());
        }
        #[allow(clippy::map_identity, reason = "it shortens the lifetime")]
        let held = held.map(|span| -> Span<'a> { span });
        let spans = spans_of(passed).chain(held);
        // SAFETY: the launch has been checked, and the caller vouches for the kernel.
        let queued = unsafe { self.queue_launch(submitter, shape, values, spans) };
        queued.map_err(|error| self.cannot_launch(error))
    }

    /// Holds a launch against the kernel and the device.
    #[inline]
    fn check<'a>(
        &self,
        queue: &Queue,
        grid: Grid,
        passed: &[Passed],
        held: impl Iterator<Item = Span<'a>>,
    ) -> Result<Shape> {
        let context = self.device.context();
        if queue.context != *context {
            fail!(
                Invalid,
                "it is loaded on {context}, but the stream is on {}",
                queue.context
            );
        }
        arguments::check(passed, &self.description().arguments, context)?;
        for span in held {
            span.memory.check_on(context)?;
        }
        let shape = grid.check(&self.function, &context.info)?;
        if self.function.is_cooperative {
            self.check_cooperative(queue, shape)?;
        }
        Ok(shape)
    }

    /// The launch must have passed [`Kernel::check`], and `spans` be all the memory that it uses.
    #[inline]
    unsafe fn queue_launch<'a>(
        &self,
        submitter: &Submitter,
        shape: Shape,
        values: &[Raw],
        spans: impl Iterator<Item = Span<'a>> + Clone,
    ) -> Result<()> {
        let queue = submitter.queue();
        let mut launch = Launch {
            function: self.function,
            shape,
            values,
            layout: &self.description().arguments,
            checked: None,
        };
        if self.device.context().is_checking() {
            launch.checked = Some(self.describe_to_checker(spans.clone().collect()));
        }
        let blocks = spans.map(|span| (&span.memory.block, span.access));
        let modules = std::slice::from_ref(&self.module);
        // SAFETY: the launch suits the kernel, and the module and the buffers wait for it.
        submitter.submit(blocks, modules, || unsafe { queue.launch(&launch) })
    }

    #[cold]
    fn cannot_launch(&self, error: Error) -> Error {
        let name = self.description().source_name();
        error.about(format_args!("cannot launch {name}"))
    }

    #[cold]
    fn describe_to_checker(&self, spans: Vec<Span>) -> Arc<CheckedLaunch> {
        let mut buffers = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            buffers.push(CheckedBuffer {
                name: CString::new(buffer_name(&spans, index)).unwrap_or_default(),
                start: span.address,
                bytes: span.bytes,
                element_bytes: span.element_bytes,
                is_writable: span.access == Access::Write,
                block: Identity::of(&span.memory.block),
            });
        }
        let mut kernel = None;
        if self.module.is_checked() {
            kernel = Some(self.description().source_name());
        }
        Arc::new(CheckedLaunch { kernel, buffers })
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    pub(super) fn function(&self) -> &Function {
        &self.function
    }

    fn description(&self) -> &hipkiln_object::Kernel {
        &self.module.description.kernels[self.index]
    }
}

/// The memory that the arguments point to, each with the index of its argument.
#[inline]
fn spans_of<'a>(passed: &[Passed<'a>]) -> impl Iterator<Item = Span<'a>> + Clone {
    passed.iter().enumerate().filter_map(|(index, passed)| {
        let mut span = passed.span?;
        span.argument = Some(index);
        Some(span)
    })
}

/// What the checker's messages call one of a launch's buffers.
fn buffer_name(spans: &[Span], index: usize) -> String {
    let argument = spans[index].argument;
    let count_in = |spans: &[Span]| spans.iter().filter(|it| it.argument == argument).count();
    let number = count_in(&spans[..=index]);
    match argument {
        None => format!("held buffer {number}"),
        Some(argument) if count_in(spans) == 1 => format!("argument {}", argument + 1),
        Some(argument) => format!("buffer {number} in argument {}", argument + 1),
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Kernel {} on {}",
            self.description().source_name(),
            self.device
        )
    }
}
