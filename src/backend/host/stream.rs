//! A stream on the CPU: a thread that works through a channel.

use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::time::Instant;

use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

/// Kernels run on a stream's stack and on the pool's, with all their local arrays.
pub(super) const STACK_BYTES: usize = 8 << 20;

enum Step {
    Work(Box<dyn FnOnce() -> Result<()> + Send>),
    Signal(Event),
}

/// Its thread ends once this is dropped and the work is done.
pub(super) struct Stream(mpsc::Sender<Step>);

impl Stream {
    pub(super) fn new() -> Result<Stream> {
        let (sender, steps) = mpsc::channel();
        std::thread::Builder::new()
            .name("hipkiln-stream".into())
            .stack_size(STACK_BYTES)
            .spawn(move || work_through(steps))
            .map_err(Error::no_thread)?;
        Ok(Stream(sender))
    }

    pub(super) fn push(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.send(Step::Work(Box::new(work)))
    }

    pub(super) fn record(&self) -> Result<Event> {
        let event = Event::default();
        self.send(Step::Signal(event.clone()))?;
        Ok(event)
    }

    fn send(&self, step: Step) -> Result<()> {
        self.0
            .send(step)
            .map_err(|_| ErrorKind::Driver.error("the stream's thread has ended"))
    }
}

fn work_through(steps: mpsc::Receiver<Step>) {
    // As on a GPU, a fault stays: nothing runs on what a failed kernel left behind.
    let mut fault: Option<Error> = None;
    for step in steps {
        match (step, &fault) {
            (Step::Work(work), None) => fault = work().err(),
            (Step::Work(_), Some(_)) => {}
            (Step::Signal(event), None) => event.set(Ok(Instant::now())),
            (Step::Signal(event), Some(fault)) => event.set(Err(fault.clone())),
        }
    }
}

/// A point in a stream. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Event(Arc<Signal>);

#[derive(Default)]
struct Signal {
    /// When the stream reached the point, or the fault that it had met by then.
    outcome: Mutex<Option<Result<Instant>>>,
    is_set: Condvar,
}

impl Event {
    fn set(&self, outcome: Result<Instant>) {
        *lock(&self.0.outcome) = Some(outcome);
        self.0.is_set.notify_all();
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        match &*lock(&self.0.outcome) {
            None => Ok(false),
            Some(Ok(_)) => Ok(true),
            Some(Err(fault)) => Err(fault.clone()),
        }
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.wait_for_time()?;
        Ok(())
    }

    /// Waits, and says when the stream reached the point.
    pub(super) fn wait_for_time(&self) -> Result<Instant> {
        let Signal { outcome, is_set } = &*self.0;
        let mut outcome = lock(outcome);
        loop {
            if let Some(outcome) = &*outcome {
                return outcome.clone();
            }
            outcome = is_set.wait(outcome).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
