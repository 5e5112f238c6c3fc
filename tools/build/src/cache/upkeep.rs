//! Measures, checks and shrinks the cache.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Cache, Shelf, hash_file, open_blob, open_record};
use crate::digest::Digest;
use crate::error::Doing;
use crate::{Result, paths};

/// Sizes are counted in whole blocks, as a disk does.
const BLOCK: u64 = 4096;
/// A build that is killed has failed to count at most this much.
const COUNT_EVERY: u64 = 64 << 20;
/// A temporary file this old belongs to no running build.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

/// The size of a cache.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheStats {
    /// Where it is.
    pub folder: String,
    /// How many files it holds.
    pub files: u64,
    /// The space that they take.
    pub bytes: u64,
    /// The size past which a build evicts what was used longest ago.
    pub limit_bytes: u64,
}

/// What [`Cache::verify`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// How many files were read.
    pub files: u64,
    /// The files that did not match their hash. They have been removed.
    pub damaged: Vec<String>,
}

struct Stored {
    shelf: Shelf,
    path: PathBuf,
    name: Option<Digest>,
    bytes: u64,
    used: SystemTime,
}

impl Cache {
    /// Counts the files and their size.
    pub fn stats(&self) -> CacheStats {
        self.stats_of(&self.stored())
    }

    fn stats_of(&self, stored: &[Stored]) -> CacheStats {
        CacheStats {
            folder: self.folder().display().to_string(),
            files: stored.len() as u64,
            bytes: stored.iter().map(|file| file.bytes).sum(),
            limit_bytes: self.limit,
        }
    }

    /// Evicts what was used longest ago, until the cache fits `bytes` or else its limit.
    pub fn trim(&self, bytes: Option<u64>) -> Result<CacheStats> {
        self.sweep();
        let mut stored = self.stored();
        stored.sort_by_key(|file| std::cmp::Reverse(file.used));
        let mut total: u64 = stored.iter().map(|file| file.bytes).sum();
        while total > bytes.unwrap_or(self.limit) {
            let Some(oldest) = stored.pop() else { break };
            gone(fs::remove_file(&oldest.path)).doing("remove", &oldest.path)?;
            total -= oldest.bytes;
        }
        self.update_size(|_| total);
        Ok(self.stats_of(&stored))
    }

    /// Removes all that hipkiln has stored, and nothing else in the folder.
    pub fn clear(&self) -> Result<()> {
        let shelves = Shelf::ALL.map(Shelf::name);
        for name in shelves.iter().chain(&["include"]) {
            let folder = self.root.join(name);
            gone(fs::remove_dir_all(&folder)).doing("remove", &folder)?;
        }
        self.trim(Some(0)).map(drop)
    }

    /// Checks every file against its hash, and removes those that fail.
    pub fn verify(&self) -> Result<Checked> {
        let stored = self.stored();
        let mut damaged = Vec::new();
        for Stored { shelf, path, name, .. } in &stored {
            let sound = match (shelf, *name) {
                (Shelf::Records | Shelf::Hook, Some(key)) => {
                    fs::read(path).map(|b| open_record(key, &b).is_some())
                }
                (Shelf::Blobs, Some(digest)) => {
                    fs::read(path).map(|b| open_blob(digest, b).is_some())
                }
                (_, name) => hash_file(path).map(|digest| Some(digest) == name),
            };
            // Another build may have evicted it meanwhile.
            if !gone(sound.map(Some)).doing("read", path)?.unwrap_or(true) {
                gone(fs::remove_file(path)).doing("remove", path)?;
                damaged.push(path.display().to_string());
            }
        }
        Ok(Checked { files: stored.len() as u64, damaged })
    }

    /// Ends a build: adds up what it stored, and evicts if that passed the limit.
    pub(crate) fn settle(&self) -> Result<()> {
        match self.uncounted.swap(0, Ordering::Relaxed) {
            0 => Ok(()),
            added => self.make_room(added),
        }
    }

    pub(super) fn make_room(&self, added: u64) -> Result<()> {
        self.sweep();
        if self.update_size(|size| size + added).is_some_and(|size| size > self.limit) {
            // Some room is left, so that the next build need not list the whole cache again.
            self.trim(Some(self.limit / 10 * 9))?;
        }
        Ok(())
    }

    pub(super) fn count(&self, bytes: u64) {
        let bytes = bytes.next_multiple_of(BLOCK);
        if self.uncounted.fetch_add(bytes, Ordering::Relaxed) > COUNT_EVERY {
            let earlier = self.uncounted.swap(bytes, Ordering::Relaxed).saturating_sub(bytes);
            self.update_size(|size| size + earlier);
        }
    }

    /// The size file only says when to look. A trim corrects it, so a failure here is harmless.
    fn update_size(&self, change: impl Fn(u64) -> u64) -> Option<u64> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).open(self.root.join("size")).ok()?;
        let _ = rustix::fs::flock(&file, rustix::fs::FlockOperation::LockExclusive);
        let mut bytes = [0; 8];
        let _ = file.read_exact_at(&mut bytes, 0);
        let size = change(u64::from_le_bytes(bytes).min(u64::MAX / 2));
        file.write_all_at(&size.to_le_bytes(), 0).ok().map(|()| size)
    }

    /// Removes the temporary files that killed builds left, and the older format.
    fn sweep(&self) {
        // No entry of an older format can hit. The tag shows that the folder is hipkiln's.
        let older = self.folder().join("v1");
        if older.join("CACHEDIR.TAG").exists() {
            let _ = fs::remove_dir_all(older);
        }
        for entry in fs::read_dir(self.temporaries()).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
            if matches!(age, Ok(Ok(age)) if age > ABANDONED) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    fn stored(&self) -> Vec<Stored> {
        let mut stored = Vec::new();
        for shelf in Shelf::ALL {
            let folder = self.root.join(shelf.name());
            for start in paths::names_in(&folder) {
                for rest in paths::names_in(folder.join(&start)) {
                    let path = folder.join(&start).join(&rest);
                    let Ok(file) = path.metadata() else { continue };
                    let name = blake3::Hash::from_hex(format!("{start}{rest}")).ok();
                    stored.push(Stored {
                        shelf,
                        path,
                        name: name.map(|hash| Digest(hash.into())),
                        bytes: file.len().next_multiple_of(BLOCK),
                        used: file.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                    });
                }
            }
        }
        stored
    }
}

/// Takes "not found" for success.
fn gone<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}
