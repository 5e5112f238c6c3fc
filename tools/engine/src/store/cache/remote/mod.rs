//! The second tier of the cache, which `HIPKILN_REMOTE` names. It has the local cache's files, under
//! the same names and with the same checksums, so nothing that it sends is taken on trust.
//!
//! It can only ever cause a miss. The first request that fails or takes too long switches it off
//! for the rest of this process.

mod download;
mod folder;
#[cfg(feature = "remote")]
mod http;
mod tier;
mod uploads;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tempfile::SpooledTempFile;

use self::download::Download;
pub use self::tier::RemoteFailure;
pub(super) use self::tier::Tier;
use crate::base::variables::Variables;
use crate::error::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// A file that may be large has this many timeouts to arrive in, once it has begun to.
const TIMEOUTS_FOR_CONTENT: u32 = 12;
/// A server is too slow if this many small files in a row each take a third of the timeout.
const MOST_SLOW_ANSWERS: u32 = 3;

/// A failure is its cause in words, which never hold a credential.
type Answer<T> = std::result::Result<T, String>;

/// A place that keeps files by name. Neither call may take longer than `limit`.
trait Transport: Send + Sync {
    fn get(&self, name: &str, into: Download, limit: Duration) -> Answer<Option<SpooledTempFile>>;
    fn put(&self, name: &str, bytes: Vec<u8>, limit: Duration) -> Answer<()>;
}

/// What has gone wrong with one direction.
#[derive(Default)]
struct Health {
    failure: OnceLock<String>,
    slow_answers: AtomicU32,
}

struct Remote {
    /// What a note calls it. That is never a URL, as any part of one may be a secret.
    name: String,
    transport: Box<dyn Transport>,
    timeout: Duration,
    reading: Health,
    writing: Health,
}

impl Remote {
    fn new(address: &str, variables: &Variables) -> Result<Remote> {
        let mut timeout = DEFAULT_TIMEOUT;
        if let Some(text) = variables.undeclared("HIPKILN_REMOTE_TIMEOUT") {
            let seconds = text
                .trim()
                .parse()
                .ok()
                .filter(|it| (0.001..=3600.0).contains(it));
            timeout = Duration::from_secs_f64(seconds.ok_or_else(|| {
                Error::Usage(format!(
                    "HIPKILN_REMOTE_TIMEOUT is `{text}`; give seconds, such as 5"
                ))
            })?);
        }
        let name = if address.starts_with('/') {
            address
        } else {
            "of HIPKILN_REMOTE"
        }
        .into();
        let transport: Answer<Box<dyn Transport>> = match address.split_once("://") {
            _ if address.starts_with('/') => Ok(Box::new(folder::Folder(address.into()))),
            #[cfg(feature = "remote")]
            Some(("http" | "https" | "s3", _)) => http::open(address, timeout, variables),
            #[cfg(not(feature = "remote"))]
            Some(("http" | "https" | "s3", _)) => Ok(Box::new(NoClient)),
            _ => Err(
                "give an absolute folder, http://HOST/PATH, https://HOST/PATH or \
                      s3://BUCKET/PATH"
                    .into(),
            ),
        };
        let transport = transport
            .map_err(|cure| Error::Usage(format!("HIPKILN_REMOTE cannot be used: {cure}")))?;
        let (reading, writing) = Default::default();
        Ok(Remote {
            name,
            transport,
            timeout,
            reading,
            writing,
        })
    }

    fn get(&self, name: &str, into: Download) -> Option<SpooledTempFile> {
        let is_small = into.is_small();
        self.ask(&self.reading, is_small, |limit| {
            self.transport.get(name, into, limit)
        })
        .flatten()
    }

    fn put(&self, name: &str, bytes: Vec<u8>, is_small: bool) -> Option<()> {
        self.ask(&self.writing, is_small, |limit| {
            self.transport.put(name, bytes, limit)
        })
    }

    fn ask<T>(
        &self,
        health: &Health,
        is_small: bool,
        request: impl FnOnce(Duration) -> Answer<T>,
    ) -> Option<T> {
        if self
            .reading
            .failure
            .get()
            .or(health.failure.get())
            .is_some()
        {
            return None;
        }
        let start = Instant::now();
        let answer = request(self.timeout * if is_small { 1 } else { TIMEOUTS_FOR_CONTENT });
        let time = start.elapsed();
        if let Err(cause) = &answer {
            let _ = health.failure.set(cause.clone());
        } else if time < self.timeout / 3 {
            health.slow_answers.store(0, Ordering::Relaxed);
        } else if is_small
            && health.slow_answers.fetch_add(1, Ordering::Relaxed) + 1 >= MOST_SLOW_ANSWERS
        {
            let _ = health.failure.set(too_slow(time));
        }
        answer.ok()
    }
}

fn too_slow(time: Duration) -> String {
    format!("a request took {time:.1?}; raise HIPKILN_REMOTE_TIMEOUT to wait longer")
}

#[cfg(not(feature = "remote"))]
struct NoClient;

#[cfg(not(feature = "remote"))]
const NO_CLIENT: &str =
    "this program has no HTTP client; enable the feature `remote` of hipkiln-build or hipkiln-cli";

#[cfg(not(feature = "remote"))]
impl Transport for NoClient {
    fn get(&self, _: &str, _: Download, _: Duration) -> Answer<Option<SpooledTempFile>> {
        Err(NO_CLIENT.into())
    }

    fn put(&self, _: &str, _: Vec<u8>, _: Duration) -> Answer<()> {
        Err(NO_CLIENT.into())
    }
}
