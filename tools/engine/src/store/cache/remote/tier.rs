//! How the cache uses its remote: it fills itself from there, and copies what it stores to there.

use std::collections::HashSet;
use std::io::{Read, Seek};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::download::{Download, LARGEST_RECORD, largest};
use super::uploads::Uploads;
use super::{Health, Remote, TIMEOUTS_FOR_CONTENT};
use crate::base::digest::{Digest, Key, encode};
use crate::base::variables::Variables;
use crate::error::Result;
use crate::lock;
use crate::store::cache::{Area, Cache, FORMAT, encoding};
use crate::store::{Entry, with_entry};

/// After one process has given up, those that share its cache do not try for this long.
const PAUSE: Duration = Duration::from_secs(60);
/// They say nothing of further failures until there has been none for this long.
const SILENCE: Duration = Duration::from_secs(3600);

/// Why a build has done without its remote cache, or without some of it.
#[doc(hidden)]
pub struct RemoteFailure {
    /// The note for the user.
    pub text: String,
    /// Whether no other process of this build has had to say the same.
    pub is_new: bool,
}

/// What the processes of one build tell each other, through the local cache.
#[derive(Serialize, Deserialize)]
struct Record {
    time: SystemTime,
    reading: Option<String>,
    writing: Option<String>,
}

pub(in crate::store::cache) struct Tier {
    remote: Arc<Remote>,
    /// Present if the user has asked for writing.
    uploads: Option<Uploads>,
    /// Many results share one list of dependencies, which is sent once.
    sent: Mutex<HashSet<Digest>>,
    /// The name of a file that did not match its checksum.
    damaged: OnceLock<String>,
    /// The key of the [`Record`], if this process is one of many that make up a build.
    record: Option<Digest>,
    /// Whether the record had switched something off when the remote was first needed.
    was_paused: OnceLock<bool>,
    /// Whether this process's failure was the first in the record.
    was_first: OnceLock<bool>,
}

impl fmt::Debug for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.remote.name)
    }
}

impl Tier {
    pub fn of(variables: &Variables, is_whole_build: bool) -> Result<Option<Tier>> {
        let Some(address) = variables.undeclared("HIPKILN_REMOTE") else {
            return Ok(None);
        };
        let remote = Arc::new(Remote::new(address, variables)?);
        // Each `hipkiln run` has a journal of its own, and so tries afresh.
        let run = variables.undeclared("HIPKILN_JOURNAL").unwrap_or_default();
        // A password comes before an `@`, and not even its hash is to be stored.
        let place = address.rsplit('@').next().unwrap_or_default();
        let record = Key::new("remote failure").with(place).with(run).finish();
        Ok(Some(Tier {
            remote,
            uploads: (variables.switch("HIPKILN_REMOTE_WRITE")? == Some(true))
                .then(Uploads::default),
            sent: Mutex::default(),
            damaged: OnceLock::new(),
            record: (!is_whole_build).then_some(record),
            was_paused: OnceLock::new(),
            was_first: OnceLock::new(),
        }))
    }
}

fn name(area: Area, digest: Digest) -> String {
    format!("v{FORMAT}/{}", area.file(digest))
}

fn entries(key: Digest, stored: &[u8]) -> Option<Vec<Entry>> {
    rmp_serde::from_slice(&encoding::open_keyed_within(key, stored, LARGEST_RECORD)?).ok()
}

/// The bytes of a file that has arrived, if they match its name.
fn checked(area: Area, digest: Digest, mut file: SpooledTempFile) -> Option<Vec<u8>> {
    if !encoding::is_sound(area, digest, &mut file).ok()? {
        return None;
    }
    let mut stored = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut stored))
        .ok()?;
    Some(stored)
}

impl Cache {
    /// The remote, unless there is none or it has failed.
    pub(in crate::store::cache) fn tier(&self) -> Option<&Tier> {
        let tier = self.remote.as_ref()?;
        tier.was_paused.get_or_init(|| {
            let Some(record) = self.last_failure(tier, PAUSE) else {
                return false;
            };
            let Remote {
                reading, writing, ..
            } = &*tier.remote;
            for (health, cause) in [(reading, record.reading), (writing, record.writing)] {
                let _ = cause.map(|cause| health.failure.set(cause));
            }
            true
        });
        tier.remote.reading.failure.get().is_none().then_some(tier)
    }

    fn last_failure(&self, tier: &Tier, within: Duration) -> Option<Record> {
        let record: Record = rmp_serde::from_slice(&self.get(Area::State, tier.record?)?).ok()?;
        record
            .time
            .elapsed()
            .is_ok_and(|age| age < within)
            .then_some(record)
    }

    /// Tells the build's other processes of a failure, and says whether it is the first.
    fn record_failure(&self, tier: &Tier) -> bool {
        *tier.was_first.get_or_init(|| {
            let Some(key) = tier.record else { return true };
            // To renew the record that has paused this process would pause the others for ever.
            if tier.was_paused.get() == Some(&true) {
                return false;
            }
            let _turn = self.brief_lock("remote");
            let is_first = self.last_failure(tier, SILENCE).is_none();
            let cause = |health: &Health| health.failure.get().cloned();
            let (reading, writing) = (cause(&tier.remote.reading), cause(&tier.remote.writing));
            let record = Record {
                time: SystemTime::now(),
                reading,
                writing,
            };
            let _ = self.put(Area::State, key, &encode(&record));
            is_first
        })
    }

    /// Gets a file from the remote, and opens it. A result's content is also kept here.
    pub(in crate::store::cache) fn fetch<T>(
        &self,
        area: Area,
        digest: Digest,
        open: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let (tier, name) = (self.tier()?, name(area, digest));
        let file = tier.remote.get(&name, self.download(area));
        if tier.remote.reading.failure.get().is_some() {
            self.record_failure(tier);
        }
        let stored = checked(area, digest, file?);
        let (Some(value), Some(stored)) = (stored.as_deref().and_then(open), stored) else {
            let _ = tier.damaged.set(name);
            return None;
        };
        if area != Area::Records {
            let _ = self.write(&self.path(area, digest), &stored);
        }
        Some(value)
    }

    fn download(&self, area: Area) -> Download {
        let folder = if self.is_writable() {
            self.temporaries()
        } else {
            std::env::temp_dir()
        };
        Download { area, folder }
    }

    pub(in crate::store::cache) fn fetch_entries(&self, key: Digest) -> Vec<Entry> {
        self.fetch(Area::Records, key, |stored| entries(key, stored))
            .unwrap_or_default()
    }

    /// Copies these files to the remote in the background, and then does `last` if they all arrived.
    pub(in crate::store::cache) fn upload(
        &self,
        area: Area,
        digests: &[Digest],
        last: Option<(Digest, Option<Entry>)>,
    ) {
        let Some(
            tier @ Tier {
                uploads: Some(uploads),
                ..
            },
        ) = self.tier()
        else {
            return;
        };
        let mut files = Vec::new();
        for &digest in digests {
            if area != Area::Blobs || lock(&tier.sent).insert(digest) {
                files.push((name(area, digest), self.path(area, digest)));
            }
        }
        let remote = tier.remote.clone();
        let download = self.download(Area::Records);
        // What no reader would take is not sent.
        let upload = move || {
            for (name, path) in files {
                if path.metadata().ok()?.len() > largest(area) {
                    return None;
                }
                remote.put(&name, fs::read(path).ok()?, false)?;
            }
            // The key's entries get one more, or else are emptied.
            let (key, entry) = last?;
            let (name, mut all) = (name(Area::Records, key), Vec::new());
            if let Some(entry) = entry {
                let file = remote.get(&name, download);
                let older = file.and_then(|file| entries(key, &checked(Area::Records, key, file)?));
                all = with_entry(older.unwrap_or_default(), entry);
            }
            let stored = encoding::keyed(key, &encode(&all));
            if stored.len() as u64 > LARGEST_RECORD || entries(key, &stored).is_none() {
                return None;
            }
            remote.put(&name, stored, true)
        };
        uploads.add(move || _ = upload());
    }

    /// Waits for the uploads, and says what has gone wrong with the remote cache, if anything has.
    pub fn close_remote(&self) -> Option<RemoteFailure> {
        let tier = self.remote.as_ref()?;
        let Remote {
            name,
            timeout,
            reading,
            writing,
            ..
        } = &*tier.remote;
        let limit = *timeout * TIMEOUTS_FOR_CONTENT;
        if let Some(left @ 1..) = tier.uploads.as_ref().map(|uploads| uploads.finish(limit)) {
            let cause = format!("{left} uploads had not ended {limit:?} after the build");
            let _ = writing
                .failure
                .set(cause + "; raise HIPKILN_REMOTE_TIMEOUT to wait longer");
        }
        let text = if let Some(cause) = reading.failure.get() {
            format!("going without the remote cache {name}: {cause}")
        } else if let Some(cause) = writing.failure.get() {
            format!("some results were not sent to the remote cache {name}: {cause}")
        } else {
            let file = tier.damaged.get()?;
            format!(
                "the remote cache {name} has damaged files, which count as misses; a build that \
                 writes to it replaces them. One is {file}"
            )
        };
        Some(RemoteFailure {
            text,
            is_new: self.record_failure(tier),
        })
    }
}
