//! What `hipkiln run` keeps in the cache for its Python hook.

use super::{Area, Cache, encoding};
use crate::base::digest::Digest;
use crate::error::Result;

impl Cache {
    /// What the hook has stored under `key`.
    pub fn hook_entry(&self, key: &[u8; 32]) -> Option<Vec<u8>> {
        let key = Digest(*key);
        let open = |stored: &[u8]| encoding::open_keyed(key, stored);
        self.get(Area::Hook, key)
            .or_else(|| self.fetch(Area::Hook, key, open))
    }

    /// Stores a value for the hook.
    pub fn put_hook_entry(&self, key: &[u8; 32], value: &[u8]) -> Result<()> {
        self.put(Area::Hook, Digest(*key), value)?;
        self.upload(Area::Hook, &[Digest(*key)], None);
        Ok(())
    }

    /// A folder that holds these files of the command's own, for at least as long as this value lives.
    pub fn hook_folder(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<String> {
        // A read-only cache will do if it already holds the files.
        let _ = self.create();
        self.unpack(files)
    }
}
