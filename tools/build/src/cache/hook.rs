//! What `hipkiln run` keeps in the cache for its Python hook.

use std::fs;

use super::{Cache, Shelf, checksum, open_record, touch};
use crate::Result;
use crate::digest::Digest;
use crate::error::Doing;

impl Cache {
    /// The value that was stored under `key`. A damaged entry is a miss.
    #[doc(hidden)]
    pub fn hook_entry(&self, key: &[u8; 32]) -> Option<Vec<u8>> {
        let path = self.path(Shelf::Hook, Digest(*key));
        let stored = fs::read(&path).ok()?;
        let value = zstd::stream::decode_all(open_record(Digest(*key), &stored)?).ok()?;
        touch(&path);
        Some(value)
    }

    /// Stores `value` under `key`, whole or not at all.
    #[doc(hidden)]
    pub fn put_hook_entry(&self, key: &[u8; 32], value: &[u8]) -> Result<()> {
        let path = self.path(Shelf::Hook, Digest(*key));
        let body = zstd::bulk::compress(value, 1).doing("compress", &path)?;
        self.write(&path, &[&checksum(Digest(*key), &body).0, &body])
    }

    /// A folder in the cache that holds exactly these files. Keep this value while they are used.
    #[doc(hidden)]
    pub fn hook_folder(&self, files: &[(&str, &str)]) -> Result<String> {
        // A read-only cache will do if it already holds the files.
        let _ = self.create();
        self.headers(files)
    }

    /// Counts what was stored, and evicts if that took the cache past its limit.
    #[doc(hidden)]
    pub fn flush(&self) -> Result<()> {
        self.settle()
    }
}
