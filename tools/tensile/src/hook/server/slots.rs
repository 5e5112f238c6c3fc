//! The server that lets joblib's tasks run as tokens and memory allow.
//!
//! Each slot that Python asks for is a task of an ordinary queue. When the queue starts it, Python
//! is told, and the task sleeps until Python releases the slot. So the queue holds the token and
//! the memory for just as long as it would for a command of its own, and by the same rules.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use hipkiln_io::output::tell;
use hipkiln_jobs::{Cost, Error, Event, Needs, Options, Pool, Queue, Runner};

use super::wire::{Reply, Request, unexpected_request};

/// Where Python runs the tasks.
#[derive(Clone, Copy, PartialEq)]
pub enum Workers {
    Threads,
    Processes,
}

struct Slot {
    number: u64,
    /// Gives the task's peak memory when Python releases the slot, and closes if Python has gone.
    released: Mutex<Receiver<u64>>,
}

/// What the thread that reads requests tells the thread that drives the queue.
enum Change {
    Requested(Arc<Slot>),
    Released,
}

pub fn serve(workers: Workers) -> anyhow::Result<()> {
    let pool = Pool::new(Options::default())?;
    if let Some(warning) = pool.warning() {
        Reply::Warning(warning).send();
    }
    let jobs = Some(pool.jobs() as u64);
    Reply::Ready { jobs }.send();

    let mut needs = Needs::default();
    if workers == Workers::Threads {
        needs.memory = Some(0);
    }
    let running = Arc::new(AtomicUsize::new(0));
    let (sender, changes) = mpsc::channel();
    let shared = running.clone();
    thread::Builder::new().spawn(move || listen(sender, &shared))?;
    Ok(pool.run(hold, |queue| drive(queue, needs, &changes, &running))?)
}

/// The work of a task, which is to keep its token and memory until Python has done with them.
fn hold(slot: &Arc<Slot>, runner: &mut Runner) {
    let released = slot.released.lock().expect("only this task uses the lock");
    let mut cost = Cost::default();
    cost.peak_rss_bytes = released.recv().unwrap_or(0);
    runner.add_cost(cost);
}

/// Runs the queue until Python has gone.
///
/// A new request cannot wake [`Queue::wait`], so that is only called while the queue has something
/// to report: a slot that is yet to start, behind which a new one would wait anyway, or a slot that
/// has been released. At other times this thread sleeps on `changes`.
fn drive(
    queue: &mut Queue<Arc<Slot>, ()>,
    needs: Needs,
    changes: &Receiver<Change>,
    running: &AtomicUsize,
) -> Result<(), Error> {
    let mut requested = 0u64;
    let mut started = 0u64;
    let mut released = 0u64;
    let mut finished = 0u64;
    loop {
        let queue_has_news = started < requested || finished < released;
        let change = if queue_has_news {
            changes.try_recv()
        } else {
            changes.recv().map_err(TryRecvError::from)
        };
        match change {
            Ok(Change::Requested(slot)) => {
                requested += 1;
                queue.push(slot, needs);
            }
            Ok(Change::Released) => released += 1,
            Err(TryRecvError::Disconnected) => return Ok(()),
            Err(TryRecvError::Empty) => match queue.wait()? {
                Some(Event::Started(slot)) => {
                    started += 1;
                    running.fetch_add(1, Ordering::SeqCst);
                    Reply::Granted { slot: slot.number }.send();
                }
                Some(Event::Finished { .. }) => {
                    finished += 1;
                    running.fetch_sub(1, Ordering::SeqCst);
                }
                Some(Event::Waiting(text)) => tell(format_args!("hipkiln: joblib: {text}")),
                _ => {}
            },
        }
    }
}

/// Passes requests on until the input ends, and then sees to it that the server ends.
fn listen(changes: Sender<Change>, running: &AtomicUsize) {
    let mut open_slots = HashMap::new();
    if let Err(error) = read_requests(&changes, &mut open_slots) {
        tell(format_args!("hipkiln: error: {error}"));
    }
    // From here on `drive` returns after its next event, and every running task gives it one.
    drop(changes);
    drop(open_slots);
    // With no task running, the queue may be waiting for another process's memory, and no event
    // need ever come. But then it holds no token either, and the kernel frees its locks.
    if running.load(Ordering::SeqCst) == 0 {
        std::process::exit(0);
    }
}

fn read_requests(
    changes: &Sender<Change>,
    open_slots: &mut HashMap<u64, Sender<u64>>,
) -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut number = 0;
    // A send below fails only if the queue has failed, and the server is then about to end.
    while let Some(request) = Request::read(&mut input)? {
        match request {
            Request::Acquire => {
                let (release, released) = mpsc::channel();
                number += 1;
                open_slots.insert(number, release);
                let slot = Slot {
                    number,
                    released: Mutex::new(released),
                };
                let _ = changes.send(Change::Requested(Arc::new(slot)));
            }
            Request::Release {
                slot,
                peak_rss_bytes,
            } => {
                let release = open_slots.remove(&slot).ok_or_else(unexpected_request)?;
                let _ = release.send(peak_rss_bytes);
                let _ = changes.send(Change::Released);
            }
            _ => return Err(unexpected_request()),
        }
    }
    Ok(())
}
