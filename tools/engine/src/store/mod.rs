//! Where results are kept between builds.
//!
//! A store may lose anything at any time, and may refuse any write. Neither can do more than cause
//! a miss, since what a running build needs is held in its scratch space.

pub mod cache;
pub mod counts;
pub mod rejected;
pub mod sampler;

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::error::Result;

/// For how many states of its dependencies one key has an entry.
const ENTRIES_PER_KEY: usize = 8;

/// What a job gave while its dependencies were in one state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// The blob that lists the dependencies.
    pub dependencies: Digest,
    /// The hash of the folders in which it was made, if the output names one of them. For a back
    /// end, that of the places that its messages name.
    pub place: Option<Digest>,
    /// `None` for a header that failed a guard. The text then says why.
    pub output: Option<Digest>,
    /// What the job printed.
    pub text: String,
    /// A second key under which the output is stored, if there is one.
    pub alias: Option<Digest>,
    /// What a plain run costs.
    pub cpu_seconds: f32,
    /// The part of that which is a compile's front end.
    pub front_end_seconds: f32,
}

/// The entries of a key, with a newer one.
pub fn with_entry(mut entries: Vec<Entry>, entry: Entry) -> Vec<Entry> {
    entries.retain(|old| old.dependencies != entry.dependencies || old.place != entry.place);
    entries.insert(0, entry);
    entries.truncate(ENTRIES_PER_KEY);
    entries
}

/// Whatever a store returns has been checked against its key or hash.
pub trait Store: Send + Sync {
    /// The entries of a key on this machine. The newest comes first.
    fn entries(&self, key: Digest) -> Vec<Entry>;
    /// Replaces all the entries of a key on this machine.
    fn put_entries(&self, key: Digest, entries: &[Entry]) -> Result<()>;

    /// The bytes with this hash. If only the remote tier has them, they are fetched.
    fn blob(&self, digest: Digest) -> Option<Vec<u8>>;
    /// Stores bytes under their hash.
    fn put_blob(&self, digest: Digest, bytes: &[u8]) -> Result<()>;

    /// The path of a large blob that compilers read in place. It may go while they do.
    fn file(&self, digest: Digest) -> Option<String>;
    /// Stores a blob uncompressed, for [`Store::file`].
    fn put_file(&self, digest: Digest, bytes: &[u8]) -> Result<()>;

    /// Two builds that do this at once may lose one of their entries, which is then a miss.
    fn add_entry(&self, key: Digest, entry: Entry) -> Result<()> {
        self.put_entries(key, &with_entry(self.entries(key), entry))
    }

    /// Whether there is a remote tier that is still worth asking.
    fn has_remote(&self) -> bool {
        false
    }

    /// The entries of a key in the remote tier. It waits for them for a bounded time.
    fn remote_entries(&self, _key: Digest) -> Vec<Entry> {
        Vec::new()
    }

    /// Has the remote tier take these stored blobs and then the entry, if it is to be written to.
    /// Without an entry, it drops all that the key has. This does not wait.
    fn share(&self, _key: Digest, _entry: Option<Entry>, _blobs: &[Digest]) {}
}

/// The store of a build without a cache.
pub struct NoStore;

impl Store for NoStore {
    fn entries(&self, _: Digest) -> Vec<Entry> {
        Vec::new()
    }

    fn put_entries(&self, _: Digest, _: &[Entry]) -> Result<()> {
        Ok(())
    }

    fn blob(&self, _: Digest) -> Option<Vec<u8>> {
        None
    }

    fn put_blob(&self, _: Digest, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn file(&self, _: Digest) -> Option<String> {
        None
    }

    fn put_file(&self, _: Digest, _: &[u8]) -> Result<()> {
        Ok(())
    }
}
