//! The server that gets and puts the hook's cache entries.

use std::io;
use std::path::Path;

use hipkiln_engine::Cache;

use super::wire::{Reply, Request, unexpected_request};
use crate::hook::summary::verified_share;
use hipkiln_io::output::tell;

pub fn serve(folder: &Path) -> anyhow::Result<()> {
    let cache = Cache::locate(Some(folder))?;
    Reply::Ready(verified_share()?).send();
    let mut input = io::stdin().lock();
    while let Some(request) = Request::read(&mut input)? {
        match request {
            Request::Get { key } => match cache.hook_entry(&key) {
                Some(value) => Reply::Hit(&value).send(),
                None => Reply::Miss.send(),
            },
            Request::Put { key, value } => match cache.put_hook_entry(&key, &value) {
                Ok(()) => Reply::Stored.send(),
                Err(error) => Reply::NotStored(&error.to_string()).send(),
            },
            Request::Acquire | Request::Release { .. } => return Err(unexpected_request().into()),
        }
    }
    close(&cache);
    Ok(())
}

/// Ends the use of a cache, and says what has gone wrong with it.
pub fn close(cache: &Cache) {
    if let Some(failure) = cache.close_remote().filter(|failure| failure.is_new) {
        tell(format_args!("hipkiln: {}", failure.text));
    }
    if let Err(error) = cache.flush() {
        tell(format_args!("hipkiln: warning: {error}"));
    }
}
