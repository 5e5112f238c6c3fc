//! What a step does on its node: runs the commands that arrive, until its input ends.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::thread;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{LineReader, LineWriter, Reply, Request, VERSION};
use crate::cost::Cost;
use crate::limits::Machine;
use crate::process::{Children, Reach};
use crate::signals::{self, Signals};
use crate::{Error, wakeup};

/// Serves a queue on another machine, through standard input and output.
///
/// `answer` replies to [`Runner::ask`](crate::Runner::ask). When the queue goes, however it goes,
/// the commands that still run are killed.
pub fn serve<Q: DeserializeOwned, A: Serialize>(
    answer: impl Fn(Q) -> A + Sync,
) -> Result<(), Error> {
    let signals = Signals::catch()?;
    let children = Children::default();
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let writer = LineWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    // A site's task prolog may have left a line unfinished.
    writer.acknowledge();
    let respond = |(number, request): (u64, Request)| {
        let reply = carry_out(request, &children, &answer);
        // A command that Slurm ended along with the step has not failed.
        if signals::caught().is_none() {
            let reply = reply.unwrap_or_else(|error| Reply::Failed(error.to_string()));
            // With nobody to read it, the input has ended too.
            let _ = writer.send(&(number, reply, Cost::own().cpu_seconds));
        }
    };
    thread::scope(|scope| {
        let mut reader = LineReader::default();
        let mut listen = || loop {
            wakeup::sleep(&[input.as_fd(), signals.interrupted()], None)?;
            if let Some(signal) = signals::caught() {
                return Err(Error::Interrupted(signal));
            }
            let Some(requests) = reader.read(&input) else {
                return Ok(());
            };
            if reader.is_in_a_line() {
                writer.acknowledge();
            }
            for request in requests {
                thread::Builder::new().spawn_scoped(scope, || respond(request))?;
            }
        };
        let result = listen();
        children.stop(libc::SIGKILL);
        result
    })
}

fn carry_out<Q: DeserializeOwned, A: Serialize>(
    request: Request,
    children: &Children,
    answer: impl Fn(Q) -> A,
) -> io::Result<Reply> {
    Ok(match request {
        Request::Greet(paths) => Reply::Ready {
            version: VERSION.into(),
            cpus: Machine::real().step_cpus(),
            memory: Machine::real().memory(),
            unseen: paths.iter().position(|path| !Path::new(path).exists()),
        },
        Request::Run(line, observed) => {
            let (output, cost) = children.run(&mut line.command(), Reach::Group, observed)?;
            let text = String::from_utf8_lossy(&output.text).into();
            Reply::Ran {
                status: output.status.into_raw(),
                text,
                cost,
                observation: output.observation,
            }
        }
        Request::Ask(question) => Reply::Answer(serde_json::to_value(answer(
            serde_json::from_value(question)?,
        ))?),
    })
}
