//! What `hipkiln run` keeps in the cache for its Python hook.

use super::{Area, Cache};
use crate::digest::Digest;
use crate::error::Result;

impl Cache {
    /// What the hook has stored under `key`.
    #[doc(hidden)]
    pub fn hook_entry(&self, key: &[u8; 32]) -> Option<Vec<u8>> {
        self.get(Area::Hook, Digest(*key))
    }

    /// Stores a value for the hook.
    #[doc(hidden)]
    pub fn put_hook_entry(&self, key: &[u8; 32], value: &[u8]) -> Result<()> {
        self.put(Area::Hook, Digest(*key), value)
    }

    /// A folder that holds the hook's own files, for at least as long as this value lives.
    #[doc(hidden)]
    pub fn hook_folder(&self, files: &[(&str, &str)]) -> Result<String> {
        // A read-only cache will do if it already holds the files.
        let _ = self.create();
        self.unpack(files)
    }
}
