//! A generator's results in the engine's store, each as an entry with its output in a blob.
//!
//! The key covers all that such a result depends on, so a key has one entry, which lists no
//! dependencies. A hit reads two files, from this machine or else from the remote tier.

use std::sync::Arc;

use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::store::cache::LocalState;
use hipkiln_engine::store::rejected::Rejected;
use hipkiln_engine::store::{Entry, Store};
use hipkiln_engine::{Cache, Result};
use hipkiln_io::output::tell;

pub struct Results {
    cache: Arc<Cache>,
    rejected: Rejected,
}

impl Results {
    pub fn new(cache: Cache) -> Results {
        let cache = Arc::new(cache);
        let rejected = Rejected::new(LocalState(Some(cache.clone())));
        Results { cache, rejected }
    }

    /// What the remote tier gives is stored on this machine too.
    pub fn get(&self, key: Digest) -> Option<Vec<u8>> {
        for entry in self.cache.entries(key) {
            if let Some(output) = self.output(key, &entry) {
                return Some(output);
            }
        }
        for entry in self.cache.remote_entries(key) {
            if let Some(output) = self.output(key, &entry) {
                // A cache that refuses it only has to ask the remote again.
                let _ = self.cache.put_entries(key, &[entry]);
                return Some(output);
            }
        }
        None
    }

    fn output(&self, key: Digest, entry: &Entry) -> Option<Vec<u8>> {
        let digest = entry.output?;
        if self.rejected.contains(rejection(key, digest)) {
            return None;
        }
        self.cache.blob(digest)
    }

    /// Replaces what the key had.
    pub fn put(&self, key: Digest, output: &[u8]) -> Result<()> {
        let digest = Digest::of(output);
        let entry = Entry {
            output: Some(digest),
            ..Entry::default()
        };
        self.cache.put_blob(digest, output)?;
        self.cache.put_entries(key, std::slice::from_ref(&entry))?;
        self.cache.share(key, Some(entry), &[digest]);
        Ok(())
    }

    /// Sees to it that an output which failed its check is never given for this key again.
    pub fn reject(&self, key: Digest, output: &[u8]) -> Result<()> {
        self.rejected.add(rejection(key, Digest::of(output)));
        self.cache.share(key, None, &[]);
        self.cache.put_entries(key, &[])
    }

    pub fn close(&self) {
        close(&self.cache);
    }
}

/// Waits for the uploads, keeps the cache to its size, and says what has gone wrong with it.
pub fn close(cache: &Cache) {
    if let Some(failure) = cache.close_remote() {
        if failure.is_new {
            tell(format_args!("hipkiln: {}", failure.text));
        }
    }
    if let Err(error) = cache.flush() {
        tell(format_args!("hipkiln: warning: {error}"));
    }
}

/// The name of a result among the rejected outputs. It covers the key, because the same bytes are
/// right for other keys: every probe that the assembler accepts has the same answer.
fn rejection(key: Digest, output: Digest) -> Digest {
    Key::new("a generator's result")
        .with(key)
        .with(output)
        .finish()
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::base::variables::Variables;

    use super::*;

    #[test]
    fn a_rejected_result_is_no_hit_even_if_it_is_stored_again() {
        let folder = tempfile::tempdir().unwrap();
        let variables = Variables::new([("HIPKILN_CACHE_SIZE", "1G")]);
        let open = || Results::new(Cache::at(folder.path(), &variables, true).unwrap());
        let wrong = Digest::of(b"one probe");
        let right = Digest::of(b"another probe");
        open().reject(wrong, b"accepted").unwrap();
        open().put(wrong, b"accepted").unwrap();
        open().put(right, b"accepted").unwrap();
        assert_eq!(open().get(wrong), None);
        assert_eq!(open().get(right).unwrap(), b"accepted");
    }
}
