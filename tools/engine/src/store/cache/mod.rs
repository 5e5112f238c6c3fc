//! The cache: a folder that any number of builds may share. It is the [`Store`], and may have
//! a remote tier behind it.
//!
//! Every file is written under a temporary name and renamed, and is checked against a hash when it
//! is read. So a damaged file is only a miss. The few locks are the kernel's, and end with their
//! holder.

#[cfg_attr(not(feature = "libzstd"), path = "no_compression.rs")]
mod compression;
mod counts;
mod encoding;
#[cfg(all(test, feature = "libzstd"))]
mod no_compression;
mod remote;
mod state;
mod unpack;
mod upkeep;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, FlockOperation, Timespec, Timestamps, UTIME_NOW, flock};
use rustix::io::Errno;

pub use self::remote::RemoteFailure;
use self::remote::Tier;
pub use self::state::{LocalState, Table};
pub use self::upkeep::{CacheStats, Checked};
use crate::base::digest::{Digest, encode};
use crate::base::variables::Variables;
use crate::base::{atomic, paths};
use crate::error::{Doing, Error, Result};
use crate::store::{Entry, Store};

/// The files are in the folder `v5`. Any change to what is stored, or to what a key covers, needs
/// a new number.
const FORMAT: u32 = 5;
/// How the name of everything ends that hipkiln may remove or replace in a cache. The folder may be
/// anyone's, and other tools name files by their hashes too.
const OURS: &str = ".hipkiln-cache";
/// It shows that the cache has been made, and bears the lock on the unpacked files.
const LOCK: &str = "lock";
const DEFAULT_LIMIT: u64 = 20 << 30;

/// The kinds of stored file. Each has a folder of its own.
#[derive(Clone, Copy, PartialEq)]
enum Area {
    /// The entries of a job, named by its key.
    Records,
    /// Outputs and lists of dependencies, named by their hash.
    Blobs,
    /// Precompiled headers, named by their hash and stored as they are.
    Files,
    /// See [`LocalState`].
    State,
}

impl Area {
    const ALL: [Area; 4] = [Area::Records, Area::Blobs, Area::Files, Area::State];

    fn name(self) -> &'static str {
        match self {
            Area::Records => "records",
            Area::Blobs => "blobs",
            Area::Files => "files",
            Area::State => "state",
        }
    }

    fn file(self, name: Digest) -> String {
        let name = name.to_string();
        format!("{}/{}/{}{OURS}", self.name(), &name[..2], &name[2..])
    }
}

/// A cache folder.
#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    limit: u64,
    /// Starts this process's temporary names.
    stem: String,
    /// How many temporary names it has used.
    written: AtomicU64,
    /// Bytes stored but not yet added to the size file.
    uncounted: AtomicU64,
    /// A shared lock that keeps `clear` away from the unpacked files.
    unpacked_in_use: OnceLock<Option<File>>,
    remote: Option<Tier>,
}

impl Cache {
    /// The cache in `folder`, or else in `HIPKILN_CACHE`, or else in the user's cache folder.
    ///
    /// Its size limit is `HIPKILN_CACHE_SIZE`. Nothing is created until something is stored.
    pub fn locate(folder: Option<&Path>) -> Result<Cache> {
        let variables = Variables::of_process();
        let folder = Cache::named(folder, &variables).or_else(|| Cache::user_folder(&variables));
        let Some(folder) = folder else {
            let cause = "HOME is not set: name a cache with --cache or HIPKILN_CACHE";
            return Err(Error::Usage(cause.into()));
        };
        Cache::at(&folder, &variables, false)
    }

    /// The folder that the user has asked for, if any.
    pub fn named(folder: Option<&Path>, variables: &Variables) -> Option<PathBuf> {
        match folder {
            Some(folder) => Some(folder.to_owned()),
            None => variables.get("HIPKILN_CACHE").map(PathBuf::from),
        }
    }

    /// The cache's usual place among the user's caches.
    pub fn user_folder(variables: &Variables) -> Option<PathBuf> {
        let caches = match variables.get("XDG_CACHE_HOME") {
            Some(folder) => PathBuf::from(folder),
            None => Path::new(variables.get("HOME")?).join(".cache"),
        };
        Some(caches.join("hipkiln"))
    }

    /// The cache in `folder`. A process that `is_whole_build` learns nothing of the remote tier
    /// from others.
    pub fn at(folder: &Path, variables: &Variables, is_whole_build: bool) -> Result<Cache> {
        let limit = match variables.get("HIPKILN_CACHE_SIZE") {
            Some(text) => hipkiln_jobs::parse_size(text)
                .map_err(|cause| Error::Usage(format!("HIPKILN_CACHE_SIZE: {cause}")))?,
            None => DEFAULT_LIMIT,
        };
        let folder = std::path::absolute(folder).doing("find", folder)?;
        // Process ids repeat across the machines that share a cache, but a hasher's seed does not.
        let random = RandomState::new().hash_one(0);
        Ok(Cache {
            root: folder.join(format!("v{FORMAT}")),
            limit,
            stem: format!("{random:016x}"),
            written: AtomicU64::new(0),
            uncounted: AtomicU64::new(0),
            unpacked_in_use: OnceLock::new(),
            remote: Tier::of(variables, is_whole_build)?,
        })
    }

    /// The folder that was named.
    pub fn folder(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// Makes the folder. It fails only if there can be none by that name: a cache that is
    /// read-only or on a full disk still gives hits, and says so when it refuses a result.
    pub fn create(&self) -> Result<()> {
        if self.own_file(LOCK).exists() {
            return Ok(());
        }
        if let Err(error) = fs::create_dir_all(self.folder()) {
            let is_full = matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded
            );
            if !is_full {
                return Err(error).doing("create the cache folder", self.folder());
            }
        }
        // The tag keeps a folder out of backups, so one that was there already gets none.
        if fs::create_dir(&self.root).is_ok() {
            let tag = b"Signature: 8a477f597d28d172789f06886806bc55\n";
            let _ = self.write(&self.root.join("CACHEDIR.TAG"), tag);
        }
        let _ = fs::create_dir_all(self.temporaries());
        let _ = File::create_new(self.own_file(LOCK));
        Ok(())
    }

    /// One of the few files that are not named by a hash.
    fn own_file(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}{OURS}"))
    }

    /// Whether this process may store anything.
    pub fn is_writable(&self) -> bool {
        rustix::fs::access(self.temporaries(), rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// Holds files that are still being written, and locks.
    pub fn temporaries(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// See [`LocalState::brief_lock`].
    fn brief_lock(&self, name: &str) -> Option<File> {
        let path = self.temporaries().join(name);
        let file = File::options().append(true).create(true).open(path).ok()?;
        for _ in 0..50 {
            if flock(&file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK) {
                return Some(file);
            }
            thread::sleep(Duration::from_millis(2));
        }
        None
    }

    fn path(&self, area: Area, name: Digest) -> PathBuf {
        self.root.join(area.file(name))
    }

    fn local_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        let path = self.path(Area::Blobs, digest);
        let bytes = encoding::open_blob(digest, &fs::read(&path).ok()?)?;
        touch(&path);
        Some(bytes)
    }

    /// Reads what [`Cache::put`] stored under a key.
    fn get(&self, area: Area, key: Digest) -> Option<Vec<u8>> {
        let path = self.path(area, key);
        let value = encoding::open_keyed(key, &fs::read(&path).ok()?)?;
        touch(&path);
        Some(value)
    }

    fn put(&self, area: Area, key: Digest, value: &[u8]) -> Result<()> {
        self.write(&self.path(area, key), &encoding::keyed(key, value))
    }

    /// A path that nothing else uses.
    fn temporary(&self) -> PathBuf {
        let number = self.written.fetch_add(1, Ordering::Relaxed);
        self.temporaries()
            .join(format!("{}-{number}{OURS}", self.stem))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        atomic::write(&self.temporary(), path, bytes)?;
        self.count(bytes.len() as u64);
        Ok(())
    }
}

impl Store for Cache {
    fn entries(&self, key: Digest) -> Vec<Entry> {
        let Some(bytes) = self.get(Area::Records, key) else {
            return Vec::new();
        };
        rmp_serde::from_slice(&bytes).unwrap_or_default()
    }

    fn put_entries(&self, key: Digest, entries: &[Entry]) -> Result<()> {
        self.put(Area::Records, key, &encode(&entries))
    }

    fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.local_blob(digest).or_else(|| self.fetch_blob(digest))
    }

    fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        match self.local_blob(digest) {
            Some(_) => Ok(()),
            None => self.write(&self.path(Area::Blobs, digest), &encoding::pack(bytes)),
        }
    }

    fn file(&self, digest: Digest) -> Option<String> {
        let path = self.path(Area::Files, digest);
        if Digest::of_file(&path).ok()? != digest {
            return None;
        }
        touch(&path);
        paths::text(&path).ok()
    }

    fn put_file(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        self.write(&self.path(Area::Files, digest), bytes)
    }

    fn has_remote(&self) -> bool {
        self.tier().is_some()
    }

    fn remote_entries(&self, key: Digest) -> Vec<Entry> {
        self.fetch_entries(key)
    }

    fn share(&self, key: Digest, entry: Option<Entry>, blobs: &[Digest]) {
        self.upload(key, entry, blobs);
    }
}

/// Marks a file as used, which is what eviction goes by.
fn touch(path: &Path) {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    let times = Timestamps {
        last_access: now,
        last_modification: now,
    };
    // Another user's file cannot be marked, which only makes it go sooner.
    let _ = rustix::fs::utimensat(CWD, path, &times, AtFlags::empty());
}
