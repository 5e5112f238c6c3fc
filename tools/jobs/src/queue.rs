//! The main loop: starts tasks as tokens and memory allow, and sleeps in one `poll` otherwise.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::budget::{Lock, Share};
use crate::jobserver::Token;
use crate::process::{Children, Runner};
use crate::waiting::{Entry, Needs, Waiting};
use crate::{Cost, Error, Pool, signals};

/// How long children get to end after TERM, before KILL.
const GRACE: Duration = Duration::from_secs(2);

/// What has happened to a task.
#[non_exhaustive]
pub enum Event<T, R> {
    /// It has a token and is running.
    Started(T),
    /// It ran out of memory at this cost, and will run once more, alone.
    Retrying(T, Cost),
    /// It has ended.
    #[non_exhaustive]
    Finished {
        /// The task.
        task: T,
        /// What the work returned.
        result: R,
        /// What its commands used, in both attempts if there were two.
        cost: Cost,
        /// When its last attempt began.
        started: Instant,
        /// The thread that ran it, from 0. A lane runs one task at a time.
        lane: usize,
    },
}

struct Assignment<T> {
    entry: Entry<T>,
    reserved: u64,
    _shared: Option<Lock>,
    started: Instant,
    lane: usize,
}

struct Done<T, R> {
    assignment: Assignment<T>,
    result: thread::Result<R>,
    cost: Cost,
    out_of_memory: bool,
}

type Work<'env, T, R> = &'env (dyn Fn(&T, &mut Runner) -> R + Sync);

/// Tasks that wait or run. See [`Pool::run`].
pub struct Queue<'scope, 'env, T, R> {
    pool: &'env Pool,
    scope: &'scope Scope<'scope, 'env>,
    children: &'env Children,
    work: Work<'env, T, R>,
    waiting: Waiting<T>,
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
        scope: &'scope Scope<'scope, 'env>,
        children: &'env Children,
        work: Work<'env, T, R>,
    ) -> Self {
        let (report, reports) = mpsc::channel();
        let (tokens, lanes, idle) = Default::default();
        let waiting = Waiting::new(pool.memory());
        let share = Share::new(pool.shared_budget.clone(), pool.memory());
        Queue { pool, scope, children, work, waiting, share, tokens, lanes, idle, report, reports }
    }

    /// Adds a task that is ready to run.
    pub fn push(&mut self, task: T, needs: Needs) {
        self.waiting.push(task, needs, None);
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
                return Ok(Some(self.finish(done)));
            }
            let admitted = self.waiting.admit().filter(|_| self.running() < self.pool.most);
            match admitted {
                // Memory comes first, so that no token is held while waiting for it.
                Some(memory) if !self.share.reserve(memory)? => self.sleep(false)?,
                Some(memory) if self.running() == 0 || self.take_token()? => {
                    return self.start(memory);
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

    fn start(&mut self, reserved: u64) -> Result<Option<Event<T, R>>, Error> {
        let lane = self.idle.pop().map_or_else(|| self.open_lane(), Ok)?;
        let entry = self.waiting.start(reserved).expect("a task was admitted");
        let task = entry.task.clone();
        let _shared = self.share.take();
        let assignment = Assignment { entry, reserved, _shared, started: Instant::now(), lane };
        self.lanes[lane].send(assignment).expect("a lane lives as long as its sender");
        Ok(Some(Event::Started(task)))
    }

    fn open_lane(&mut self) -> Result<usize, Error> {
        let (assign, assignments) = mpsc::channel::<Assignment<T>>();
        let (children, work, report) = (self.children, self.work, self.report.clone());
        let (server, jobs) = (&self.pool.server, self.pool.jobs());
        thread::Builder::new().spawn_scoped(self.scope, move || {
            for assignment in assignments {
                let mut runner = Runner::new(children, server, jobs);
                let task = &assignment.entry.task;
                let result = catch_unwind(AssertUnwindSafe(|| work(task, &mut runner)));
                let Runner { cost, out_of_memory, .. } = runner;
                let _ = report.send(Done { assignment, result, cost, out_of_memory });
                signals::ring();
            }
        })?;
        self.lanes.push(assign);
        Ok(self.lanes.len() - 1)
    }

    fn finish(&mut self, done: Done<T, R>) -> Event<T, R> {
        let Assignment { entry, reserved, started, lane, .. } = done.assignment;
        self.release(lane);
        self.waiting.finish(&entry.needs, reserved, done.cost);
        let result = done.result.unwrap_or_else(|panic| resume_unwind(panic));
        if done.out_of_memory && entry.failed.is_none() {
            self.waiting.push(entry.task.clone(), entry.needs, Some(done.cost));
            return Event::Retrying(entry.task, done.cost);
        }
        let mut cost = entry.failed.unwrap_or_default();
        cost.add(done.cost);
        Event::Finished { task: entry.task, result, cost, started, lane }
    }
}

impl<T, R> Queue<'_, '_, T, R> {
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
        for (signal, patience) in [(libc::SIGTERM, GRACE), (libc::SIGKILL, Duration::MAX)] {
            self.children.stop(signal);
            while self.running() > 0 {
                let Ok(done) = self.reports.recv_timeout(patience) else { break };
                self.release(done.assignment.lane);
            }
        }
    }
}
