//! One `srun`, and the requests that wait for its server.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{CommandLine, LineReader, LineWriter, Replied, Reply, Request};
use crate::cost::Cost;
use crate::process::{Output, log_file};
use crate::reap::reap;
use crate::signals;
use crate::trace::Scope;

/// The way to a node's server, shared by the tasks that run there.
pub(crate) struct Channel {
    pub node: Arc<str>,
    state: Mutex<ChannelState>,
}

#[derive(Default)]
struct ChannelState {
    /// Gone once the channel is closed.
    writer: Option<Arc<LineWriter<ChildStdin>>>,
    waiting: HashMap<u64, Sender<Reply>>,
    sent: u64,
    own_seconds: f64,
    /// Why the node must get no more work.
    unfit: Option<String>,
}

impl Channel {
    fn lock(&self) -> MutexGuard<'_, ChannelState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The receiver gets the reply, or is disconnected when none can come.
    pub(super) fn send(&self, request: Request) -> Receiver<Reply> {
        let (sender, receiver) = mpsc::channel();
        let mut state = self.lock();
        let Some(writer) = state.writer.clone() else {
            return receiver;
        };
        state.sent += 1;
        let number = state.sent;
        state.waiting.insert(number, sender);
        // The write may have to wait, and replies must get through meanwhile.
        drop(state);
        if writer.send(&(number, request)).is_err() {
            self.close();
        }
        receiver
    }

    fn request(&self, request: Request) -> io::Result<Reply> {
        match self.send(request).recv() {
            Ok(Reply::Failed(cause)) => Err(io::Error::other(cause)),
            reply => reply.map_err(|_| io::ErrorKind::ConnectionAborted.into()),
        }
    }

    pub fn run(&self, command: &Command, observed: Option<Scope>) -> io::Result<(Output, Cost)> {
        let request = Request::Run(CommandLine::of(command)?, observed);
        let Reply::Ran {
            status,
            text,
            cost,
            observation,
        } = self.request(request)?
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let status = ExitStatus::from_raw(status);
        Ok((
            Output {
                status,
                text: text.into(),
                observation,
            },
            cost,
        ))
    }

    pub fn ask<A: DeserializeOwned>(&self, question: &impl Serialize) -> io::Result<A> {
        match self.request(Request::Ask(serde_json::to_value(question)?))? {
            Reply::Answer(answer) => Ok(serde_json::from_value(answer)?),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    pub fn reject(&self, why: String) {
        self.lock().unfit.get_or_insert(why);
        self.close();
    }

    pub(super) fn unfit(&self) -> Option<String> {
        self.lock().unfit.clone()
    }

    pub(super) fn is_open(&self) -> bool {
        self.lock().writer.is_some()
    }

    /// Fails every request, and ends the server's input, which ends the step.
    pub(super) fn close(&self) {
        let mut state = self.lock();
        state.writer = None;
        state.waiting.clear();
        signals::wake();
    }

    fn listen(&self, mut output: ChildStdout) {
        let mut reader = LineReader::default();
        while let Some(replies) = reader.read::<Replied>(&mut output) {
            let mut state = self.lock();
            for (number, reply, own_seconds) in replies {
                state.own_seconds = own_seconds;
                let greeted = matches!(reply, Reply::Ready { .. });
                if let Some(waiting) = state.waiting.remove(&number) {
                    let _ = waiting.send(reply);
                }
                if greeted {
                    signals::wake();
                }
            }
        }
    }
}

pub(super) struct Step {
    pub channel: Arc<Channel>,
    srun: Child,
    /// What `srun` and the server have complained of.
    log: File,
    /// Disconnected when `srun` has closed its output.
    listening: Receiver<()>,
}

impl Step {
    pub fn start(node: Arc<str>, mut srun: Command) -> io::Result<Step> {
        let log = log_file()?;
        // In a group of its own, it does not take a terminal's Ctrl-C as a call for its status.
        srun.process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?);
        let mut srun = srun.spawn()?;
        let writer = srun
            .stdin
            .take()
            .map(|input| Arc::new(LineWriter::new(input)));
        let channel = Arc::new(Channel {
            node,
            state: ChannelState {
                writer,
                ..ChannelState::default()
            }
            .into(),
        });
        let output = srun.stdout.take().expect("it is piped");
        let listener = channel.clone();
        let (alive, listening) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            listener.listen(output);
            drop(alive);
            listener.close();
        })?;
        Ok(Step {
            channel,
            srun,
            log,
            listening,
        })
    }

    /// The last lines of the log, as one.
    pub fn log_tail(&mut self) -> String {
        let mut text = Vec::new();
        let _ = self
            .log
            .rewind()
            .and_then(|()| self.log.read_to_end(&mut text));
        let text = String::from_utf8_lossy(&text);
        // A cluster that never binds tasks to CPUs remarks on being told not to.
        let matters = |line: &&str| !line.trim().is_empty() && !line.ends_with("cpu binding");
        let lines: Vec<&str> = text.lines().filter(matters).collect();
        lines[lines.len().saturating_sub(3)..].join("; ")
    }

    /// Sends `srun` this signal, unless it ends by the deadline.
    pub fn signal_unless_ended(&self, deadline: Instant, signal: Signal) {
        let patience = deadline.saturating_duration_since(Instant::now());
        if self.listening.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            // It has not been reaped, so the id is still its own.
            let _ = kill_process(Pid::from_child(&self.srun), signal);
        }
    }

    /// Waits for `srun`, and returns the CPU time that it and the server used themselves.
    pub fn reap(self) -> f64 {
        let srun = reap(Pid::from_child(&self.srun))
            .map_or(0.0, |(_, usage)| Cost::from_usage(&usage).cpu_seconds);
        srun + self.channel.lock().own_seconds
    }
}
