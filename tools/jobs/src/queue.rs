//! The main loop: starts tasks as tokens and memory allow, and sleeps in one `poll` otherwise.

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crate::cost::Cost;
use crate::local::{Admission, Local, MemoryWait, Permit};
use crate::process::GRACE;
use crate::ready::{Needs, QueuedTask, Ready, Site};
use crate::runner::{Context, Outcome, Runner};
use crate::slurm::{NodeEvent, Nodes, Placement};
use crate::{Error, open_files, signals, wakeup};

/// What has happened to a task, or to a node.
#[non_exhaustive]
pub enum Event<T, R> {
    /// It has a token and is running.
    Started(T),
    /// It ran out of memory at this cost, and will run once more, alone.
    Retrying(T, Cost),
    /// A node has joined, and this many tasks can now run at once.
    Joined(usize),
    /// A node was lost or is unfit, as this text says. Its tasks will run again.
    Left(String),
    /// A wait has lasted long enough to tell the user, in this text, what it is for.
    Waiting(String),
    /// One piece of [`BackgroundWork`] or more has ended.
    BackgroundWorkEnded,
    /// It has ended.
    #[non_exhaustive]
    Finished {
        /// The task.
        task: T,
        /// What the work returned.
        result: R,
        /// What its commands used, in all its attempts.
        cost: Cost,
        /// When its last attempt began.
        started: Instant,
        /// The thread that ran it, from 0. A lane runs one task at a time.
        lane: usize,
        /// The node that ran its last attempt, unless this machine did.
        node: Option<Arc<str>>,
    },
}

/// Work that another thread does without a token, and that the queue waits for. It ends when
/// this is dropped.
pub struct BackgroundWork(Sender<()>);

impl Drop for BackgroundWork {
    fn drop(&mut self) {
        let _ = self.0.send(());
        signals::wake();
    }
}

struct Assignment<T> {
    entry: QueuedTask<T>,
    reserved: u64,
    /// A task on a node has none.
    permit: Option<Permit>,
    started: Instant,
    lane: usize,
    node: Option<Placement>,
}

struct Done<T, R> {
    assignment: Assignment<T>,
    result: thread::Result<R>,
    outcome: Outcome,
}

type Work<'env, T, R> = &'env (dyn Fn(&T, &mut Runner) -> R + Sync);

/// Tasks that wait or run. See [`Pool::run`](crate::Pool::run).
pub struct Queue<'scope, 'env, T, R> {
    context: &'env Context<'env>,
    scope: &'scope Scope<'scope, 'env>,
    work: Work<'env, T, R>,
    ready: Ready<T>,
    local: Local<'env>,
    /// With these, only the tasks that ask for it run on this machine.
    nodes: Option<Nodes<'env>>,
    memory_wait: MemoryWait,
    lanes: Vec<Sender<Assignment<T>>>,
    idle: Vec<usize>,
    report: Sender<Done<T, R>>,
    reports: Receiver<Done<T, R>>,
    wait_texts: Receiver<String>,
    /// How many pieces of [`BackgroundWork`] have begun, and are not known to have ended.
    background: usize,
    end_background: Sender<()>,
    background_ends: Receiver<()>,
}

impl<'scope, 'env, T: Clone + Send + 'scope, R: Send + 'scope> Queue<'scope, 'env, T, R> {
    pub(crate) fn new(
        context: &'env Context<'env>,
        wait_texts: Receiver<String>,
        local: Local<'env>,
        nodes: Option<Nodes<'env>>,
        scope: &'scope Scope<'scope, 'env>,
        work: Work<'env, T, R>,
    ) -> Self {
        let (report, reports) = mpsc::channel();
        let (end_background, background_ends) = mpsc::channel();
        Queue {
            context,
            scope,
            work,
            ready: Ready::new(),
            local,
            nodes,
            memory_wait: MemoryWait::default(),
            lanes: Vec::new(),
            idle: Vec::new(),
            report,
            reports,
            wait_texts,
            background: 0,
            end_background,
            background_ends,
        }
    }

    /// Adds a task that is ready to run.
    pub fn push(&mut self, task: T, needs: Needs) {
        let site = if needs.local || self.nodes.is_none() {
            Site::Local
        } else {
            Site::Nodes
        };
        self.ready.push(task, needs, site);
    }

    /// Keeps the queue waiting, even if it has no task, until the result is dropped.
    pub fn background_work(&mut self) -> BackgroundWork {
        self.background += 1;
        BackgroundWork(self.end_background.clone())
    }

    /// Drops the waiting tasks that `keep` refuses.
    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.ready.retain(keep);
    }

    /// Sleeps until something happens. `None` means that no task or background work is left.
    pub fn wait(&mut self) -> Result<Option<Event<T, R>>, Error> {
        loop {
            if let Some(signal) = signals::caught() {
                return Err(Error::Interrupted(signal));
            }
            if let Ok(text) = self.wait_texts.try_recv() {
                return Ok(Some(Event::Waiting(text)));
            }
            if let Ok(done) = self.reports.try_recv() {
                match self.finish(done) {
                    None => continue,
                    event => return Ok(event),
                }
            }
            if let Some(event) = self.advance_nodes()? {
                return Ok(Some(event));
            }
            let mut for_token = false;
            let mut for_memory = false;
            if let Some(need) = self.ready.next_need(Site::Local) {
                match self.local.admit(need)? {
                    Admission::Granted(permit) => {
                        return self.start(need, Some(permit), None).map(Some);
                    }
                    Admission::Limited(text) => return Ok(Some(Event::Waiting(text))),
                    Admission::NeedsToken => for_token = true,
                    Admission::NeedsMemory => for_memory = true,
                    Admission::Full | Admission::NeedsSlot => {}
                }
            } else {
                self.local.cancel();
                let is_idle = self.running() == 0 && self.background == 0;
                if is_idle && self.ready.next_need(Site::Nodes).is_none() {
                    return Ok(None);
                }
            }
            let ended = self.background_ends.try_iter().count();
            if ended > 0 {
                self.background -= ended;
                return Ok(Some(Event::BackgroundWorkEnded));
            }
            let stalled = for_memory && self.running() == 0;
            if let Some(text) = self.memory_wait.update(stalled, &self.local) {
                return Ok(Some(Event::Waiting(text)));
            }
            self.sleep(for_token)?;
        }
    }

    /// Starts a task on a node, or reports a change among the nodes.
    ///
    /// The nodes are left alone while they have no work, so that local tasks neither start a step
    /// nor fail for want of one.
    fn advance_nodes(&mut self) -> Result<Option<Event<T, R>>, Error> {
        let need = self.ready.next_need(Site::Nodes);
        let has_work = need.is_some() || self.running() > self.local.running();
        if !has_work {
            return Ok(None);
        }
        let Some(nodes) = &mut self.nodes else {
            return Ok(None);
        };
        match nodes.update()? {
            Some(NodeEvent::Joined) => return Ok(Some(Event::Joined(nodes.slots()))),
            Some(NodeEvent::Left(text)) => return Ok(Some(Event::Left(text))),
            None => {}
        }
        let Some(need) = need else { return Ok(None) };
        let Some(node) = nodes.place(need) else {
            return Ok(None);
        };
        nodes.capacity(node.0).enter(need);
        self.start(need, None, Some(node)).map(Some)
    }

    fn sleep(&self, for_token: bool) -> Result<(), Error> {
        let woken = self.context.signals.wakeup();
        let sources = [woken.as_fd(), self.context.server.readable()];
        wakeup::sleep(
            &sources[..1 + usize::from(for_token)],
            self.memory_wait.deadline(),
        )?;
        woken.clear();
        Ok(())
    }

    fn start(
        &mut self,
        reserved: u64,
        permit: Option<Permit>,
        node: Option<Placement>,
    ) -> Result<Event<T, R>, Error> {
        let lane = self.idle.pop().map_or_else(|| self.open_lane(), Ok)?;
        let site = if node.is_some() {
            Site::Nodes
        } else {
            Site::Local
        };
        let entry = self.ready.start(site).expect("a task was admitted");
        let task = entry.task.clone();
        let assignment = Assignment {
            entry,
            reserved,
            permit,
            started: Instant::now(),
            lane,
            node,
        };
        self.lanes[lane]
            .send(assignment)
            .expect("a lane lives as long as its sender");
        self.memory_wait.update(false, &self.local);
        Ok(Event::Started(task))
    }

    fn open_lane(&mut self) -> Result<usize, Error> {
        // The tasks of nodes open files here too. They need few, so they are never held back.
        let _ = open_files::allow(self.lanes.len() + 1);
        let (assign, assignments) = mpsc::channel::<Assignment<T>>();
        let context = self.context;
        let work = self.work;
        let report = self.report.clone();
        thread::Builder::new().spawn_scoped(self.scope, move || {
            for mut assignment in assignments {
                let channel = assignment.node.as_ref().map(|(_, channel)| channel.clone());
                let mut runner = Runner::new(context, channel);
                let task = &assignment.entry.task;
                let result = catch_unwind(AssertUnwindSafe(|| work(task, &mut runner)));
                // This cannot be left to the queue, whose thread may be busy in a nested one.
                assignment.permit = None;
                let _ = report.send(Done {
                    assignment,
                    result,
                    outcome: runner.outcome,
                });
                signals::wake();
            }
        })?;
        self.lanes.push(assign);
        Ok(self.lanes.len() - 1)
    }

    fn finish(&mut self, done: Done<T, R>) -> Option<Event<T, R>> {
        self.release(&done.assignment);
        let Assignment {
            mut entry,
            started,
            lane,
            node,
            ..
        } = done.assignment;
        let Outcome {
            cost,
            out_of_memory,
            cut_off,
        } = done.outcome;
        self.ready
            .finish(&entry.needs, if cut_off { Cost::default() } else { cost });
        let result = done.result.unwrap_or_else(|panic| resume_unwind(panic));
        entry.spent.add(cost);
        if cut_off {
            self.ready.push_again(entry);
            return None;
        }
        if out_of_memory && !entry.alone {
            let task = entry.task.clone();
            entry.alone = true;
            self.ready.push_again(entry);
            return Some(Event::Retrying(task, cost));
        }
        let node = node.map(|(_, channel)| channel.node.clone());
        Some(Event::Finished {
            task: entry.task,
            result,
            cost: entry.spent,
            started,
            lane,
            node,
        })
    }
}

impl<T, R> Queue<'_, '_, T, R> {
    /// Ends the steps on the nodes, and returns the CPU seconds that they used besides the tasks'.
    pub fn end_steps(&mut self) -> f64 {
        self.nodes.as_mut().map_or(0.0, Nodes::end)
    }

    fn running(&self) -> usize {
        self.lanes.len() - self.idle.len()
    }

    fn release(&mut self, ended: &Assignment<T>) {
        self.idle.push(ended.lane);
        match (&mut self.nodes, &ended.node) {
            (Some(nodes), Some((number, _))) => nodes.capacity(*number).leave(ended.reserved),
            _ => self.local.release(ended.reserved),
        }
    }
}

impl<T, R> Drop for Queue<'_, '_, T, R> {
    fn drop(&mut self) {
        self.end_steps();
        for (signal, timeout) in [(libc::SIGTERM, GRACE), (libc::SIGKILL, Duration::MAX)] {
            self.context.children.stop(signal);
            while self.running() > 0 {
                let Ok(done) = self.reports.recv_timeout(timeout) else {
                    break;
                };
                self.release(&done.assignment);
            }
        }
    }
}
