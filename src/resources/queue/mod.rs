//! A driver's streams and events. All work reaches a driver through a [`Queue`].

pub(crate) mod waiter;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex};

use self::waiter::Waiters;
use super::context::Context;
use crate::backend::checker::{Caller, Identity};
use crate::backend::{Backend, Driver, GraphInstance, Launch, Pattern, Raw};
use crate::error::{Result, fail};
use crate::sync::lock;

/// A driver's stream.
pub(crate) struct Queue {
    pub context: Arc<Context>,
    pub raw: Raw,
    role: Role,
    waiters: Waiters,
    /// Work belongs to the epoch that is current just after it is queued.
    epoch: AtomicU64,
    /// The work of the epochs up to this one is known to be done.
    done: AtomicU64,
}

enum Role {
    Ordinary,
    Main,
    /// Another library's stream. Once it has been given back, it may be gone.
    Imported {
        is_given_back: Mutex<bool>,
    },
    /// Its work does not run: the driver makes a graph of it.
    CapturedByDriver,
    /// Its work does not run: the driver has no graphs, so the calls are kept to be made again.
    CapturedForReplay(Mutex<Vec<Call>>),
}

/// A call of a driver, which can be made on any of its queues.
type Call = Box<dyn Fn(&Arc<Queue>) -> Result<()> + Send + Sync>;

/// What a capture has made of a queue's work.
pub(crate) enum CapturedWork {
    Driver(GraphInstance),
    Replay(Vec<Call>),
}

/// No two queues share an epoch, so one names its queue too.
fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Queue>> {
        let raw = context.driver.new_stream(false)?;
        Ok(Queue::wrap(context, raw, Role::Ordinary))
    }

    pub fn main(context: &Arc<Context>) -> Result<Arc<Queue>> {
        let raw = context.driver.new_stream(false)?;
        Ok(Queue::wrap(context, raw, Role::Main))
    }

    /// A stream that does not wait behind those of the user.
    pub fn urgent(context: &Arc<Context>) -> Result<Arc<Queue>> {
        let raw = context.driver.new_stream(true)?;
        Ok(Queue::wrap(context, raw, Role::Ordinary))
    }

    pub fn imported(context: &Arc<Context>, raw: Raw) -> Arc<Queue> {
        let is_given_back = Mutex::new(false);
        Queue::wrap(context, raw, Role::Imported { is_given_back })
    }

    /// A stream that runs nothing. [`Queue::end_capture`] must be called on it once, whatever
    /// happens meanwhile.
    pub unsafe fn begin_capture(context: &Arc<Context>) -> Result<Arc<Queue>> {
        let raw = context.driver.new_stream(false)?;
        if !context.info.has_graphs {
            let role = Role::CapturedForReplay(Mutex::default());
            return Ok(Queue::wrap(context, raw, role));
        }
        let queue = Queue::wrap(context, raw, Role::CapturedByDriver);
        // SAFETY: the stream is new, and the caller ends the capture.
        unsafe { context.driver.begin_capture(raw)? };
        Ok(queue)
    }

    /// The queue must come from [`Queue::begin_capture`], and gets no more work.
    pub unsafe fn end_capture(&self) -> Result<CapturedWork> {
        if let Role::CapturedForReplay(calls) = &self.role {
            return Ok(CapturedWork::Replay(std::mem::take(&mut lock(calls))));
        }
        // SAFETY: the stream is being captured.
        let graph = unsafe { self.driver().end_capture(self.raw)? };
        Ok(CapturedWork::Driver(graph))
    }

    fn wrap(context: &Arc<Context>, raw: Raw, role: Role) -> Arc<Queue> {
        Arc::new(Queue {
            context: context.clone(),
            raw,
            role,
            waiters: Waiters::default(),
            epoch: AtomicU64::new(new_epoch()),
            done: AtomicU64::new(0),
        })
    }

    #[inline]
    fn driver(&self) -> &dyn Driver {
        &*self.context.driver
    }

    pub fn is_main(&self) -> bool {
        matches!(self.role, Role::Main)
    }

    #[inline]
    pub fn is_captured(&self) -> bool {
        matches!(
            self.role,
            Role::CapturedByDriver | Role::CapturedForReplay(_)
        )
    }

    pub fn is_captured_by_driver(&self) -> bool {
        matches!(self.role, Role::CapturedByDriver)
    }

    pub fn is_captured_for_replay(&self) -> bool {
        matches!(self.role, Role::CapturedForReplay(_))
    }

    /// The calling thread on this stream, as the checker knows it.
    pub fn caller(self: &Arc<Queue>) -> Caller {
        Caller::on_stream(Identity::of(self), !self.is_main())
    }

    /// Stops all use of another library's stream, which the pool's memory may still remember.
    pub fn give_back(&self) {
        if let Role::Imported { is_given_back } = &self.role {
            *lock(is_given_back) = true;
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

    /// Makes a call of the driver now, or at each launch of a graph that hipkiln replays itself.
    fn call(
        self: &Arc<Queue>,
        call: impl Fn(&Arc<Queue>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Role::CapturedForReplay(calls) = &self.role {
            lock(calls).push(Box::new(call));
            return Ok(());
        }
        call(self)
    }

    /// The launch must suit its kernel, and be made within [`super::submit::Submitter::submit`].
    #[inline]
    pub unsafe fn launch(self: &Arc<Queue>, launch: &Launch) -> Result<()> {
        if !self.is_captured() {
            // SAFETY: the stream is live, and the module and the memory wait for the kernel.
            return unsafe { self.launch_now(launch) };
        }
        // SAFETY: each value has the size that the layout gives it.
        let saved = unsafe { launch.save() };
        // SAFETY: the graph keeps the module and the memory.
        self.call(move |queue| saved.with(|launch| unsafe { queue.launch_now(launch) }))
    }

    #[inline]
    unsafe fn launch_now(self: &Arc<Queue>, launch: &Launch) -> Result<()> {
        let mut caller = None;
        if launch.checked.is_some() {
            caller = Some(self.caller());
        }
        // SAFETY: the stream is live, and the caller keeps the module and the memory.
        unsafe { self.driver().launch(self.raw, launch, caller) }
    }

    /// The work must have been captured on this device, and all that it uses must outlive it.
    pub unsafe fn launch_captured(self: &Arc<Queue>, work: &CapturedWork) -> Result<()> {
        match work {
            // SAFETY: the stream and the graph are live, and the caller keeps the rest.
            CapturedWork::Driver(graph) => unsafe { self.driver().launch_graph(self.raw, graph) },
            CapturedWork::Replay(calls) => {
                for call in calls {
                    call(self)?;
                }
                Ok(())
            }
        }
    }

    /// Tells the checker that a range holds no values from here on. The range must outlive that.
    pub unsafe fn discard(self: &Arc<Queue>, range: Raw, bytes: usize) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the range.
        self.call(move |queue| unsafe { queue.driver().discard(queue.raw, range, bytes) })
    }

    /// The range must outlive the fill.
    pub unsafe fn fill(self: &Arc<Queue>, to: Raw, bytes: usize, pattern: Pattern) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the range.
        self.call(move |queue| unsafe { queue.driver().fill(queue.raw, to, bytes, pattern) })
    }

    /// Both ranges must outlive the copy.
    pub unsafe fn copy(self: &Arc<Queue>, from: Raw, to: Raw, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the stream is live, and the caller keeps the ranges.
        self.call(move |queue| unsafe { queue.driver().copy(queue.raw, from, to, bytes) })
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
        let waited = self.synchronize();
        // The copy must end before the caller's memory does, even if no event can be made for it.
        if waited.is_err() {
            // SAFETY: the stream is live.
            _ = unsafe { self.driver().drain(self.raw) };
        }
        waited
    }

    /// Refuses what only a stream that runs its work can do.
    pub fn check_runs(&self) -> Result<()> {
        if self.is_captured() {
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
        // This lock is held to the end, so that the stream cannot be given back meanwhile.
        let is_given_back = match &self.role {
            Role::Imported { is_given_back } => Some(lock(is_given_back)),
            _ => None,
        };
        if is_given_back.as_deref() == Some(&true) {
            fail!(
                Driver,
                "an imported stream was dropped before its work was seen to end"
            );
        }
        // Another thread may have begun a still later epoch, which this mark does not end.
        let next = new_epoch();
        let epoch = self.epoch.fetch_max(next, AcqRel).min(next - 1);
        // SAFETY: the stream lives as long as this queue, or until it is given back.
        let raw = unsafe { self.driver().record(self.raw, timed)? };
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
        unsafe { self.driver().order_after(self.raw, mark.raw) }
    }

    pub fn synchronize(self: &Arc<Queue>) -> Result<()> {
        self.mark(false)?.wait()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !matches!(self.role, Role::Imported { .. }) {
            // SAFETY: nothing else holds the stream, and drivers let it finish its work.
            _ = unsafe { self.driver().drop_stream(self.raw) };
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
        let done = unsafe { self.queue.driver().is_done(self.raw)? };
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
        unsafe { self.queue.driver().sleep_until(self.raw)? };
        self.queue.done.fetch_max(self.epoch, AcqRel);
        Ok(())
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the event.
        _ = unsafe { self.queue.driver().drop_event(self.raw) };
    }
}
