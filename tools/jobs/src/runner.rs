//! A task's way to its commands, on this machine or on a node.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::jobserver::{Form, Jobserver};
use crate::process::Children;
use crate::slurm::Channel;
use crate::{Cost, Output};

/// Runs the commands of one task, one after another, on that task's token or node.
pub struct Runner<'a> {
    children: &'a Children,
    server: &'a Jobserver,
    jobs: usize,
    channel: Option<Arc<Channel>>,
    pub(crate) outcome: Outcome,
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
    pub(crate) fn new(
        children: &'a Children,
        server: &'a Jobserver,
        jobs: usize,
        channel: Option<Arc<Channel>>,
    ) -> Runner<'a> {
        Runner { children, server, jobs, channel, outcome: Outcome::default() }
    }

    /// The cost of this task's commands so far.
    pub fn cost(&self) -> Cost {
        self.outcome.cost
    }

    /// Runs a command that starts no processes of its own.
    pub fn run(&mut self, command: &mut Command) -> io::Result<Output> {
        self.execute(command, 1)
    }

    /// Runs a command in a process group of its own, so that its children can be stopped too.
    pub fn run_tree(&mut self, command: &mut Command) -> io::Result<Output> {
        self.execute(command.process_group(0), -1)
    }

    /// As [`Runner::run_tree`], and on this machine the command may take further tokens.
    pub fn run_served(&mut self, command: &mut Command, form: Form) -> io::Result<Output> {
        if self.channel.is_none() {
            self.server.offer(command, form, self.jobs)?;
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
        self.heed(answer)
    }

    /// Gives the node no more work. This task will run again, whatever it returns now.
    pub fn reject_node(&mut self, why: String) {
        if let Some(channel) = &self.channel {
            channel.reject(why);
            self.outcome.cut_off = true;
        }
    }

    fn heed<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| {
            self.outcome.cut_off |= error.kind() == io::ErrorKind::ConnectionAborted;
        })
    }

    fn execute(&mut self, command: &mut Command, sign: i32) -> io::Result<Output> {
        let (output, cost) = match self.channel.as_ref().map(|channel| channel.run(command)) {
            Some(result) => self.heed(result)?,
            None => self.children.run(command, sign)?,
        };
        self.outcome.cost.add(cost);
        self.outcome.out_of_memory |= !self.children.is_stopped() && output.out_of_memory();
        Ok(output)
    }
}
