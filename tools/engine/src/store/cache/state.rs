//! What hipkiln remembers of this machine: costs, hashes of files, locks and unpacked headers.
//!
//! None of it is a result, and none of it would mean anything elsewhere, so it is no part of a
//! store. Losing it only makes the next build look at more files, or guess at costs.

use std::fs::{self, File};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Area, Cache, LOCK, OURS};
use crate::base::digest::{Digest, Key, encode};
use crate::base::scratch::Scratch;
use crate::base::{atomic, paths};
use crate::error::{Doing, Error, Result};

/// One kind of local state, whose values are of the type `T`.
pub struct Table<T> {
    name: &'static str,
    values: PhantomData<fn() -> T>,
}

impl<T> Table<T> {
    /// No two tables may have the same name.
    pub const fn new(name: &'static str) -> Table<T> {
        Table {
            name,
            values: PhantomData,
        }
    }

    fn row(&self, key: impl AsRef<[u8]>) -> Digest {
        Key::new(self.name).with(key).finish()
    }
}

/// Without a cache, it remembers nothing.
#[derive(Clone, Default)]
pub struct LocalState(pub Option<Arc<Cache>>);

impl LocalState {
    /// What the table has for this key.
    pub fn get<T: DeserializeOwned>(&self, table: &Table<T>, key: impl AsRef<[u8]>) -> Option<T> {
        let bytes = self.0.as_ref()?.get(Area::State, table.row(key))?;
        rmp_serde::from_slice(&bytes).ok()
    }

    /// A failure is ignored, as every build can do without.
    pub fn put<T: Serialize>(&self, table: &Table<T>, key: impl AsRef<[u8]>, value: &T) {
        if let Some(cache) = &self.0 {
            let _ = cache.put(Area::State, table.row(key), &encode(value));
        }
    }

    /// The file by this name on which the builds that share the cache take locks.
    pub fn lock_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.temporaries().join(name))
    }

    /// See [`Cache::brief_lock`].
    pub fn brief_lock(&self, name: &str) -> Option<File> {
        self.0.as_ref()?.brief_lock(name)
    }

    /// The folder below which [`LocalState::unpack`] puts files in the cache.
    pub fn unpacked(&self) -> Option<String> {
        paths::canonical(self.0.as_ref()?.root.join("include").to_str()?)
    }

    /// A folder that holds exactly these files. It is in the cache if it can be, where its path is
    /// the same in every build.
    pub fn unpack(&self, files: &[(&str, &str)], scratch: &Scratch) -> Result<String> {
        if let Some(Ok(folder)) = self.0.as_ref().map(|cache| cache.unpack(files)) {
            return Ok(folder);
        }
        let folder = Path::new(scratch.folder()?).join(folder_name(files));
        for (name, text) in files {
            if !folder.join(name).exists() {
                atomic::replace(&folder.join(name), text.as_bytes())?;
            }
        }
        paths::text(&folder)
    }
}

fn folder_name(files: &[(&str, impl AsRef<[u8]>)]) -> String {
    let parts = files
        .iter()
        .flat_map(|(name, content)| [name.as_bytes(), content.as_ref()]);
    format!("{:.32}{OURS}", Key::new("headers").with_all(parts).finish())
}

impl Cache {
    /// A lock for a moment's work that is still right without it. Its holder may have been stopped,
    /// so nobody waits for more than a tenth of a second.
    pub(super) fn brief_lock(&self, name: &str) -> Option<File> {
        let path = self.temporaries().join(name);
        let file = File::options().append(true).create(true).open(path).ok()?;
        for _ in 0..50 {
            if flock(&file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK) {
                return Some(file);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        None
    }

    pub(super) fn unpack(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<String> {
        let lock = self
            .headers_in_use
            .get_or_init(|| self.lock(FlockOperation::NonBlockingLockShared));
        if lock.is_none() {
            return Err(Error::Io(format!(
                "{} is being cleared",
                self.folder().display()
            )));
        }
        let folder = self.root.join("include").join(folder_name(files));
        for (name, content) in files {
            let (path, content) = (folder.join(name), content.as_ref());
            match fs::read(&path) {
                Ok(old) if old == content => {}
                Ok(_) => self.write(&path, content)?,
                // Of two builds that unpack at once, the later must not replace the earlier's
                // file, which to that build would look like an edit.
                Err(_) => atomic::create(&path, content).doing("write", &path)?,
            }
        }
        // GCC would shorten any other spelling, and its files would then seem to lie elsewhere.
        paths::text(&folder.canonicalize().doing("find", &folder)?)
    }

    /// Takes the lock on the unpacked headers, unless another process is in the way.
    pub(super) fn lock(&self, how: FlockOperation) -> Option<File> {
        let file = File::open(self.own_file(LOCK)).ok()?;
        // On a file system without locks, nobody is in the way.
        (flock(&file, how) != Err(Errno::WOULDBLOCK)).then_some(file)
    }
}
