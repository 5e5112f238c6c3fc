//! Graphs: work that is captured once, and launched many times.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::device::Device;
use super::stream::Stream;
use crate::error::{Error, Result, fail};
use crate::resources::block::Block;
use crate::resources::loaded::LoadedModule;
use crate::resources::queue::{CapturedWork, Queue};
use crate::resources::submit::Submitter;
use crate::resources::uses::{Access, Uses};
use crate::sync::resume_panic;

/// Captured work, made by [`Device::capture`].
///
/// It keeps its memory and modules alive. Dropping it waits for its launches.
pub struct Graph {
    work: CapturedWork,
    blocks: Vec<(Arc<Block>, Access)>,
    device: Device,
    modules: Vec<Arc<LoadedModule>>,
    launches: Uses,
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
        // SAFETY: the capture is ended below, whatever `work` does.
        let queue = unsafe { Queue::begin_capture(self.context())? };
        let stream = Stream::new(self, Submitter::new(queue));
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&stream)));
        // SAFETY: the stream is being captured, and `work` has only borrowed it.
        let graph = unsafe { Graph::end_capture(&stream) };
        let result = resume_panic(outcome)?;
        Ok((graph?, result))
    }
}

impl Graph {
    /// As for [`Queue::end_capture`].
    unsafe fn end_capture(stream: &Stream) -> Result<Graph> {
        // SAFETY: the contract is the same.
        let work = unsafe { stream.queue().end_capture()? };
        let mut resources = stream.submitter().take_captured();
        Ok(Graph {
            work,
            blocks: resources.take_blocks(),
            device: stream.device().clone(),
            modules: resources.modules,
            launches: Uses::default(),
        })
    }

    /// Queues the captured work on `stream`, with the arguments that it had then.
    ///
    /// # Safety
    ///
    /// The kernels' contracts must hold for what their buffers hold now. The call counts as
    /// borrowing all memory as the captured work did: no other thread may be using any that the
    /// graph writes, and no reference from [`crate::Pinned`] or [`crate::Managed`] may conflict
    /// with it.
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        let queue = stream.queue();
        self.check_can_launch(queue)?;
        // A driver's graph does not run twice at once.
        self.launches.claim(queue, Access::Write)?;
        let blocks = self.blocks.iter().map(|(block, access)| (block, *access));
        // SAFETY: the graph is on the stream's device, and keeps all that it uses.
        let launch = || unsafe { queue.launch_captured(&self.work) };
        let result = stream.submitter().submit(blocks, &self.modules, launch);
        // A launch that fails may still have queued a part of itself.
        let noted = self.launches.claim(queue, Access::Write);
        result.and(noted)
    }

    fn check_can_launch(&self, queue: &Queue) -> Result<()> {
        let context = self.device.context();
        if queue.context != *context {
            fail!(
                Invalid,
                "the graph is on {context}, but the stream is on {}",
                queue.context
            );
        }
        if queue.is_captured() {
            fail!(
                Invalid,
                "a graph cannot be launched in a capture: queue its work again"
            );
        }
        for (block, _) in &self.blocks {
            if block.is_given_back() {
                fail!(
                    Invalid,
                    "the graph uses an imported buffer that has been dropped: keep it"
                );
            }
        }
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // After a failed wait a launch may still be running, and a leak is the safe choice.
        if self.launches.wait(Access::Write).is_err() {
            return;
        }
        if let CapturedWork::Driver(graph) = &self.work {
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
