//! The main loop: starts tasks as tokens and memory allow, and sleeps in one `poll` otherwise.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::budget::{Lock, Share};
use crate::jobserver::Token;
use crate::process::Children;
use crate::runner::{Outcome, Runner};
use crate::slurm::{News, Nodes, Place};
use crate::waiting::{Entry, Needs, Room, Waiting};
use crate::{Cost, Error, Pool, signals};

/// How long children get to end after TERM, before KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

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

struct Assignment<T> {
    entry: Entry<T>,
    reserved: u64,
    _shared: Option<Lock>,
    started: Instant,
    lane: usize,
    node: Option<Place>,
}

struct Done<T, R> {
    assignment: Assignment<T>,
    result: thread::Result<R>,
    outcome: Outcome,
}

type Work<'env, T, R> = &'env (dyn Fn(&T, &mut Runner) -> R + Sync);

/// Tasks that wait or run. See [`Pool::run`].
pub struct Queue<'scope, 'env, T, R> {
    pool: &'env Pool,
    scope: &'scope Scope<'scope, 'env>,
    children: &'env Children,
    work: Work<'env, T, R>,
    waiting: Waiting<T>,
    room: Room,
    /// With these, no command runs on this machine.
    nodes: Option<Nodes<'env>>,
    share: Share,
    /// One for each running task but the first, which runs on the implicit token.
    tokens: Vec<Token<'env>>,
    lanes: Vec<Sender<Assignment<T>>>,
    idle: Vec<usize>,
    report: Sender<Done<T, R>>,
    reports: Receiver<Done<T, R>>,
}

impl<'scope, 'env, T: Clone + Send + 'scope, R: Send + 'scope> Queue<'scope, 'env, T, R> {
    pub(crate) fn new(
        pool: &'env Pool,
        nodes: Option<Nodes<'env>>,
        scope: &'scope Scope<'scope, 'env>,
        children: &'env Children,
        work: Work<'env, T, R>,
    ) -> Self {
        let (report, reports) = mpsc::channel();
        let (tokens, lanes, idle) = Default::default();
        let (waiting, room) = (Waiting::new(), Room::new(usize::MAX, pool.memory()));
        let share = Share::new(pool.shared_budget.clone(), pool.memory());
        Queue {
            pool,
            scope,
            children,
            work,
            waiting,
            room,
            nodes,
            share,
            tokens,
            lanes,
            idle,
            report,
            reports,
        }
    }

    /// Adds a task that is ready to run.
    pub fn push(&mut self, task: T, needs: Needs) {
        self.waiting.push(task, needs);
    }

    /// Drops the waiting tasks that `keep` refuses.
    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.waiting.retain(keep);
    }

    /// Sleeps until something happens. `None` means that no task is left.
    pub fn wait(&mut self) -> Result<Option<Event<T, R>>, Error> {
        loop {
            self.pool.check()?;
            if let Ok(done) = self.reports.try_recv() {
                match self.finish(done) {
                    None => continue,
                    event => return Ok(event),
                }
            }
            let need = self.waiting.next_need().filter(|_| self.running() < self.pool.most);
            if let Some(nodes) = &mut self.nodes {
                if need.is_none() && self.lanes.len() == self.idle.len() {
                    return Ok(None);
                }
                match (nodes.attend()?, need.and_then(|need| Some((need, nodes.place(need)?)))) {
                    (Some(News::Joined), _) => {
                        return Ok(Some(Event::Joined(nodes.slots().min(self.pool.most))));
                    }
                    (Some(News::Left(text)), _) => return Ok(Some(Event::Left(text))),
                    (None, Some((need, node))) => return self.start(need, Some(node)),
                    (None, None) => self.sleep(false)?,
                }
                continue;
            }
            let admitted = need.filter(|&need| self.room.fits(need));
            match admitted {
                // Memory comes first, so that no token is held while waiting for it.
                Some(memory) if !self.share.reserve(memory)? => self.sleep(false)?,
                Some(memory) if self.running() == 0 || self.take_token()? => {
                    return self.start(memory, None);
                }
                None if self.running() == 0 => return Ok(None),
                _ => self.sleep(admitted.is_some())?,
            }
        }
    }

    fn take_token(&mut self) -> Result<bool, Error> {
        Ok(self.pool.server.try_acquire()?.map(|token| self.tokens.push(token)).is_some())
    }

    fn sleep(&self, for_token: bool) -> Result<(), Error> {
        let sources = [self.pool.signals.bell(), self.pool.server.readable()];
        let mut watched = sources.each_ref().map(|fd| PollFd::new(fd, PollFlags::IN));
        match poll(&mut watched[..1 + usize::from(for_token)], None) {
            Ok(_) | Err(Errno::INTR) => self.pool.signals.silence(),
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }

    fn start(&mut self, reserved: u64, node: Option<Place>) -> Result<Option<Event<T, R>>, Error> {
        let lane = self.idle.pop().map_or_else(|| self.open_lane(), Ok)?;
        let entry = self.waiting.start().expect("a task was admitted");
        self.room(&node).enter(reserved);
        let task = entry.task.clone();
        let _shared = self.share.take();
        let assignment =
            Assignment { entry, reserved, _shared, started: Instant::now(), lane, node };
        self.lanes[lane].send(assignment).expect("a lane lives as long as its sender");
        Ok(Some(Event::Started(task)))
    }

    fn room(&mut self, node: &Option<Place>) -> &mut Room {
        match (&mut self.nodes, node) {
            (Some(nodes), Some((number, _))) => nodes.room(*number),
            _ => &mut self.room,
        }
    }

    fn open_lane(&mut self) -> Result<usize, Error> {
        let (assign, assignments) = mpsc::channel::<Assignment<T>>();
        let (children, work, report) = (self.children, self.work, self.report.clone());
        let (server, jobs) = (&self.pool.server, self.pool.jobs());
        thread::Builder::new().spawn_scoped(self.scope, move || {
            for assignment in assignments {
                let channel = assignment.node.as_ref().map(|(_, channel)| channel.clone());
                let mut runner = Runner::new(children, server, jobs, channel);
                let task = &assignment.entry.task;
                let result = catch_unwind(AssertUnwindSafe(|| work(task, &mut runner)));
                let _ = report.send(Done { assignment, result, outcome: runner.outcome });
                signals::ring();
            }
        })?;
        self.lanes.push(assign);
        Ok(self.lanes.len() - 1)
    }

    fn finish(&mut self, done: Done<T, R>) -> Option<Event<T, R>> {
        let Assignment { mut entry, reserved, started, lane, node, .. } = done.assignment;
        let Outcome { cost, out_of_memory, cut_off } = done.outcome;
        self.release(lane);
        self.room(&node).leave(reserved);
        self.waiting.finish(&entry.needs, if cut_off { Cost::default() } else { cost });
        let result = done.result.unwrap_or_else(|panic| resume_unwind(panic));
        entry.spent.add(cost);
        if cut_off {
            self.waiting.push_again(entry);
            return None;
        }
        if out_of_memory && !entry.alone {
            let task = entry.task.clone();
            entry.alone = true;
            self.waiting.push_again(entry);
            return Some(Event::Retrying(task, cost));
        }
        let node = node.map(|(_, channel)| channel.node.clone());
        Some(Event::Finished { task: entry.task, result, cost: entry.spent, started, lane, node })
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

    /// The token goes back even if another task waits, so that a server can shrink its pool.
    fn release(&mut self, lane: usize) {
        self.idle.push(lane);
        self.tokens.pop();
    }
}

impl<T, R> Drop for Queue<'_, '_, T, R> {
    fn drop(&mut self) {
        self.end_steps();
        for (signal, patience) in [(libc::SIGTERM, GRACE), (libc::SIGKILL, Duration::MAX)] {
            self.children.stop(signal);
            while self.running() > 0 {
                let Ok(done) = self.reports.recv_timeout(patience) else { break };
                self.release(done.assignment.lane);
            }
        }
    }
}
