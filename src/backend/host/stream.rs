//! A stream on the CPU: a thread that works through a channel.

use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::time::Instant;

use super::{STACK_BYTES, no_thread};
use crate::{ErrorKind, Result, lock};

enum Step {
    Work(Box<dyn FnOnce() -> Result<()> + Send>),
    Signal(Event),
}

/// Its thread ends once this is dropped and the work is done.
pub(super) struct Stream(mpsc::Sender<Step>);

impl Stream {
    pub(super) fn new() -> Result<Stream> {
        let (sender, steps) = mpsc::channel();
        let work_through = move || {
            // As on a GPU, a fault stays: nothing runs on what a failed kernel left behind.
            let mut state = Ok(());
            for step in steps {
                match step {
                    Step::Work(work) => state = state.and_then(|()| work()),
                    Step::Signal(event) => event.set(state.clone().map(|()| Instant::now())),
                }
            }
        };
        let thread = std::thread::Builder::new().name("hipkiln-stream".into());
        thread
            .stack_size(STACK_BYTES)
            .spawn(work_through)
            .map_err(no_thread)?;
        Ok(Stream(sender))
    }

    pub(super) fn push(&self, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.send(Step::Work(Box::new(work)))
    }

    pub(super) fn record(&self) -> Result<Event> {
        let event = Event::default();
        self.send(Step::Signal(event.clone())).map(|()| event)
    }

    fn send(&self, step: Step) -> Result<()> {
        self.0
            .send(step)
            .map_err(|_| ErrorKind::Driver.error("the stream's thread has ended"))
    }
}

/// When a stream reached a point, or the fault that it had met by then.
#[derive(Clone, Default)]
pub(super) struct Event(Arc<(Mutex<Option<Result<Instant>>>, Condvar)>);

impl Event {
    fn set(&self, outcome: Result<Instant>) {
        *lock(&self.0.0) = Some(outcome);
        self.0.1.notify_all();
    }

    pub(super) fn get(&self) -> Option<Result<Instant>> {
        lock(&self.0.0).clone()
    }

    pub(super) fn wait(&self) -> Result<Instant> {
        let mut outcome = lock(&self.0.0);
        loop {
            if let Some(outcome) = &*outcome {
                return outcome.clone();
            }
            outcome = self
                .0
                .1
                .wait(outcome)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }
}
