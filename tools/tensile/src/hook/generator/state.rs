//! What there is at a path, as far as a generator's results may depend on it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub type Hash = [u8; 32];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Absent,
    Folder,
    Link(PathBuf),
    /// A file that may not be read has no hash.
    File {
        hash: Option<Hash>,
        mode: u32,
    },
}

/// Changes whenever a file does.
pub type Stamp = (u64, u64, i64, i64);

pub fn stamp(found: &Metadata) -> Stamp {
    (found.ino(), found.size(), found.ctime(), found.ctime_nsec())
}

/// A path that cannot be reached is as good as absent.
pub fn look(path: &Path) -> Option<Metadata> {
    fs::symlink_metadata(path).ok()
}

impl State {
    /// It is an error if there is a device, a pipe or a socket, whose content nobody knows.
    pub fn of(path: &Path) -> io::Result<State> {
        let Some(found) = look(path) else {
            return Ok(State::Absent);
        };
        if found.is_dir() {
            Ok(State::Folder)
        } else if found.is_symlink() {
            Ok(State::Link(fs::read_link(path)?))
        } else if found.is_file() {
            let mut hasher = blake3::Hasher::new();
            let is_read = File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
            let hash = is_read.ok().map(|()| hasher.finalize().into());
            Ok(State::File {
                hash,
                mode: found.mode() & 0o777,
            })
        } else {
            Err(io::Error::other(format!(
                "it used {}, which is no plain file",
                path.display()
            )))
        }
    }
}

/// What a folder's listing tells of an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Folder,
    Link,
    Other,
}

impl From<fs::FileType> for Kind {
    fn from(kind: fs::FileType) -> Kind {
        match (kind.is_dir(), kind.is_symlink()) {
            (true, _) => Kind::Folder,
            (_, true) => Kind::Link,
            _ => Kind::Other,
        }
    }
}

pub type Listing = BTreeMap<OsString, Kind>;

pub fn list(folder: &Path) -> Listing {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?.into())))
        .collect()
}

/// Python's bytecode comes and goes, and a traced run never reads it.
pub fn hash_listing(listing: &Listing) -> Hash {
    let mut hasher = blake3::Hasher::new();
    for (name, &kind) in listing.iter().filter(|(name, _)| *name != "__pycache__") {
        hasher.update(name.as_bytes()).update(&[0, kind as u8]);
    }
    hasher.finalize().into()
}
