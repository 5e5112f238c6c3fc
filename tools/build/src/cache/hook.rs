//! The shelf that the Python hook of `hipkiln run` reads and writes by itself.

use std::path::PathBuf;

use super::{Cache, Shelf};
use crate::Result;
use crate::digest::Digest;

impl Cache {
    /// Makes the cache, and gives the folder for the hook's entries.
    #[doc(hidden)]
    pub fn lend_shelf(&self) -> Result<PathBuf> {
        self.create().map(|()| self.root.join(Shelf::Hook.name()))
    }

    /// Makes the cache, and gives a folder in it that holds the hook's own files.
    #[doc(hidden)]
    pub fn lend_folder(&self, files: &[(&str, &str)]) -> Result<String> {
        self.create().and_then(|()| self.headers(files))
    }

    /// Evicts if what the hook stored, and counted, took the cache past its limit.
    #[doc(hidden)]
    pub fn settle_shelf(&self) -> Result<()> {
        self.make_room(0)
    }
}

/// The checksum is BLAKE2b, as Python has no BLAKE3.
pub(super) fn is_sound(key: Digest, stored: &[u8]) -> bool {
    stored.split_at_checked(32).is_some_and(|(sum, body)| {
        blake2b_simd::Params::new().hash_length(32).key(&key.0).hash(body) == *sum
    })
}
