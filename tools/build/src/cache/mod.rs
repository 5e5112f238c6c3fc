//! The content-addressed cache: a folder that any number of builds may share.
//!
//! Every file is written under a temporary name and renamed, and is checked against a hash when it
//! is read. So a damaged file is only a miss. The few locks are the kernel's, and end with their
//! holder.

mod entry;
mod hook;
mod upkeep;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::entry::{Outcome, Spent};
pub use self::upkeep::{CacheStats, Checked};
use crate::digest::{Digest, Key, encode};
use crate::error::Doing;
use crate::variables::Variables;
use crate::{Error, Result, paths};

/// The folder of this format. Any change to what is stored, or to what a key covers, renames it.
const FORMAT: &str = "v2";
const DEFAULT_LIMIT: u64 = 20 << 30;
/// Below this a blob takes one block or so either way.
const COMPRESS_FROM: usize = 16 << 10;
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

/// The kinds of stored file.
#[derive(Clone, Copy, PartialEq)]
enum Shelf {
    /// Named by a key; a checksum, then MessagePack.
    Records,
    /// Named by the hash of the content; a byte that says how it is packed, then the content.
    Blobs,
    /// Named by the hash of the content, and stored as they are for compilers to read in place.
    Files,
    /// Named by a key, and stored for the Python hook; a checksum, then a zstd frame.
    Hook,
}

impl Shelf {
    const ALL: [Shelf; 4] = [Shelf::Records, Shelf::Blobs, Shelf::Files, Shelf::Hook];

    fn name(self) -> &'static str {
        match self {
            Shelf::Records => "records",
            Shelf::Blobs => "blobs",
            Shelf::Files => "files",
            Shelf::Hook => "hook",
        }
    }
}

/// A cache folder.
#[derive(Debug)]
pub struct Cache {
    root: PathBuf,
    limit: u64,
    /// Starts this process's temporary names.
    stem: String,
    written: AtomicU64,
    /// Bytes stored but not yet added to the size file.
    uncounted: AtomicU64,
}

impl Cache {
    /// The cache in `folder`, or else in `HIPKILN_CACHE`, or else in the user's cache folder.
    ///
    /// Its size limit is `HIPKILN_CACHE_SIZE`. Nothing is created until something is stored.
    pub fn locate(folder: Option<&Path>) -> Result<Cache> {
        let variables = Variables::of_process();
        let folder = folder.map(Path::to_owned).or(variables.get("HIPKILN_CACHE").map(Into::into));
        let folder = folder.or_else(|| Cache::user_folder(&variables)).ok_or_else(|| {
            Error::Usage("HOME is not set: name a cache with --cache or HIPKILN_CACHE".into())
        })?;
        Cache::at(&folder, &variables)
    }

    pub(crate) fn user_folder(variables: &Variables) -> Option<PathBuf> {
        let home = || Some(Path::new(variables.get("HOME")?).join(".cache"));
        Some(variables.get("XDG_CACHE_HOME").map(PathBuf::from).or_else(home)?.join("hipkiln"))
    }

    pub(crate) fn at(folder: &Path, variables: &Variables) -> Result<Cache> {
        let limit = variables.get("HIPKILN_CACHE_SIZE").map(hipkiln_jobs::parse_size).transpose();
        let limit = limit.map_err(|cause| Error::Usage(format!("HIPKILN_CACHE_SIZE: {cause}")))?;
        // Process ids repeat across the machines that share a cache; the hasher's seed does not.
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        Ok(Cache {
            root: std::path::absolute(folder).doing("find", folder)?.join(FORMAT),
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            stem: format!("{random:016x}"),
            written: AtomicU64::new(0),
            uncounted: AtomicU64::new(0),
        })
    }

    /// The folder that was named.
    pub fn folder(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// Makes the folder, and fails if it cannot be written to.
    pub(crate) fn create(&self) -> Result<()> {
        let temporary = self.temporaries();
        fs::create_dir_all(&temporary).doing("create the cache folder", self.folder())?;
        let writable = rustix::fs::access(&temporary, rustix::fs::Access::WRITE_OK);
        writable.map_err(io::Error::from).doing("write to the cache folder", self.folder())?;
        let tag = self.root.join("CACHEDIR.TAG");
        if !tag.exists() {
            self.write(&tag, &[b"Signature: 8a477f597d28d172789f06886806bc55\n"])?;
        }
        Ok(())
    }

    pub(crate) fn temporaries(&self) -> PathBuf {
        self.root.join("tmp")
    }

    fn path(&self, shelf: Shelf, name: Digest) -> PathBuf {
        let name = name.to_string();
        self.root.join(format!("{}/{}/{}", shelf.name(), &name[..2], &name[2..]))
    }

    pub(crate) fn record<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let path = self.path(Shelf::Records, key);
        let bytes = fs::read(&path).ok()?;
        touch(&path);
        rmp_serde::from_slice(open_record(key, &bytes)?).ok()
    }

    pub(crate) fn put_record(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        let body = encode(value);
        self.write(&self.path(Shelf::Records, key), &[&checksum(key, &body).0, &body])
    }

    pub(crate) fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        let path = self.path(Shelf::Blobs, digest);
        let bytes = open_blob(digest, fs::read(&path).ok()?)?;
        touch(&path);
        Some(bytes)
    }

    pub(crate) fn has_blob(&self, digest: Digest) -> bool {
        self.blob(digest).is_some()
    }

    pub(crate) fn put_blob(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.has_blob(digest) {
            let path = self.path(Shelf::Blobs, digest);
            match (bytes.len() >= COMPRESS_FROM).then(|| zstd::bulk::compress(bytes, 1)) {
                Some(Ok(packed)) => self.write(&path, &[&[ZSTD], &packed])?,
                _ => self.write(&path, &[&[PLAIN], bytes])?,
            }
        }
        Ok(digest)
    }

    /// The path of a stored file, once its content has been checked.
    pub(crate) fn file(&self, digest: Digest) -> Option<String> {
        let path = self.path(Shelf::Files, digest);
        (hash_file(&path).ok()? == digest).then(|| touch(&path))?;
        paths::text(&path).ok()
    }

    pub(crate) fn put_file(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let path = self.path(Shelf::Files, digest);
        if self.file(digest).is_none() {
            self.write(&path, &[bytes])?;
        }
        Ok(digest)
    }

    /// A folder that holds exactly these headers.
    pub(crate) fn headers(&self, headers: &[(&str, &str)]) -> Result<String> {
        let name = Key::new("headers").with_value(&headers).finish();
        let folder = self.root.join("include").join(&name.to_string()[..32]);
        for (name, text) in headers {
            let path = folder.join(name);
            let is_right = || fs::read(&path).is_ok_and(|old| old == text.as_bytes());
            if !is_right() {
                // Replacing a header that another build is reading would look to it like an edit.
                let _turn = self.take_turn();
                if !is_right() {
                    self.write(&path, &[text.as_bytes()])?;
                }
            }
        }
        paths::text(&folder)
    }

    /// Keeps other writers of headers out while the file is open, where the file system can.
    fn take_turn(&self) -> Option<File> {
        let file = File::open(self.temporaries()).ok()?;
        rustix::fs::flock(&file, rustix::fs::FlockOperation::LockExclusive).ok().map(|()| file)
    }

    fn write(&self, path: &Path, pieces: &[&[u8]]) -> Result<()> {
        let number = self.written.fetch_add(1, Ordering::Relaxed);
        let temporary = self.temporaries().join(format!("{}-{number}", self.stem));
        crate::atomic::write(&temporary, path, pieces)?;
        self.count(pieces.iter().map(|piece| piece.len() as u64).sum());
        Ok(())
    }
}

/// It covers the key too, so that a record under another's name is refused.
fn checksum(key: Digest, body: &[u8]) -> Digest {
    Digest(blake3::keyed_hash(&key.0, body).into())
}

fn open_record(key: Digest, bytes: &[u8]) -> Option<&[u8]> {
    let (sum, body) = bytes.split_first_chunk()?;
    (checksum(key, body) == Digest(*sum)).then_some(body)
}

fn open_blob(digest: Digest, mut stored: Vec<u8>) -> Option<Vec<u8>> {
    let bytes = match *stored.first()? {
        PLAIN => stored.split_off(1),
        ZSTD => zstd::stream::decode_all(&stored[1..]).ok()?,
        _ => return None,
    };
    (Digest::of(&bytes) == digest).then_some(bytes)
}

pub(crate) fn hash_file(path: impl AsRef<Path>) -> io::Result<Digest> {
    let mut file = File::open(path)?;
    let mut start = Vec::with_capacity(64 << 10);
    (&mut file).take(64 << 10).read_to_end(&mut start)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(&start);
    if start.len() == 64 << 10 {
        hasher.update_reader(file)?;
    }
    Ok(Digest(hasher.finalize().into()))
}

/// Marks a file as used, which is what eviction goes by.
fn touch(path: &Path) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    // Another user's file cannot be marked, which only makes it go sooner.
    let _ = rustix::fs::utimensat(CWD, path, &times, AtFlags::empty());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_cache_entries() {
        fn content() -> Vec<u8> {
            let (facts, output) = (Digest::of(b"facts"), Digest::of(b"output"));
            encode(
                &[Outcome { facts, output, text: "warning".into(), spent: Spent::default() }]
                    .to_vec(),
            )
        }
        let (body, key) = (content(), Digest::of(b"key"));
        let samples = [
            [&checksum(key, &body).0[..], &body].concat(),
            [&[PLAIN][..], &body].concat(),
            [vec![ZSTD], zstd::bulk::compress(&body, 1).unwrap()].concat(),
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let (body, key) = (content(), Digest::of(b"key"));
            let record = open_record(key, bytes).map(<[u8]>::to_vec);
            let found = record.or(open_blob(Digest::of(&body), bytes.to_vec()));
            // A damaged entry may miss, but never give anything else.
            assert!(found.as_ref().is_none_or(|found| *found == body));
            assert!(open_record(Digest::of(b"other"), bytes).is_none());
            // Nor does a body that passes its checksum have to be well formed.
            let _ = rmp_serde::from_slice::<Vec<Outcome>>(bytes.get(32..).unwrap_or_default());
            found.is_some()
        });
    }
}
