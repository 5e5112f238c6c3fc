//! A task's way to its commands, on this machine or on a node.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::budget::HELD_VARIABLE;
use crate::cost::Cost;
use crate::jobserver::{Form, Jobserver};
use crate::local::REPORT_AFTER;
use crate::lock::{Contended, Lock};
use crate::process::{Children, Output, Reach};
use crate::signals::{self, Signals};
use crate::slots::Slots;
use crate::slurm::Channel;
use crate::trace::Scope;
use crate::wakeup::{self, Wakeup};

/// A lock's holder may be stopped or hung, so nobody waits for it longer than this.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// What all the runners of one queue use.
pub(crate) struct Context<'a> {
    pub children: Children,
    pub server: &'a Jobserver,
    pub signals: &'a Signals,
    /// The number of jobs that the jobserver is said to have.
    pub jobs: usize,
    pub shares_budget: bool,
    pub holds_slots: bool,
    /// Carries the text of each long wait to the queue.
    pub waits: Sender<String>,
}

/// Runs the commands of one task, one after another, on that task's token or node.
pub struct Runner<'a> {
    context: &'a Context<'a>,
    channel: Option<Arc<Channel>>,
    pub(crate) outcome: Outcome,
    /// While this is set, each command's [`Output::observation`] is filled in.
    pub observed: Option<Scope>,
}

/// How a task's commands went.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    pub cost: Cost,
    pub out_of_memory: bool,
    /// Its node has gone, so its result says nothing.
    pub cut_off: bool,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(context: &'a Context<'a>, channel: Option<Arc<Channel>>) -> Runner<'a> {
        Runner {
            context,
            channel,
            outcome: Outcome::default(),
            observed: None,
        }
    }

    /// The cost of this task's commands so far.
    pub fn cost(&self) -> Cost {
        self.outcome.cost
    }

    /// Adds the cost of work that was done and measured elsewhere, which the queue then learns
    /// from.
    pub fn add_cost(&mut self, cost: Cost) {
        self.outcome.cost.add(cost);
    }

    /// Takes a lock as [`Lock::wait`] does, for work that is still correct without it.
    ///
    /// It gives up when a signal arrives, when the queue is stopped, when the file cannot be
    /// locked, and after 30 s. After 5 s the queue yields
    /// [`Event::Waiting`](crate::Event::Waiting), whose text names `what`.
    pub fn wait_for_lock(&mut self, path: &Path, place: i64, what: &str) -> Option<Lock> {
        let Context {
            children,
            signals,
            waits,
            ..
        } = self.context;
        match Lock::byte(path, place, Contended::Fail) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.ok(),
        }
        // A lock cannot be polled for, so a thread sleeps on it. If the wait is given up, that
        // thread's message has no receiver, and the lock is dropped as soon as it is granted.
        let (sender, receiver) = mpsc::channel();
        let done = Arc::new(Wakeup::new().ok()?);
        let path = path.to_owned();
        let notify = done.clone();
        let wait = move || {
            let _ = sender.send(Lock::wait(&path, place));
            notify.set();
        };
        thread::Builder::new().spawn(wait).ok()?;

        let start = Instant::now();
        let stopped = children.stopped().ok()?;
        let sources = [done.as_fd(), stopped.as_fd(), signals.interrupted()];
        if !wakeup::sleep(&sources, Some(start + REPORT_AFTER)).ok()? {
            let _ = waits.send(format!(
                "waiting for {what}, which another job has locked; \
                 after {} s this job goes on without it",
                LOCK_TIMEOUT.as_secs()
            ));
            signals::wake();
            wakeup::sleep(&sources, Some(start + LOCK_TIMEOUT)).ok()?;
        }
        receiver.try_recv().ok()?.ok()
    }

    /// Runs a command that starts no processes of its own. It must set nothing but its program,
    /// arguments, variables and folder.
    pub fn run(&mut self, command: &mut Command) -> io::Result<Output> {
        self.execute(command, Reach::Process)
    }

    /// As [`Runner::run`], for a command whose work is useless once it has a message. On this
    /// machine it then fails at once, as it writes to a pipe that nobody reads.
    pub fn run_until_message(&mut self, command: &mut Command) -> io::Result<Output> {
        self.execute(command, Reach::QuietProcess)
    }

    /// Runs a command in a process group of its own, so that its children can be stopped too.
    ///
    /// Under a shared budget it gets `HIPKILN_BUDGET_HELD=1`, which lets a pool below it run one
    /// task on the memory that this task has reserved.
    pub fn run_tree(&mut self, command: &mut Command) -> io::Result<Output> {
        if self.context.shares_budget && self.channel.is_none() {
            // A hipkiln below this command must not wait for the memory that this task holds.
            command.env(HELD_VARIABLE, "1");
        }
        self.execute(command, Reach::Group)
    }

    /// As [`Runner::run_tree`], and on this machine the command may take further tokens.
    pub fn run_served(&mut self, command: &mut Command, form: Form) -> io::Result<Output> {
        if self.channel.is_none() {
            self.context
                .server
                .offer(command, form, self.context.jobs)?;
        }
        self.run_tree(command)
    }

    /// The node that the commands run on, unless they run on this machine.
    pub fn node(&self) -> Option<&str> {
        self.channel.as_ref().map(|channel| &*channel.node)
    }

    /// Puts a question to the function that was given to [`serve`](crate::serve) on the node.
    pub fn ask<A: DeserializeOwned>(&mut self, question: &impl Serialize) -> io::Result<A> {
        let channel = self.channel.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let answer = channel.ask(question);
        self.note_lost_node(answer)
    }

    /// Gives the node no more work. This task will run again, whatever it returns now.
    pub fn reject_node(&mut self, why: String) {
        if let Some(channel) = &self.channel {
            channel.reject(why);
            self.outcome.cut_off = true;
        }
    }

    fn note_lost_node<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| {
            self.outcome.cut_off |= error.kind() == io::ErrorKind::ConnectionAborted;
        })
    }

    fn execute(&mut self, command: &mut Command, reach: Reach) -> io::Result<Output> {
        if self.context.holds_slots {
            Slots::hide_from(command);
        }
        let (output, cost) = match self
            .channel
            .as_ref()
            .map(|channel| channel.run(command, self.observed))
        {
            Some(result) => self.note_lost_node(result)?,
            None => self.context.children.run(command, reach, self.observed)?,
        };
        self.outcome.cost.add(cost);
        self.outcome.out_of_memory |= !self.context.children.is_stopped() && output.out_of_memory();
        Ok(output)
    }
}
