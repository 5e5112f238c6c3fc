//! Points in a stream, to wait for and to time.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use crate::backend::checker::Caller;
use crate::error::{Result, fail};
use crate::resources::queue::Mark;
use crate::resources::queue::waiter::{self, Awaited};
use crate::sync::lock;

/// A point in a stream, made by [`crate::Stream::record`].
///
/// It can be awaited on any executor. Await `&mut event` to keep it for [`Event::since`].
pub struct Event {
    pub(super) mark: Arc<Mark>,
    /// Present once a task has had to wait for it.
    awaited: Option<Arc<Mutex<Awaited>>>,
    /// Whose mistakes a wait for it reports.
    caller: Caller,
}

impl Event {
    pub(super) fn new(mark: Mark) -> Event {
        Event {
            caller: mark.queue.caller(),
            mark: Arc::new(mark),
            awaited: None,
        }
    }

    /// Whether the stream has reached it.
    pub fn is_done(&self) -> Result<bool> {
        if !self.mark.is_done()? {
            return Ok(false);
        }
        self.caller.take_mistake(None)?;
        Ok(true)
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        self.mark.wait()?;
        self.caller.take_mistake(None)
    }

    /// Waits for both events, and gives the device's time between them: zero if `start` is later.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        let ours = &self.mark.queue.context;
        let theirs = &start.mark.queue.context;
        if ours != theirs {
            fail!(
                Invalid,
                "cannot time from an event of {theirs} to one of {ours}"
            );
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are live, timed and done.
        let seconds = unsafe { ours.driver.seconds_between(start.mark.raw, self.mark.raw)? };
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Event>, task: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(awaited) = &self.awaited else {
            if self.is_done()? {
                return Poll::Ready(Ok(()));
            }
            let awaited = Arc::new(Mutex::new(Awaited::Pending(task.waker().clone())));
            waiter::watch(&self.mark, &awaited)?;
            self.awaited = Some(awaited);
            return Poll::Pending;
        };
        match &mut *lock(awaited) {
            Awaited::Done(Ok(())) => Poll::Ready(self.caller.take_mistake(None)),
            Awaited::Done(Err(error)) => Poll::Ready(Err(error.clone())),
            Awaited::Pending(waker) => {
                waker.clone_from(task.waker());
                Poll::Pending
            }
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event on {}", self.mark.queue.context)
    }
}
