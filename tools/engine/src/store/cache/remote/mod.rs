//! The second tier of the cache, which `HIPKILN_REMOTE` names. It has the local cache's files,
//! under the same names and with the same checksums, so nothing that it sends is taken on trust.
//!
//! It can only ever cause a miss. The first request that fails or takes too long switches it off
//! for the rest of this process, unless it has only refused a file for its size.

mod download;
mod folder;
#[cfg_attr(not(feature = "remote"), path = "no_http.rs")]
mod http;
mod tier;
mod uploads;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use tempfile::SpooledTempFile;

use self::download::Download;
pub use self::tier::RemoteFailure;
pub(super) use self::tier::Tier;
use crate::base::variables::Variables;
use crate::error::{Error, Result};
use crate::lock;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// A file that may be large has this many timeouts to arrive in, once it has begun to.
const TIMEOUTS_FOR_CONTENT: u32 = 12;
/// A server is too slow if this many small files in a row each take a third of the timeout.
const MOST_SLOW_ANSWERS: u32 = 3;
/// A line asks for about ten files in a row, so at this pace a hit takes as long as many a compile.
const SLUGGISH: Duration = Duration::from_millis(500);

/// A failure is its cause in words, which never hold a credential.
type Answer<T> = std::result::Result<T, String>;

/// A place that keeps files by name. Neither call may take longer than `limit`.
trait Transport: Send + Sync {
    fn get(&self, name: &str, into: Download, limit: Duration) -> Answer<Option<SpooledTempFile>>;
    fn put(&self, name: &str, bytes: Vec<u8>, limit: Duration) -> Answer<Put>;
}

/// What a remote that works has done with a file.
#[derive(PartialEq)]
enum Put {
    Stored,
    TooLarge,
}

/// What has gone wrong with one direction.
#[derive(Default)]
struct Health {
    failure: OnceLock<String>,
    slow_answers: AtomicU32,
    /// How many small files were asked for, and how long that took in all.
    waits: Mutex<(u32, Duration)>,
}

impl Health {
    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// The mean time for a small file, if that is so long that the user should know.
    fn sluggishness(&self) -> Option<Duration> {
        let (count, total) = *lock(&self.waits);
        if count < MOST_SLOW_ANSWERS || total < SLUGGISH * count {
            return None;
        }
        Some(total / count)
    }

    /// Switches this direction off. Only the first cause is kept.
    fn fail(&self, cause: String) {
        let _ = self.failure.set(cause);
    }
}

struct Remote {
    /// What a note calls it. That is never a URL, as any part of one may be a secret.
    name: String,
    transport: Box<dyn Transport>,
    timeout: Duration,
    reading: Health,
    writing: Health,
    /// The size of a file that it has refused.
    refused_size: OnceLock<u64>,
}

impl Remote {
    fn new(address: &str, variables: &Variables) -> Result<Remote> {
        let timeout = read_timeout(variables)?;
        let transport = open_transport(address, timeout, variables)
            .map_err(|cure| Error::Usage(format!("HIPKILN_REMOTE cannot be used: {cure}")))?;
        let name = if address.starts_with('/') {
            address
        } else {
            "of HIPKILN_REMOTE"
        };
        Ok(Remote {
            name: name.into(),
            transport,
            timeout,
            reading: Health::default(),
            writing: Health::default(),
            refused_size: OnceLock::new(),
        })
    }

    /// `None` if the remote has no such file, or has failed.
    fn get(&self, name: &str, into: Download) -> Option<SpooledTempFile> {
        let is_small = into.is_small();
        let request = |limit| self.transport.get(name, into, limit);
        self.ask(&self.reading, is_small, request).flatten()
    }

    /// `None` if the file has not been stored.
    fn put(&self, name: &str, bytes: Vec<u8>, is_small: bool) -> Option<()> {
        let size = bytes.len() as u64;
        let request = |limit| self.transport.put(name, bytes, limit);
        if self.ask(&self.writing, is_small, request)? == Put::TooLarge {
            let _ = self.refused_size.set(size);
            return None;
        }
        Some(())
    }

    /// Makes a request within its time limit, and notes in `health` how it went.
    fn ask<T>(
        &self,
        health: &Health,
        is_small: bool,
        request: impl FnOnce(Duration) -> Answer<T>,
    ) -> Option<T> {
        // A remote that cannot be read is not written to either.
        if self.reading.has_failed() || health.has_failed() {
            return None;
        }
        let limit = if is_small {
            self.timeout
        } else {
            self.timeout * TIMEOUTS_FOR_CONTENT
        };
        let start = Instant::now();
        let answer = match request(limit) {
            Ok(answer) => answer,
            Err(cause) => {
                health.fail(cause);
                return None;
            }
        };
        let time = start.elapsed();
        if is_small {
            let (count, total) = &mut *lock(&health.waits);
            *count += 1;
            *total += time;
        }
        if time < self.timeout / 3 {
            health.slow_answers.store(0, Ordering::Relaxed);
        } else if is_small {
            let in_a_row = health.slow_answers.fetch_add(1, Ordering::Relaxed) + 1;
            if in_a_row >= MOST_SLOW_ANSWERS {
                health.fail(too_slow(time));
            }
        }
        Some(answer)
    }
}

fn read_timeout(variables: &Variables) -> Result<Duration> {
    let Some(text) = variables.undeclared("HIPKILN_REMOTE_TIMEOUT") else {
        return Ok(DEFAULT_TIMEOUT);
    };
    match text.trim().parse() {
        Ok(seconds) if (0.001..=3600.0).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Error::Usage(format!(
            "HIPKILN_REMOTE_TIMEOUT is `{text}`; give seconds, such as 5"
        ))),
    }
}

fn open_transport(
    address: &str,
    timeout: Duration,
    variables: &Variables,
) -> Answer<Box<dyn Transport>> {
    if address.starts_with('/') {
        return Ok(Box::new(folder::Folder(address.into())));
    }
    if let Some(("http" | "https" | "s3", _)) = address.split_once("://") {
        return http::open(address, timeout, variables);
    }
    Err("give an absolute folder, http://HOST/PATH, https://HOST/PATH or s3://BUCKET/PATH".into())
}

fn too_slow(time: Duration) -> String {
    format!("a request took {time:.1?}; raise HIPKILN_REMOTE_TIMEOUT to wait longer")
}
