//! A driver's streams and events. All work reaches a driver through a [`Queue`].

pub(crate) mod waiter;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex};

use crate::api::device::Context;
use crate::api::graph::Capture;
use crate::api::memory::Block;
use crate::api::module::Loaded;
use crate::backend::checker::Party;
use crate::backend::{Driver, Launch, Pattern, Raw};
use crate::error::fail;
use crate::resources::queue::waiter::Waiters;
use crate::resources::uses::Access;
use crate::{Backend, Result, lock};

/// A driver's stream.
pub(crate) struct Queue {
    pub context: Arc<Context>,
    pub raw: Raw,
    pub is_main: bool,
    /// For another library's stream: whether it has been given back, and so may be gone.
    given_back: Option<Mutex<bool>>,
    /// Present if the work does not run, but becomes a graph.
    pub capture: Option<Capture>,
    pub waiters: Waiters,
    /// Work belongs to the epoch that is current just after it is queued.
    epoch: AtomicU64,
    /// The work of the epochs up to this one is known to be done.
    done: AtomicU64,
}

/// No two queues share an epoch, so one names its queue too.
fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Queue>> {
        Ok(Arc::new(Queue::with(
            context,
            context.driver.new_stream(false)?,
        )))
    }

    pub fn main(context: &Arc<Context>) -> Result<Arc<Queue>> {
        let mut queue = Queue::with(context, context.driver.new_stream(false)?);
        queue.is_main = true;
        Ok(Arc::new(queue))
    }

    pub fn capturing(context: &Arc<Context>, capture: Capture) -> Result<Arc<Queue>> {
        let mut queue = Queue::with(context, context.driver.new_stream(false)?);
        queue.capture = Some(capture);
        Ok(Arc::new(queue))
    }

    /// A stream that does not wait behind those of the user.
    pub fn urgent(context: &Arc<Context>) -> Result<Arc<Queue>> {
        Ok(Arc::new(Queue::with(
            context,
            context.driver.new_stream(true)?,
        )))
    }

    pub fn imported(context: &Arc<Context>, raw: Raw) -> Arc<Queue> {
        let mut queue = Queue::with(context, raw);
        queue.given_back = Some(false.into());
        Arc::new(queue)
    }

    fn with(context: &Arc<Context>, raw: Raw) -> Queue {
        let (is_main, given_back, capture, waiters, done) = Default::default();
        let (context, epoch) = (context.clone(), new_epoch().into());
        Queue {
            context,
            raw,
            is_main,
            given_back,
            capture,
            waiters,
            epoch,
            done,
        }
    }

    /// Stops all use of another library's stream, which the pool's memory may still remember.
    pub fn give_back(&self) {
        if let Some(given_back) = &self.given_back {
            *lock(given_back) = true;
        }
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    /// Whether the work of this epoch is known to be done. It does not ask the driver.
    pub fn has_finished(&self, epoch: u64) -> bool {
        epoch <= self.done.load(Acquire)
    }

    /// Orders the stream after others that use the memory, runs `work`, and notes the new uses.
    #[inline]
    pub fn submit<'a, R>(
        self: &Arc<Queue>,
        blocks: impl Iterator<Item = (&'a Arc<Block>, Access)> + Clone,
        modules: &[Arc<Loaded>],
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if let Some(capture) = &self.capture {
            capture.keep(blocks, modules);
            return work();
        }
        let modules = modules.iter().map(|module| (&module.uses, Access::Read));
        let all = blocks
            .map(|(block, access)| (&block.uses, access))
            .chain(modules);
        for (uses, access) in all.clone() {
            uses.claim(self, access)?;
        }
        // Work that fails may still have queued a part of itself.
        let mut result = work();
        for (uses, access) in all {
            if let Err(error) = uses.claim(self, access) {
                result = result.and(Err(error));
            }
        }
        result
    }

    /// Makes a call of the driver now, or at each launch of a graph that hipkiln replays itself.
    fn call(
        self: &Arc<Queue>,
        call: impl Fn(&dyn Driver, &Arc<Queue>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        match self.capture.as_ref().and_then(Capture::calls) {
            Some(calls) => lock(calls).push(Box::new(call)),
            None => call(&*self.context.driver, self)?,
        }
        Ok(())
    }

    /// The launch must have been checked, and be made within [`Queue::submit`].
    #[inline]
    pub unsafe fn launch(self: &Arc<Queue>, launch: &Launch) -> Result<()> {
        if self.capture.is_none() {
            // SAFETY: the stream is live, and the module and the memory wait for the kernel.
            return unsafe { self.launch_now(launch) };
        }
        // SAFETY: each value has the size that the layout gives it.
        let saved = unsafe { launch.save() };
        // SAFETY: the graph keeps the module and the memory.
        self.call(move |_, queue| saved.with(|launch| unsafe { queue.launch_now(launch) }))
    }

    #[inline]
    unsafe fn launch_now(self: &Arc<Queue>, launch: &Launch) -> Result<()> {
        let party = launch.checked.as_ref().map(|_| Party::new(Some(self)));
        // SAFETY: the stream is live, and the caller keeps the module and the memory.
        unsafe { self.context.driver.launch(self.raw, launch, party) }
    }

    /// Tells the checker that a range holds no values from here on. The range must outlive that.
    pub unsafe fn discard(self: &Arc<Queue>, range: Raw, bytes: usize) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the range.
        self.call(move |driver, queue| unsafe { driver.discard(queue.raw, range, bytes) })
    }

    /// The range must outlive the fill.
    pub unsafe fn fill(self: &Arc<Queue>, to: Raw, bytes: usize, pattern: Pattern) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the range.
        self.call(move |driver, queue| unsafe { driver.fill(queue.raw, to, bytes, pattern) })
    }

    /// Both ranges must outlive the copy.
    pub unsafe fn copy(self: &Arc<Queue>, from: Raw, to: Raw, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the stream is live, and the caller keeps the ranges.
        self.call(move |driver, queue| unsafe { driver.copy(queue.raw, from, to, bytes) })
    }

    /// Copies, and waits for that. Both ranges must outlive this call.
    pub unsafe fn copy_now(self: &Arc<Queue>, from: Raw, to: Raw, bytes: usize) -> Result<()> {
        // A driver would wait for the stream inside the copy, and spin while it does.
        if self.context.info.backend != Backend::Host {
            self.synchronize()?;
        }
        // SAFETY: the contract is the same.
        unsafe { self.copy_when_idle(from, to, bytes) }
    }

    /// As [`Queue::copy_now`], for a stream that is known to have no work.
    pub unsafe fn copy_when_idle(
        self: &Arc<Queue>,
        from: Raw,
        to: Raw,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the wait below ends the copy.
        unsafe { self.copy(from, to, bytes)? };
        // The copy must end before the caller's memory does, even if no event can be made for it.
        // SAFETY: the stream is live.
        self.synchronize()
            .inspect_err(|_| _ = unsafe { self.context.driver.drain(self.raw) })
    }

    pub fn is_captured_by_driver(&self) -> bool {
        self.capture
            .as_ref()
            .is_some_and(|capture| capture.calls().is_none())
    }

    pub fn check_runs(&self) -> Result<()> {
        if self.capture.is_some() {
            fail!(
                Invalid,
                "a stream that is being captured runs nothing, so it cannot wait, have events or \
                 copy ordinary memory: do that outside the capture, or copy pinned memory"
            );
        }
        Ok(())
    }

    /// Marks the end of the work so far.
    pub fn mark(self: &Arc<Queue>, timed: bool) -> Result<Mark> {
        self.check_runs()?;
        let given_back = self.given_back.as_ref().map(lock);
        if given_back.as_deref() == Some(&true) {
            fail!(
                Driver,
                "an imported stream was dropped before its work was seen to end"
            );
        }
        // Another thread may have begun a still later epoch, which this mark does not end.
        let next = new_epoch();
        let epoch = self.epoch.fetch_max(next, AcqRel).min(next - 1);
        // SAFETY: the stream lives as long as this queue, or until it is given back.
        let raw = unsafe { self.context.driver.record(self.raw, timed)? };
        Ok(Mark {
            queue: self.clone(),
            epoch,
            raw,
        })
    }

    /// Later work waits for `mark`, which must be of the same back end.
    pub fn order_after(&self, mark: &Mark) -> Result<()> {
        self.check_runs()?;
        // SAFETY: both handles are live.
        unsafe { self.context.driver.order_after(self.raw, mark.raw) }
    }

    pub fn synchronize(self: &Arc<Queue>) -> Result<()> {
        self.mark(false)?.wait()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.given_back.is_none() {
            // SAFETY: nothing else holds the stream, and drivers let it finish its work.
            _ = unsafe { self.context.driver.drop_stream(self.raw) };
        }
    }
}

/// A driver's event: a point in a queue.
pub(crate) struct Mark {
    pub queue: Arc<Queue>,
    pub raw: Raw,
    /// The last epoch that it ends.
    pub epoch: u64,
}

impl Mark {
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event lives as long as this mark.
        let done = unsafe { self.queue.context.driver.is_done(self.raw)? };
        if done {
            self.queue.done.fetch_max(self.epoch, AcqRel);
        }
        Ok(done)
    }

    /// Waits in the way that the user has chosen for the device.
    pub fn wait(&self) -> Result<()> {
        if !self.queue.context.polls.load(Relaxed) {
            return self.sleep();
        }
        while !self.is_done()? {
            std::thread::yield_now();
        }
        Ok(())
    }

    pub fn sleep(&self) -> Result<()> {
        // SAFETY: the event lives as long as this mark.
        unsafe { self.queue.context.driver.sleep_until(self.raw)? };
        self.queue.done.fetch_max(self.epoch, AcqRel);
        Ok(())
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the event.
        _ = unsafe { self.queue.context.driver.drop_event(self.raw) };
    }
}
