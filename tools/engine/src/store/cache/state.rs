//! What hipkiln remembers of this machine: costs, hashes of files, locks and unpacked headers.
//!
//! None of it is a result, and none of it would mean anything elsewhere, so it is no part of a
//! store. Losing it only makes the next build look at more files, or guess at costs.

use std::fs::File;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::unpack::folder_name;
use super::{Area, Cache};
use crate::base::digest::{Digest, Key, encode};
use crate::base::scratch::Scratch;
use crate::base::{atomic, paths};
use crate::error::Result;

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

/// The tables, locks and unpacked files of this machine. Without a cache, it remembers nothing.
#[derive(Clone, Default)]
pub struct LocalState(pub Option<Arc<Cache>>);

impl LocalState {
    /// The cache that holds it, if there is one.
    pub fn cache(&self) -> Option<&Cache> {
        self.0.as_deref()
    }

    /// What the table has for this key.
    pub fn get<T: DeserializeOwned>(&self, table: &Table<T>, key: impl AsRef<[u8]>) -> Option<T> {
        let bytes = self.cache()?.get(Area::State, table.row(key))?;
        rmp_serde::from_slice(&bytes).ok()
    }

    /// Sets the value for this key. A failure is ignored, as every build can do without.
    pub fn put<T: Serialize>(&self, table: &Table<T>, key: impl AsRef<[u8]>, value: &T) {
        if let Some(cache) = self.cache() {
            let _ = cache.put(Area::State, table.row(key), &encode(value));
        }
    }

    /// The file by this name on which the builds that share the cache take locks.
    pub fn lock_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.cache()?.temporaries().join(name))
    }

    /// A lock for a moment's work that is still right without it. Its holder may have been stopped,
    /// so nobody waits for more than a tenth of a second.
    pub fn brief_lock(&self, name: &str) -> Option<File> {
        self.cache()?.brief_lock(name)
    }

    /// The folder below which [`LocalState::unpack`] puts files in the cache.
    pub fn unpacked(&self) -> Option<String> {
        paths::canonical(self.cache()?.unpacked().to_str()?)
    }

    /// A folder that holds exactly these files. It is in the cache if it can be, where its path is
    /// the same in every build.
    pub fn unpack(&self, files: &[(&str, &str)], scratch: &Scratch) -> Result<String> {
        if let Some(cache) = self.cache() {
            if let Ok(folder) = cache.write_unpacked(files) {
                return Ok(folder);
            }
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
