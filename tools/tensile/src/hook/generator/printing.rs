//! Passes on what a run prints, and keeps it for a replay: a build may have sent it to a file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use serde::{Deserialize, Serialize};

use super::descriptors::{Descriptors, Role};

/// A run that prints more to one output is not cached.
const MOST_MIB: usize = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

impl Stream {
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Stream::Output => io::stdout()
                .write_all(bytes)
                .and_then(|()| io::stdout().flush()),
            Stream::Error => io::stderr().write_all(bytes),
        }
    }
}

/// What a run printed, or why that was not kept.
pub type Printed = io::Result<Vec<(Stream, Vec<u8>)>>;

/// The pipes that stand in for a command's outputs.
pub struct Relay {
    threads: Vec<(Stream, JoinHandle<io::Result<Vec<u8>>>)>,
    /// The threads watch the first end, and the second is closed when the run is over.
    ending: (OwnedFd, OwnedFd),
}

impl Relay {
    pub fn new(command: &mut Command, descriptors: &Descriptors) -> io::Result<Relay> {
        let mut unread = Vec::new();
        let role = |number| descriptors.roles.get(&number).copied();
        if role(1) == Some(Role::Kept) {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            // One pipe for both keeps their lines in order.
            if role(2) == Some(Role::Joined) {
                command.stderr(writer.try_clone()?);
            }
            command.stdout(writer);
            unread.push((Stream::Output, reader));
        }
        if role(2) == Some(Role::Kept) {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            command.stderr(writer);
            unread.push((Stream::Error, reader));
        }
        let ending = pipe_with(PipeFlags::CLOEXEC)?;
        let mut threads = Vec::new();
        for (stream, pipe) in unread {
            let ending = ending.0.try_clone()?;
            let work = move || pass_on(pipe.into(), stream, &ending);
            threads.push((stream, thread::Builder::new().spawn(work)?));
        }
        Ok(Relay { threads, ending })
    }

    /// Passes on the rest, once the run is over. It fails if an output could not be written.
    pub fn finish(self) -> io::Result<Printed> {
        drop(self.ending);
        let mut printed = Vec::new();
        for (stream, thread) in self.threads {
            printed.push((stream, thread.join().expect("it does not panic")?));
        }
        if printed
            .iter()
            .any(|(_, bytes)| bytes.len() > MOST_MIB << 20)
        {
            return Ok(Err(io::Error::other(format!(
                "it printed over {MOST_MIB} MiB"
            ))));
        }
        Ok(Ok(printed))
    }
}

/// Returns what came through the pipe, or a little more than the limit of it.
fn pass_on(mut pipe: File, stream: Stream, ending: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        // A process that outlives the run may hold the pipe open, so its end is not waited for.
        // The pipe is looked at second, so that it shows all that was written before the run ended.
        let mut ready = [
            PollFd::new(ending, PollFlags::IN),
            PollFd::new(&pipe, PollFlags::IN),
        ];
        rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
        if ready[1].revents().is_empty() {
            return Ok(kept);
        }
        let length = pipe.read(&mut buffer)?;
        if length == 0 {
            return Ok(kept);
        }
        stream.write(&buffer[..length])?;
        if kept.len() <= MOST_MIB << 20 {
            kept.extend(&buffer[..length]);
        }
    }
}
