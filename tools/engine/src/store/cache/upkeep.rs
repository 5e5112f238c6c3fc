//! Measures, checks and shrinks the cache.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use rustix::fs::FlockOperation;
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::{Area, Cache, OURS, encoding};
use crate::base::atomic;
use crate::base::digest::Digest;
use crate::error::{Doing, Result, unless_gone};
use crate::store::counts::Counts;

/// Sizes are counted in whole blocks, as a disk does.
const BLOCK: u64 = 4096;
/// A build that is killed has failed to count at most this much.
const COUNT_EVERY: u64 = 64 << 20;
/// The size file is added up into one number when it holds this many.
const MOST_SIZES: usize = 512;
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
    /// What the launcher has done since the cache was last cleared.
    pub compiles: Counts,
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

struct StoredFile {
    area: Area,
    path: PathBuf,
    name: Option<Digest>,
    bytes: u64,
    used: SystemTime,
}

impl StoredFile {
    fn is_damaged(&self) -> io::Result<bool> {
        let Some(name) = self.name else {
            return Ok(true);
        };
        let file = File::open(&self.path)?;
        Ok(!encoding::is_sound(self.area, name, file)?)
    }
}

impl Cache {
    /// Counts the files and their size.
    pub fn stats(&self) -> CacheStats {
        self.stats_of(&self.stored())
    }

    fn stats_of(&self, stored: &[StoredFile]) -> CacheStats {
        CacheStats {
            folder: self.folder().display().to_string(),
            files: stored.len() as u64,
            bytes: stored.iter().map(|file| file.bytes).sum(),
            limit_bytes: self.limit,
            compiles: self.counts(),
        }
    }

    /// Evicts what was used longest ago, until the cache fits `bytes` or else its limit.
    pub fn trim(&self, bytes: Option<u64>) -> Result<CacheStats> {
        self.sweep();
        let mut stored = self.stored();
        stored.sort_by_key(|file| std::cmp::Reverse(file.used));
        let mut total: u64 = stored.iter().map(|file| file.bytes).sum();
        let limit = bytes.unwrap_or(self.limit);
        while total > limit {
            let Some(oldest) = stored.pop() else { break };
            unless_gone(fs::remove_file(&oldest.path)).doing("remove", &oldest.path)?;
            total -= oldest.bytes;
        }
        self.set_size(total);
        Ok(self.stats_of(&stored))
    }

    /// Removes all that hipkiln has stored, and nothing else in the folder.
    ///
    /// Builds may run meanwhile. What they store afterwards stays, and so do the few unpacked
    /// headers that they are using.
    pub fn clear(&self) -> Result<()> {
        self.trim(Some(0))?;
        unless_gone(fs::remove_file(self.counts_file())).doing("remove", self.counts_file())?;
        if let Some(_unused) = self.lock_unpacked(FlockOperation::NonBlockingLockExclusive) {
            let folder = self.unpacked();
            for unpacked in ours_in(&folder, 1) {
                let path = unpacked.path();
                unless_gone(fs::remove_dir_all(path)).doing("remove", path)?;
            }
            // It stays if it holds anything else.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    /// Checks every file against its hash, and removes those that fail.
    pub fn verify(&self) -> Result<Checked> {
        let stored = self.stored();
        let mut damaged = Vec::new();
        for file in &stored {
            if unless_gone(file.is_damaged()).doing("read", &file.path)? {
                unless_gone(fs::remove_file(&file.path)).doing("remove", &file.path)?;
                damaged.push(file.path.display().to_string());
            }
        }
        Ok(Checked {
            files: stored.len() as u64,
            damaged,
        })
    }

    /// Ends a build: adds up what it stored, and evicts if that passed the limit.
    pub fn flush(&self) -> Result<()> {
        let added = self.uncounted.swap(0, Ordering::Relaxed);
        if added == 0 {
            return Ok(());
        }
        self.sweep();
        if self.add_size(added).is_ok_and(|size| size > self.limit) {
            // Some room is left, so that the next build need not list the whole cache again.
            self.trim(Some(self.limit / 10 * 9))?;
        }
        Ok(())
    }

    /// Notes that a file has been stored, and now and then adds those before it to the size file.
    pub(super) fn count(&self, bytes: u64) {
        let bytes = bytes.next_multiple_of(BLOCK);
        if self.uncounted.fetch_add(bytes, Ordering::Relaxed) > COUNT_EVERY {
            let earlier = self
                .uncounted
                .swap(bytes, Ordering::Relaxed)
                .saturating_sub(bytes);
            let _ = self.add_size(earlier);
        }
    }

    /// Appends to the size file, and returns its sum. It takes no lock, for which a build could be
    /// left waiting. The sum only says when to trim, and a trim corrects what a race has lost.
    fn add_size(&self, bytes: u64) -> io::Result<u64> {
        let path = self.own_file("size");
        let mut file = OpenOptions::new().append(true).create(true).open(&path)?;
        file.write_all(&bytes.to_le_bytes())?;
        drop(file);
        let sizes = fs::read(&path)?;
        let mut total = 0u64;
        for size in sizes.chunks_exact(8) {
            total = total.saturating_add(u64::from_le_bytes(size.try_into().expect("8 bytes")));
        }
        if sizes.len() >= 8 * MOST_SIZES {
            self.set_size(total);
        }
        Ok(total)
    }

    fn set_size(&self, bytes: u64) {
        let path = self.own_file("size");
        if path.exists() {
            let _ = atomic::write(&self.temporary(), &path, &bytes.to_le_bytes());
        }
    }

    /// Removes the temporary files that killed builds left.
    fn sweep(&self) {
        for temporary in ours_in(&self.temporaries(), 1) {
            if age(&temporary).is_some_and(|age| age > ABANDONED) {
                let _ = fs::remove_file(temporary.path());
            }
        }
    }

    fn stored(&self) -> Vec<StoredFile> {
        let mut stored = Vec::new();
        for area in Area::ALL {
            for file in ours_in(&self.root.join(area.name()), 2) {
                let Ok(metadata) = file.metadata() else {
                    continue;
                };
                stored.push(StoredFile {
                    area,
                    name: digest_in(file.path()),
                    path: file.into_path(),
                    bytes: metadata.len().next_multiple_of(BLOCK),
                    used: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                });
            }
        }
        stored
    }
}

/// What hipkiln has written exactly `depth` levels below a folder. What cannot be read is left out.
fn ours_in(folder: &Path, depth: usize) -> impl Iterator<Item = DirEntry> + use<> {
    // Whole paths sort as their names do within a folder, and need not be parsed to be compared.
    let walk = WalkDir::new(folder)
        .min_depth(depth)
        .max_depth(depth)
        .follow_links(true)
        .sort_by(|first, second| first.path().as_os_str().cmp(second.path().as_os_str()));
    walk.into_iter().flatten().filter(|found| {
        found
            .file_name()
            .as_encoded_bytes()
            .ends_with(OURS.as_bytes())
    })
}

fn age(file: &DirEntry) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// The hash that a stored file's folder and name spell together, as [`Area::file`] writes it.
fn digest_in(path: &Path) -> Option<Digest> {
    let start = path.parent()?.file_name()?.to_str()?;
    let rest = path.file_name()?.to_str()?.strip_suffix(OURS)?;
    let hash = blake3::Hash::from_hex(format!("{start}{rest}")).ok()?;
    Some(Digest(hash.into()))
}
