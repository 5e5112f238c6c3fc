//! Points in a stream, to wait for and to time.

use std::fmt;
use std::time::Duration;

use crate::Result;
use crate::error::fail;
use crate::queue::Mark;

/// A point in a stream, made by [`crate::Stream::record`].
pub struct Event(pub(crate) Mark);

impl Event {
    /// Whether the stream has reached it.
    pub fn is_done(&self) -> Result<bool> {
        self.0.is_done()
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        self.0.wait()
    }

    /// Waits for both events, and gives the device's time between them: zero if `start` is later.
    pub fn since(&self, start: &Event) -> Result<Duration> {
        let (ours, theirs) = (&self.0.queue.context, &start.0.queue.context);
        if ours != theirs {
            fail!(Invalid, "cannot time from an event of {theirs} to one of {ours}");
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are live, timed and done.
        let seconds = unsafe { ours.driver.seconds_between(start.0.raw, self.0.raw)? };
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event on {}", self.0.queue.context)
    }
}
