//! Graphs: work that is captured once, and launched many times.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::api::memory::{Block, Source};
use crate::api::module::Loaded;
use crate::backend::{Driver, Instance};
use crate::error::fail;
use crate::resources::pool::size_class;
use crate::resources::queue::Queue;
use crate::resources::uses::{Access, Uses};
use crate::{Device, Error, Result, Stream, lock};

/// Captured work, made by [`Device::capture`].
///
/// It keeps its buffers, pinned memory and modules alive. Dropping it waits for its launches.
pub struct Graph {
    device: Device,
    work: Work,
    blocks: Vec<(Arc<Block>, Access)>,
    modules: Vec<Arc<Loaded>>,
    launches: Uses,
}

enum Work {
    Driver(Instance),
    /// Where the driver has no graphs, hipkiln makes the captured calls again.
    Calls(Vec<Call>),
}

type Call = Box<dyn Fn(&dyn Driver, &Arc<Queue>) -> Result<()> + Send + Sync>;

/// What a stream has been given since its capture began.
pub(crate) struct Capture {
    kept: Mutex<Kept>,
    calls: Option<Mutex<Vec<Call>>>,
}

#[derive(Default)]
struct Kept {
    /// By the address of the block itself.
    blocks: HashMap<usize, (Arc<Block>, Access)>,
    /// The keys of the blocks that were allocated during the capture, by size class.
    own: HashMap<usize, Vec<usize>>,
    modules: Vec<Arc<Loaded>>,
}

impl Capture {
    /// The list of calls, unless the driver captures them itself.
    pub fn calls(&self) -> Option<&Mutex<Vec<Call>>> {
        self.calls.as_ref()
    }

    pub fn keep<'a>(
        &self,
        blocks: impl Iterator<Item = (&'a Arc<Block>, Access)>,
        modules: &[Arc<Loaded>],
    ) {
        let mut kept = lock(&self.kept);
        for (block, access) in blocks {
            let entry = kept.blocks.entry(Arc::as_ptr(block).addr());
            let (_, strongest) = entry.or_insert_with(|| (block.clone(), access));
            *strongest = access.max(*strongest);
        }
        for module in modules {
            if !kept.modules.iter().any(|known| Arc::ptr_eq(known, module)) {
                kept.modules.push(module.clone());
            }
        }
    }

    /// A block that an earlier temporary of this capture has left, or else a new one.
    ///
    /// A dropped buffer from before the capture is not used again, as every launch may read it.
    pub fn allocate(
        &self,
        bytes: usize,
        new: impl FnOnce() -> Result<Arc<Block>>,
    ) -> Result<Arc<Block>> {
        let Kept { blocks, own, .. } = &mut *lock(&self.kept);
        let own = own.entry(size_class(bytes)).or_default();
        for (block, _) in own.iter().rev().map(|key| &blocks[key]) {
            let fits = matches!(block.source, Source::Pool { bytes: room } if room >= bytes);
            if fits && Arc::strong_count(block) == 1 {
                return Ok(block.clone());
            }
        }
        let block = new()?;
        own.push(Arc::as_ptr(&block).addr());
        blocks.insert(Arc::as_ptr(&block).addr(), (block.clone(), Access::Write));
        Ok(block)
    }
}

impl Device {
    /// Captures all that `work` queues on the stream that it is given, and runs none of it.
    ///
    /// It returns the graph, and what `work` returned: usually the buffers that hold the results
    /// after each launch. Work on any other stream, the main one included, runs as usual.
    pub fn capture<R, E: From<Error>>(
        &self,
        work: impl FnOnce(&Stream) -> std::result::Result<R, E>,
    ) -> std::result::Result<(Graph, R), E> {
        let driver = &self.context().driver;
        let calls = (!self.info().has_graphs).then(Mutex::default);
        let queue = Queue::capturing(
            self.context(),
            Capture {
                kept: Mutex::default(),
                calls,
            },
        )?;
        let Some(capture) = &queue.capture else {
            unreachable!("it was made with one")
        };
        if capture.calls.is_none() {
            // SAFETY: the stream is new, and the capture is ended below whatever `work` does.
            unsafe { driver.begin_capture(queue.raw)? };
        }
        let stream = Stream::borrowed(self, queue.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&stream)));
        let graph = match &capture.calls {
            Some(calls) => Ok(Work::Calls(std::mem::take(&mut lock(calls)))),
            // SAFETY: the stream is being captured.
            None => unsafe { driver.end_capture(queue.raw) }.map(Work::Driver),
        }
        .map(|work| {
            let Kept {
                blocks, modules, ..
            } = std::mem::take(&mut *lock(&capture.kept));
            let blocks = blocks.into_values().collect();
            Graph {
                device: self.clone(),
                work,
                blocks,
                modules,
                launches: Uses::default(),
            }
        });
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok((graph?, result))
    }
}

impl Graph {
    /// Queues the captured work on `stream`, with the arguments that it had then.
    ///
    /// # Safety
    ///
    /// The kernels' contracts must hold for what their buffers hold now. The call counts as
    /// borrowing each buffer and pinned memory as the captured work did: no other thread may be using
    /// one that the graph writes, and no reference from [`crate::Pinned`] may conflict with it.
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        let (queue, context) = (&stream.queue, self.device.context());
        if queue.context != *context {
            fail!(
                Invalid,
                "the graph is on {context}, but the stream is on {}",
                queue.context
            );
        }
        if queue.capture.is_some() {
            fail!(
                Invalid,
                "a graph cannot be launched in a capture: queue its work again"
            );
        }
        for (block, _) in &self.blocks {
            if matches!(&block.source, Source::Imported { is_gone } if is_gone.load(Relaxed)) {
                fail!(
                    Invalid,
                    "the graph uses an imported buffer that has been dropped: keep it"
                );
            }
        }
        // A driver's graph does not run twice at once.
        self.launches.claim(queue, Access::Write)?;
        let blocks = self.blocks.iter().map(|(block, access)| (block, *access));
        let result = queue.submit(blocks, &self.modules, || match &self.work {
            // SAFETY: the graph is live, and so is all that it uses.
            Work::Driver(graph) => unsafe { context.driver.launch_graph(queue.raw, graph) },
            Work::Calls(calls) => calls
                .iter()
                .try_for_each(|call| call(&*context.driver, queue)),
        });
        result.and(self.launches.claim(queue, Access::Write))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let (Ok(()), Work::Driver(graph)) = (self.launches.wait(Access::Write), &self.work) {
            // SAFETY: no launch of it is queued, and nothing else holds it.
            _ = unsafe { self.device.context().driver.drop_graph(graph) };
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph on {}", self.device)
    }
}
