//! Wakes the tasks that await events. A thread sleeps in the driver for them, so any executor will do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::resources::queue::{Mark, Queue};
use crate::{ErrorKind, Result, lock};

/// What an awaited event shares with the thread that waits for it.
pub(crate) enum Awaited {
    Pending(Waker),
    Done(Result<()>),
}

/// The awaited events of one stream. They end in order, so one thread usually serves them all.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<State>);

#[derive(Default)]
struct State {
    /// By epoch, and then by address, as marks that threads make at once may share an epoch.
    pending: BTreeMap<(u64, usize), Waiter>,
    /// The epoch that each thread sleeps for.
    served: Vec<u64>,
}

type Waiter = (Arc<Mark>, Arc<Mutex<Awaited>>);

/// Arranges that `awaited` learns when the stream has reached `mark`.
pub(crate) fn watch(mark: Arc<Mark>, awaited: Arc<Mutex<Awaited>>) -> Result<()> {
    let (queue, epoch) = (mark.queue.clone(), mark.epoch);
    let mut state = lock(&queue.waiters.0);
    if state.served.iter().any(|&served| served < epoch) {
        state
            .pending
            .insert((epoch, Arc::as_ptr(&mark).addr()), (mark, awaited));
        return Ok(());
    }
    // Every thread that there is sleeps for a later event, and would wake this task too late.
    let (thread, served) = (
        std::thread::Builder::new().name("hipkiln-await".into()),
        queue.clone(),
    );
    if let Err(cause) = thread.spawn(move || serve(served, (mark, awaited))) {
        return Err(ErrorKind::Driver.error(format_args!("cannot start a thread: {cause}")));
    }
    state.served.push(epoch);
    Ok(())
}

fn serve(queue: Arc<Queue>, first: Waiter) {
    let (mut next, mut queue) = (Some(first), Some(queue));
    while let (Some((mark, awaited)), Some(held)) = (next, queue) {
        let outcome = mark.sleep();
        let mut state = lock(&held.waiters.0);
        if let Some(ours) = state.served.iter().position(|&served| served == mark.epoch) {
            state.served.swap_remove(ours);
        }
        next = state.pending.pop_first().map(|(_, waiter)| waiter);
        state
            .served
            .extend(next.as_ref().map(|(mark, _)| mark.epoch));
        drop(state);
        // The woken task may end the process, so this thread must be out of the driver by then.
        queue = next.is_some().then_some(held);
        drop(mark);
        let before = std::mem::replace(&mut *lock(&awaited), Awaited::Done(outcome));
        if let Awaited::Pending(waker) = before {
            waker.wake();
        }
    }
}
