//! Wakes the tasks that await events. A thread sleeps in the driver for them, so any executor
//! will do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use super::Mark;
use crate::error::{Error, Result};
use crate::sync::lock;

/// What an awaited event shares with the thread that waits for it.
pub(crate) enum Awaited {
    Pending(Waker),
    Done(Result<()>),
}

/// The awaited events of one stream. They end in order, so one thread usually serves them all.
#[derive(Default)]
pub(super) struct Waiters(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    /// By epoch, and then by address, as marks that threads make at once may share an epoch.
    pending: BTreeMap<(u64, usize), Waiter>,
    /// The epoch that each thread sleeps for.
    served: Vec<u64>,
}

struct Waiter {
    mark: Arc<Mark>,
    awaited: Arc<Mutex<Awaited>>,
}

/// Arranges that `awaited` learns when the stream has reached `mark`.
pub(crate) fn watch(mark: &Arc<Mark>, awaited: &Arc<Mutex<Awaited>>) -> Result<()> {
    let waiter = Waiter {
        mark: mark.clone(),
        awaited: awaited.clone(),
    };
    let mut backlog = lock(&mark.queue.waiters.0);
    if backlog.served.iter().any(|&served| served < mark.epoch) {
        let key = (mark.epoch, Arc::as_ptr(mark).addr());
        backlog.pending.insert(key, waiter);
        return Ok(());
    }
    // Every thread that there is sleeps for a later event, and would wake this task too late.
    std::thread::Builder::new()
        .name("hipkiln-await".into())
        .spawn(move || serve(waiter))
        .map_err(Error::no_thread)?;
    backlog.served.push(mark.epoch);
    Ok(())
}

fn serve(first: Waiter) {
    let mut next = Some(first);
    while let Some(Waiter { mark, awaited }) = next {
        let outcome = mark.sleep();
        next = lock(&mark.queue.waiters.0).next_after(mark.epoch);
        // The woken task may end the process, so this thread must be out of the driver by then.
        drop(mark);
        let before = std::mem::replace(&mut *lock(&awaited), Awaited::Done(outcome));
        if let Awaited::Pending(waker) = before {
            waker.wake();
        }
    }
}

impl Backlog {
    /// Gives the thread that has slept for `epoch` its next event, if there is one.
    fn next_after(&mut self, epoch: u64) -> Option<Waiter> {
        if let Some(index) = self.served.iter().position(|&served| served == epoch) {
            self.served.swap_remove(index);
        }
        let (_, next) = self.pending.pop_first()?;
        self.served.push(next.mark.epoch);
        Some(next)
    }
}
