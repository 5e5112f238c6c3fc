//! The server that gets and puts a generator's results, says which of them are to be checked, and
//! journals its kernels.

use std::io;
use std::path::Path;

use hipkiln_engine::Cache;
use hipkiln_engine::events::journal;

use super::wire::{Reply, Request, unexpected_request};
use crate::hook::results::Results;
use crate::hook::verify::Verifier;

pub fn serve(folder: &Path) -> anyhow::Result<()> {
    let results = Results::new(Cache::locate(Some(folder))?);
    let mut verifier = Verifier::of_process()?;
    Reply::Ready { jobs: None }.send();
    let mut input = io::stdin().lock();
    while let Some(request) = Request::read(&mut input)? {
        answer(request, &results, &mut verifier)?.send();
    }
    results.close();
    Ok(())
}

fn answer(request: Request, results: &Results, verifier: &mut Verifier) -> io::Result<Reply> {
    match request {
        Request::Get { key, kind } => {
            let Some(value) = results.get(key) else {
                return Ok(Reply::Miss);
            };
            match kind {
                Some(kind) if verifier.draws_hit(&kind) => Ok(Reply::Check(value)),
                _ => Ok(Reply::Hit(value)),
            }
        }
        Request::Put { key, value } => Ok(written(results.put(key, &value))),
        Request::Reject { key, value } => Ok(written(results.reject(key, &value))),
        Request::SpeedUp { name } if verifier.draws_speed_up(&name) => Ok(Reply::Check(Vec::new())),
        Request::SpeedUp { .. } => Ok(Reply::Trust),
        Request::Journal { pid, job } => {
            journal::record_finished(pid, *job);
            Ok(Reply::Journaled)
        }
        Request::Acquire | Request::Release { .. } => Err(unexpected_request()),
    }
}

fn written(result: hipkiln_engine::Result<()>) -> Reply {
    match result {
        Ok(()) => Reply::Stored,
        Err(error) => Reply::NotStored(error.to_string()),
    }
}
