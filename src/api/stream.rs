//! Streams: copies and fills, in order.

use std::ffi::c_void;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use crate::api::memory::{Memory, Source};
use crate::backend::checker::Party;
use crate::backend::{Pattern, Raw};
use crate::error::fail;
use crate::resources::queue::Queue;
use crate::resources::uses::Access;
use crate::{Arguments, Backend, Device, Event, Pod, Result, Slice, SliceMut};

/// Work that runs in order, and beside the work of other streams.
///
/// Where two streams use one buffer and one of them writes it, the later work waits for all that
/// the other stream has queued so far. Dropping any but a device's main stream waits for it.
pub struct Stream {
    pub(crate) queue: Arc<Queue>,
    device: Device,
    /// Whether the stream ends with this value.
    is_owner: bool,
}

impl Device {
    /// The main stream, which calls that name no stream use.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::borrowed(self, self.main_queue()?.clone()))
    }

    /// A further stream.
    pub fn new_stream(&self) -> Result<Stream> {
        Ok(Stream::owning(self, Queue::new(self.context())?))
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
        Ok(Stream::owning(
            self,
            Queue::imported(self.context(), Raw(raw)),
        ))
    }
}

impl Stream {
    fn owning(device: &Device, queue: Arc<Queue>) -> Stream {
        Stream {
            queue: device.register(queue),
            device: device.clone(),
            is_owner: true,
        }
    }

    pub(crate) fn borrowed(device: &Device, queue: Arc<Queue>) -> Stream {
        Stream {
            queue,
            device: device.clone(),
            is_owner: false,
        }
    }

    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues a copy between buffers and pinned memory, in any direction.
    ///
    /// One of the two may be a buffer on another GPU of the same back end.
    pub fn copy<'a, T: Pod>(
        &self,
        from: impl Into<Slice<'a, T>>,
        to: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (from, SliceMut(to)) = (from.into(), to.into());
        check_lengths(from.len(), to.len())?;
        let (ours, other) = if from.memory.device == self.device {
            (&from, &to)
        } else {
            (&to, &from)
        };
        ours.memory.check_on(&self.queue.context)?;
        let is_peer = other.memory.device.backend() == self.device.backend()
            && !matches!(other.memory.source, Source::Pinned);
        if !is_peer {
            other.memory.check_on(&self.queue.context)?;
        }
        let used = [
            (&from.memory.block, Access::Read),
            (&to.memory.block, Access::Write),
        ];
        // SAFETY: both ranges are that long, and outlive the copy.
        self.queue.submit(used.into_iter(), &[], || unsafe {
            self.queue.copy(from.address, to.address, to.bytes())
        })
    }

    /// Copies from ordinary host memory, and waits until that is done.
    pub fn write<'a, T: Pod>(&self, from: &[T], to: impl Into<SliceMut<'a, T>>) -> Result<()> {
        let SliceMut(to) = to.into();
        check_lengths(from.len(), to.len())?;
        let from = Raw(from.as_ptr().cast_mut().cast());
        self.order(to.memory, Access::Write)?;
        // SAFETY: both ranges are that long, and stay borrowed until the copy is done.
        unsafe { self.queue.copy_now(from, to.address, to.bytes()) }
    }

    /// Copies to ordinary host memory, and waits until that is done.
    pub fn read<'a, T: Pod>(&self, from: impl Into<Slice<'a, T>>, to: &mut [T]) -> Result<()> {
        let from = from.into();
        check_lengths(from.len(), to.len())?;
        self.order(from.memory, Access::Read)?;
        // SAFETY: both ranges are that long, and stay borrowed until the copy is done.
        unsafe {
            self.queue
                .copy_now(from.address, Raw(to.as_mut_ptr().cast()), from.bytes())?
        };
        Party::new(Some(&self.queue)).ask(Some(&from.memory.block))
    }

    /// Sets every element to `value`.
    ///
    /// This only queues the work if the range starts on a multiple of 8 bytes and `value`
    /// repeats one byte or one 32-bit word. Otherwise it first uploads a sample.
    pub fn fill<'a, T: Pod>(&self, to: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        let SliceMut(to) = to.into();
        let (queue, start, bytes) = (&self.queue, to.address, to.bytes());
        match pattern(bytemuck::bytes_of(&value)) {
            _ if bytes == 0 => to.memory.check_on(&queue.context),
            // HIP 5.2 overruns a short fill that starts between multiples of 8.
            Some(pattern) if start.0.addr() % 8 == 0 => {
                // SAFETY: the range outlives the fill.
                self.submit(&[(to.memory, Access::Write)], || unsafe {
                    queue.fill(start, bytes, pattern)
                })
            }
            _ => {
                let sample = vec![value; to.len().min((64usize << 10).div_ceil(size_of::<T>()))];
                let (mut done, sample) = (size_of_val(&*sample), self.device.upload(&sample)?);
                self.submit(
                    &[(&sample.memory, Access::Read), (to.memory, Access::Write)],
                    || {
                        // SAFETY: the sample is no longer than the range, and both outlive the copy.
                        unsafe { queue.copy(sample.memory.address, start, done)? };
                        while done < bytes {
                            // SAFETY: this doubles the filled part, within the range.
                            unsafe {
                                queue.copy(start, start.offset(done), done.min(bytes - done))?
                            };
                            done *= 2;
                        }
                        Ok(())
                    },
                )
            }
        }
    }

    /// An event that is done when all that is now on this stream is.
    pub fn record(&self) -> Result<Event> {
        self.queue.mark(true).map(Event::new)
    }

    /// Makes later work on this stream wait for `event`. The calling thread goes on.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let (ours, theirs) = (&self.queue.context, &event.mark.queue.context);
        if ours.info.backend != theirs.info.backend {
            fail!(
                Invalid,
                "a stream of {ours} cannot wait for an event of {theirs}"
            );
        }
        self.queue.order_after(&event.mark)
    }

    /// Waits until all that is now on this stream is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()?;
        Party::new(Some(&self.queue)).ask(None)
    }

    /// The `hipStream_t` or `CUstream`. The host has none.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        (self.queue.context.info.backend != Backend::Host).then_some(self.queue.raw.0)
    }

    /// Runs `work`, which queues another library's calls on the raw stream, with the device current.
    ///
    /// `buffers` is a tuple of what those calls read (`&`) and write (`&mut`). They are ordered
    /// and kept alive as a kernel's arguments are.
    pub fn enqueue<R>(
        &self,
        buffers: impl Arguments,
        work: impl FnOnce(*mut c_void) -> R,
    ) -> Result<R> {
        if self
            .queue
            .capture
            .as_ref()
            .is_some_and(|capture| capture.calls().is_some())
        {
            fail!(
                Invalid,
                "{} cannot capture another library's calls",
                self.device
            );
        }
        let (mut work, mut result) = (Some(work), None);
        let mut run = || {
            result = work
                .take()
                .map(|work| catch_unwind(AssertUnwindSafe(|| work(self.queue.raw.0))))
        };
        let queued = buffers.with(|passed, _| {
            let memories: Vec<_> = passed
                .iter()
                .filter_map(|it| it.span.map(|it| (it.memory, it.access)))
                .collect();
            self.submit(&memories, || self.queue.context.driver.enter(&mut run))
        });
        // A panic goes on only now that the buffers know of what was queued before it.
        let result = result.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)));
        queued.map(|()| result.expect("the driver ran the work"))
    }

    /// Orders the stream for work that will be done when its call returns.
    fn order(&self, memory: &Memory, access: Access) -> Result<()> {
        memory.check_on(&self.queue.context)?;
        self.queue.check_runs()?;
        memory.uses.claim(&self.queue, access)
    }

    fn submit<R>(&self, used: &[(&Memory, Access)], work: impl FnOnce() -> Result<R>) -> Result<R> {
        used.iter()
            .try_for_each(|(memory, _)| memory.check_on(&self.queue.context))?;
        self.queue.submit(
            used.iter().map(|&(memory, access)| (&memory.block, access)),
            &[],
            work,
        )
    }
}

fn check_lengths(from: usize, to: usize) -> Result<()> {
    if from != to {
        fail!(Invalid, "cannot copy {from} elements into {to}");
    }
    Ok(())
}

fn pattern(value: &[u8]) -> Option<Pattern> {
    if value.iter().all(|&byte| byte == value[0]) {
        return value.first().copied().map(Pattern::Byte);
    }
    let word = value.first_chunk::<4>()?;
    value
        .chunks(4)
        .all(|chunk| chunk == word)
        .then(|| Pattern::Word(u32::from_ne_bytes(*word)))
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Resources forget a stream only once they know that its work is done.
        if self.is_owner {
            _ = self.queue.synchronize();
            self.device.unregister(&self.queue);
            // Until then, another thread's dropped buffer could still note a use on it.
            _ = self.queue.synchronize();
            self.queue.give_back();
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream on {}", self.queue.context)
    }
}
