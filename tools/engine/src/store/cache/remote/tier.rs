//! How the cache uses its remote: it fills itself from there, and copies what it stores to there.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};
use std::{fmt, fs};

use hipkiln_jobs::format_size;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::download::{Download, LARGEST_RECORD, largest};
use super::uploads::UploadThreads;
use super::{Remote, TIMEOUTS_FOR_CONTENT};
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
pub struct RemoteFailure {
    /// The note for the user.
    pub text: String,
    /// Whether no other process of this build has had to say the same.
    pub is_new: bool,
}

/// What the processes of one build tell each other, through the local cache.
#[derive(Serialize, Deserialize)]
struct FailureRecord {
    time: SystemTime,
    reading: Option<String>,
    writing: Option<String>,
}

/// Whether a blob has arrived. Whoever asks while it is on its way waits for the answer.
type Sending = Arc<OnceLock<bool>>;

pub(in crate::store::cache) struct Tier {
    remote: Arc<Remote>,
    /// Present if the user has asked for writing.
    uploads: Option<UploadThreads>,
    /// Many results share one list of dependencies, which is sent once.
    sent: Mutex<HashMap<Digest, Sending>>,
    /// The name of a file that did not match its checksum.
    damaged: OnceLock<String>,
    /// The key of the [`FailureRecord`], if this process is one of many that make up a build.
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
        let mut uploads = None;
        if variables.switch("HIPKILN_REMOTE_WRITE")? == Some(true) {
            uploads = Some(UploadThreads::default());
        }
        Ok(Some(Tier {
            remote,
            uploads,
            sent: Mutex::default(),
            damaged: OnceLock::new(),
            record: if is_whole_build { None } else { Some(record) },
            was_paused: OnceLock::new(),
            was_first: OnceLock::new(),
        }))
    }

    /// Waits for the uploads, for a bounded time.
    fn finish_uploads(&self) {
        let Some(uploads) = &self.uploads else {
            return;
        };
        let limit = self.remote.timeout * TIMEOUTS_FOR_CONTENT;
        let left = uploads.finish(limit);
        if left > 0 {
            self.remote.writing.fail(format!(
                "{left} uploads had not ended {limit:?} after the build; raise \
                 HIPKILN_REMOTE_TIMEOUT to wait longer"
            ));
        }
    }

    /// The worst that has gone wrong, as a note for the user.
    fn describe_failure(&self) -> Option<String> {
        let name = &self.remote.name;
        if let Some(cause) = self.remote.reading.failure.get() {
            return Some(format!("going without the remote cache {name}: {cause}"));
        }
        if let Some(cause) = self.remote.writing.failure.get() {
            return Some(format!(
                "some results were not sent to the remote cache {name}: {cause}"
            ));
        }
        if let Some(&size) = self.remote.refused_size.get() {
            return Some(format!(
                "the remote cache {name} has refused a result of {}, and keeps only smaller ones; \
                 raise its limit, which in nginx is client_max_body_size",
                format_size(size)
            ));
        }
        if let Some(mean) = self.remote.reading.sluggishness() {
            return Some(format!(
                "the remote cache {name} takes {mean:.1?} for each request, so a hit may be slower \
                 than a compile; use a nearer server, or unset HIPKILN_REMOTE"
            ));
        }
        let file = self.damaged.get()?;
        Some(format!(
            "the remote cache {name} has damaged files, which count as misses; a build that \
             writes to it replaces them. One is {file}"
        ))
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
    file.rewind().ok()?;
    file.read_to_end(&mut stored).ok()?;
    Some(stored)
}

/// One result on its way to the remote.
struct Upload {
    remote: Arc<Remote>,
    /// The hash of each of its blobs, and its file on this machine.
    blobs: Vec<(Digest, PathBuf, Sending)>,
    key: Digest,
    /// Without one, all of the key's entries are dropped.
    entry: Option<Entry>,
    /// Room for the entries that the remote has already.
    download: Download,
}

impl Upload {
    /// The entry goes last, and only if all its blobs arrived. What no reader would take is not
    /// sent.
    fn send(self) -> Option<()> {
        for (digest, path, sending) in &self.blobs {
            if !sending.get_or_init(|| send_blob(&self.remote, *digest, path).is_some()) {
                return None;
            }
        }
        let mut all = Vec::new();
        if let Some(entry) = self.entry {
            let older = older_entries(&self.remote, self.key, self.download);
            all = with_entry(older.unwrap_or_default(), entry);
        }
        let stored = encoding::keyed(self.key, &encode(&all));
        if stored.len() as u64 > LARGEST_RECORD || entries(self.key, &stored).is_none() {
            return None;
        }
        self.remote
            .put(&name(Area::Records, self.key), stored, true)
    }
}

fn send_blob(remote: &Remote, digest: Digest, path: &Path) -> Option<()> {
    if path.metadata().ok()?.len() > largest(Area::Blobs) {
        return None;
    }
    remote.put(&name(Area::Blobs, digest), fs::read(path).ok()?, false)
}

fn older_entries(remote: &Remote, key: Digest, into: Download) -> Option<Vec<Entry>> {
    let file = remote.get(&name(Area::Records, key), into)?;
    entries(key, &checked(Area::Records, key, file)?)
}

impl Cache {
    /// The remote, unless there is none or it has failed.
    pub(in crate::store::cache) fn tier(&self) -> Option<&Tier> {
        let tier = self.remote.as_ref()?;
        tier.was_paused.get_or_init(|| self.adopt_failure(tier));
        if tier.remote.reading.has_failed() {
            return None;
        }
        Some(tier)
    }

    /// Switches off what has just failed for another process, and says whether anything had.
    fn adopt_failure(&self, tier: &Tier) -> bool {
        let Some(record) = self.last_failure(tier, PAUSE) else {
            return false;
        };
        if let Some(cause) = record.reading {
            tier.remote.reading.fail(cause);
        }
        if let Some(cause) = record.writing {
            tier.remote.writing.fail(cause);
        }
        true
    }

    fn last_failure(&self, tier: &Tier, within: Duration) -> Option<FailureRecord> {
        let bytes = self.get(Area::State, tier.record?)?;
        let record: FailureRecord = rmp_serde::from_slice(&bytes).ok()?;
        if record.time.elapsed().ok()? >= within {
            return None;
        }
        Some(record)
    }

    /// Tells the build's other processes of a failure, once, and says whether it is the first.
    fn record_failure(&self, tier: &Tier) -> bool {
        *tier.was_first.get_or_init(|| {
            let Some(key) = tier.record else { return true };
            // To renew the record that has paused this process would pause the others for ever.
            if tier.was_paused.get() == Some(&true) {
                return false;
            }
            let _turn = self.brief_lock("remote");
            let is_first = self.last_failure(tier, SILENCE).is_none();
            let record = FailureRecord {
                time: SystemTime::now(),
                reading: tier.remote.reading.failure.get().cloned(),
                writing: tier.remote.writing.failure.get().cloned(),
            };
            let _ = self.put(Area::State, key, &encode(&record));
            is_first
        })
    }

    pub(in crate::store::cache) fn fetch_entries(&self, key: Digest) -> Vec<Entry> {
        self.fetch(Area::Records, key, |stored| entries(key, stored))
            .unwrap_or_default()
    }

    /// A blob that arrives is kept on this machine too.
    pub(in crate::store::cache) fn fetch_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.fetch(Area::Blobs, digest, |stored| {
            let value = encoding::open_blob(digest, stored)?;
            let _ = self.write(&self.path(Area::Blobs, digest), stored);
            Some(value)
        })
    }

    /// Gets a file from the remote, checks it and opens it.
    fn fetch<T>(
        &self,
        area: Area,
        digest: Digest,
        open: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let tier = self.tier()?;
        let name = name(area, digest);
        let file = tier.remote.get(&name, self.download(area));
        if tier.remote.reading.has_failed() {
            self.record_failure(tier);
        }
        let value = checked(area, digest, file?).and_then(|stored| open(&stored));
        if value.is_none() {
            let _ = tier.damaged.set(name);
        }
        value
    }

    fn download(&self, area: Area) -> Download {
        let folder = if self.is_writable() {
            self.temporaries()
        } else {
            std::env::temp_dir()
        };
        Download { area, folder }
    }

    /// See [`Store::share`](crate::store::Store::share).
    pub(in crate::store::cache) fn upload(
        &self,
        key: Digest,
        entry: Option<Entry>,
        digests: &[Digest],
    ) {
        let Some(tier) = self.tier() else { return };
        let Some(uploads) = &tier.uploads else { return };
        let mut blobs = Vec::new();
        for &digest in digests {
            let sending = lock(&tier.sent).entry(digest).or_default().clone();
            blobs.push((digest, self.path(Area::Blobs, digest), sending));
        }
        let upload = Upload {
            remote: tier.remote.clone(),
            blobs,
            key,
            entry,
            download: self.download(Area::Records),
        };
        uploads.add(move || {
            upload.send();
        });
    }

    /// Waits for the uploads, and says what has gone wrong with the remote cache, if anything has.
    pub fn close_remote(&self) -> Option<RemoteFailure> {
        let tier = self.remote.as_ref()?;
        tier.finish_uploads();
        Some(RemoteFailure {
            text: tier.describe_failure()?,
            is_new: self.record_failure(tier),
        })
    }
}
