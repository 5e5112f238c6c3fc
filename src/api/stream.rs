//! Streams: copies and fills, in order.

use std::ffi::c_void;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytemuck::Pod;

use super::arguments::Arguments;
use super::device::Device;
use super::event::Event;
use super::memory::Memory;
use super::slice::{Slice, SliceMut};
use crate::backend::checker::Identity;
use crate::backend::{Backend, Pattern, Raw};
use crate::error::{Result, fail};
use crate::resources::queue::Queue;
use crate::resources::submit::Submitter;
use crate::resources::uses::Access;
use crate::sync::resume_panic;

/// About how much of a fill is uploaded, where the driver cannot repeat the value itself.
const SAMPLE_BYTES: usize = 64 << 10;

/// Work that runs in order, and beside the work of other streams.
///
/// Where two streams use one buffer and one of them writes it, the later work waits for all that
/// the other stream has queued so far. Dropping any but a device's main stream waits for it.
pub struct Stream {
    submitter: Submitter,
    device: Device,
}

impl Device {
    /// The main stream, which calls that name no stream use.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(self, self.main_submitter()?.clone()))
    }

    /// A further stream.
    pub fn new_stream(&self) -> Result<Stream> {
        Ok(Stream::registered(self, Queue::new(self.context())?))
    }

    /// Wraps a `hipStream_t` or `CUstream` that another library made, and will destroy.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of this device, or null for the driver's default stream. It outlives
    /// the result, the events recorded on it, and the buffers and modules used on it. No other
    /// library captures it meanwhile, as hipkiln takes the work that it queues there to run.
    pub unsafe fn import_stream(&self, raw: *mut c_void) -> Result<Stream> {
        if self.backend() == Backend::Host {
            fail!(Invalid, "the host has no streams but hipkiln's own");
        }
        let queue = Queue::imported(self.context(), Raw(raw));
        Ok(Stream::registered(self, queue))
    }
}

impl Stream {
    pub(super) fn new(device: &Device, submitter: Submitter) -> Stream {
        Stream {
            submitter,
            device: device.clone(),
        }
    }

    /// A stream that the device knows of until it is dropped.
    fn registered(device: &Device, queue: Arc<Queue>) -> Stream {
        device.allocator().queues.register(&queue);
        Stream::new(device, Submitter::new(queue))
    }

    #[inline]
    pub(crate) fn submitter(&self) -> &Submitter {
        &self.submitter
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        self.submitter.queue()
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues a copy between buffers, pinned and managed memory, in any direction.
    ///
    /// One of the two may be a buffer on another GPU of the same back end.
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<Slice<'a, T>>,
        to: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let from = from.into();
        let SliceMut(to) = to.into();
        check_lengths(from.len(), to.len())?;
        if from.memory.device == self.device {
            self.check_peer(to.memory)?;
        } else {
            to.memory.check_on(&self.queue().context)?;
            self.check_peer(from.memory)?;
        }
        let used = [(from.memory, Access::Read), (to.memory, Access::Write)];
        // SAFETY: both ranges are that long, and outlive the copy.
        let copy = || unsafe { self.queue().copy(from.address, to.address, to.bytes()) };
        self.submit_from_any_device(&used, copy)
    }

    /// Refuses memory that cannot be the far end of a copy.
    fn check_peer(&self, memory: &Memory) -> Result<()> {
        if memory.device.backend() == self.device.backend() && !memory.block.is_mapped() {
            return Ok(());
        }
        memory.check_on(&self.queue().context)
    }

    /// Copies from ordinary host memory, and waits until that is done.
    pub fn write<'a, T: Pod>(&self, from: &[T], to: impl Into<SliceMut<'a, T>>) -> Result<()> {
        let SliceMut(to) = to.into();
        check_lengths(from.len(), to.len())?;
        let from = Raw::from_ref(from);
        self.order(to.memory, Access::Write)?;
        // SAFETY: both ranges are that long, and stay borrowed until the copy is done.
        unsafe { self.queue().copy_now(from, to.address, to.bytes()) }
    }

    /// Copies to ordinary host memory, and waits until that is done.
    pub fn read<'a, T: Pod>(&self, from: impl Into<Slice<'a, T>>, to: &mut [T]) -> Result<()> {
        let from = from.into();
        check_lengths(from.len(), to.len())?;
        self.order(from.memory, Access::Read)?;
        let to = Raw::from_mut(to);
        // SAFETY: both ranges are that long, and stay borrowed until the copy is done.
        unsafe { self.queue().copy_now(from.address, to, from.bytes())? };
        let block = Identity::of(&from.memory.block);
        self.queue().caller().take_mistake(Some(block))
    }

    /// Sets every element to `value`.
    ///
    /// This only queues the work if the range starts on a multiple of 8 bytes and `value`
    /// repeats one byte or one 32-bit word. Otherwise it first uploads a sample.
    pub fn fill<'a, T: Pod>(&self, to: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        let SliceMut(to) = to.into();
        if to.bytes() == 0 {
            return to.memory.check_on(&self.queue().context);
        }
        // HIP 5.2 overruns a short fill that starts between multiples of 8.
        if to.address.0.addr() % 8 != 0 {
            return self.fill_by_copying(to, value);
        }
        let Some(pattern) = pattern(bytemuck::bytes_of(&value)) else {
            return self.fill_by_copying(to, value);
        };
        // SAFETY: the range outlives the fill.
        let fill = || unsafe { self.queue().fill(to.address, to.bytes(), pattern) };
        self.submit(&[(to.memory, Access::Write)], fill)
    }

    /// Copies a sample to the start of a range that is not empty, and doubles it from there.
    fn fill_by_copying<T: Pod>(&self, to: Slice<T>, value: T) -> Result<()> {
        let values = vec![value; to.len().min(SAMPLE_BYTES.div_ceil(size_of::<T>()))];
        let sample = Memory::uploaded(&self.device, &values)?;
        let queue = self.queue();
        let start = to.address;
        let bytes = to.bytes();
        let used = [(&sample, Access::Read), (to.memory, Access::Write)];
        self.submit(&used, || {
            let mut done = size_of_val(values.as_slice());
            // SAFETY: the sample is no longer than the range, and both outlive the copy.
            unsafe { queue.copy(sample.address(), start, done)? };
            while done < bytes {
                // SAFETY: this doubles the filled part, within the range.
                unsafe { queue.copy(start, start.offset(done), done.min(bytes - done))? };
                done *= 2;
            }
            Ok(())
        })
    }

    /// An event that is done when all that is now on this stream is.
    pub fn record(&self) -> Result<Event> {
        self.queue().mark(true).map(Event::new)
    }

    /// Makes later work on this stream wait for `event`. The calling thread goes on.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let ours = &self.queue().context;
        let theirs = &event.mark.queue.context;
        if ours.info.backend != theirs.info.backend {
            fail!(
                Invalid,
                "a stream of {ours} cannot wait for an event of {theirs}"
            );
        }
        self.queue().order_after(&event.mark)
    }

    /// Waits until all that is now on this stream is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue().synchronize()?;
        self.queue().caller().take_mistake(None)
    }

    /// The `hipStream_t` or `CUstream`. The host has none.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        match self.device.backend() {
            Backend::Host => None,
            _ => Some(self.queue().raw.0),
        }
    }

    /// Runs `work`, which queues another library's calls on the raw stream, with the device
    /// current.
    ///
    /// `buffers` is a tuple of what those calls read (`&`) and write (`&mut`). They are ordered
    /// and kept alive as a kernel's arguments are.
    pub fn enqueue<R>(
        &self,
        buffers: impl Arguments,
        work: impl FnOnce(*mut c_void) -> R,
    ) -> Result<R> {
        if self.queue().is_captured_for_replay() {
            fail!(
                Invalid,
                "{} cannot capture another library's calls",
                self.device
            );
        }
        let mut work = Some(work);
        let mut outcome = None;
        let mut run = || {
            if let Some(work) = work.take() {
                outcome = Some(catch_unwind(AssertUnwindSafe(|| work(self.queue().raw.0))));
            }
        };
        let queued = buffers.with(|passed, _| {
            let mut used = Vec::new();
            for span in passed.iter().filter_map(|it| it.span) {
                used.push((span.memory, span.access));
            }
            self.submit(&used, || self.queue().context.driver.enter(&mut run))
        });
        // A panic goes on only now that the buffers know of what was queued before it.
        let result = outcome.map(resume_panic);
        queued?;
        Ok(result.expect("the driver ran the work"))
    }

    /// Orders the stream for work that will be done when its call returns.
    fn order(&self, memory: &Memory, access: Access) -> Result<()> {
        memory.check_on(&self.queue().context)?;
        self.queue().check_runs()?;
        memory.block.uses.claim(self.queue(), access)
    }

    /// Lets `work` queue calls that use this memory, which must be on the stream's device.
    pub(super) fn submit<R>(
        &self,
        used: &[(&Memory, Access)],
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        for (memory, _) in used {
            memory.check_on(&self.queue().context)?;
        }
        self.submit_from_any_device(used, work)
    }

    fn submit_from_any_device<R>(
        &self,
        used: &[(&Memory, Access)],
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let blocks = used.iter().map(|&(memory, access)| (&memory.block, access));
        self.submitter.submit(blocks, &[], work)
    }
}

fn check_lengths(from: usize, to: usize) -> Result<()> {
    if from != to {
        fail!(Invalid, "cannot copy {from} elements into {to}");
    }
    Ok(())
}

/// The byte or the word that a value repeats, if it does.
fn pattern(value: &[u8]) -> Option<Pattern> {
    let first = *value.first()?;
    if value.iter().all(|&byte| byte == first) {
        return Some(Pattern::Byte(first));
    }
    let word = value.first_chunk::<4>()?;
    if value.chunks(4).all(|chunk| chunk == word) {
        return Some(Pattern::Word(u32::from_ne_bytes(*word)));
    }
    None
}

impl Drop for Stream {
    fn drop(&mut self) {
        let queue = self.queue();
        // The main stream goes on, and a captured one has run nothing.
        if queue.is_main() || queue.is_captured() {
            return;
        }
        // Resources forget a stream only once they know that its work is done.
        _ = queue.synchronize();
        self.device.allocator().queues.unregister(queue);
        // Until then, another thread's dropped buffer could still note a use on it.
        _ = queue.synchronize();
        queue.give_back();
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream on {}", self.queue().context)
    }
}
