//! The names in a folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stamp::{Moment, Stamp};
use super::text::words::word_hash;
use crate::base::digest::{Digest, Key};

/// What a folder's listing tells of one of its names.
#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// Anything else.
    Other,
}

impl From<FileType> for FileKind {
    fn from(kind: FileType) -> FileKind {
        if kind.is_dir() {
            FileKind::Folder
        } else if kind.is_symlink() {
            FileKind::Link
        } else {
            FileKind::Other
        }
    }
}

/// The names in a folder.
#[derive(Default)]
pub struct Listing(pub BTreeMap<OsString, FileKind>);

impl Listing {
    /// Lists a folder.
    pub fn read(folder: &Path) -> io::Result<Listing> {
        let mut names = BTreeMap::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            names.insert(entry.file_name(), entry.file_type()?.into());
        }
        Ok(Listing(names))
    }

    /// Leaves out Python's bytecode, which comes and goes, and which no traced program reads.
    pub fn digest(&self) -> Digest {
        let mut key = Key::new("names");
        for (name, &kind) in &self.0 {
            if name != "__pycache__" {
                key = key.with(name.as_encoded_bytes()).with([kind as u8]);
            }
        }
        key.finish()
    }
}

/// A listing in the short form in which it is remembered.
#[derive(Serialize, Deserialize)]
pub struct Entries {
    /// The sorted hashes of the names, or `None` if the folder cannot be listed. A collision only
    /// makes an absent name look possible, and the file system is then asked about it.
    hashes: Option<Vec<u32>>,
    /// Stands for all the names, exactly.
    pub(super) digest: Digest,
    /// `None` if the folder was so new that a further entry could have left its stamp as it was.
    stamp: Option<Stamp>,
}

impl Entries {
    /// Lists a folder that had this stamp `at` some moment before.
    pub(super) fn read(path: &str, stamp: Stamp, at: Moment) -> Entries {
        let listing = Listing::read(path.as_ref()).ok();
        let hashes = listing.as_ref().map(|listing| {
            let names = listing.0.keys().filter_map(|name| name.to_str());
            let mut hashes: Vec<u32> = names.filter_map(Entries::hash).collect();
            hashes.sort_unstable();
            hashes
        });
        Entries {
            hashes,
            digest: listing.unwrap_or_default().digest(),
            stamp: stamp.is_before(at).then_some(stamp),
        }
    }

    /// Whether these are surely the entries of a folder that has this stamp now.
    pub(super) fn match_stamp(&self, stamp: Stamp) -> bool {
        self.stamp == Some(stamp)
    }

    /// Whether another process could rely on them. One that cannot list a folder may lack a right.
    pub(super) fn are_lasting(&self) -> bool {
        self.stamp.is_some() && self.hashes.is_some()
    }

    pub fn hashes(&self) -> Option<&[u32]> {
        self.hashes.as_deref()
    }

    /// `None` if no listing can tell whether this name is there. Some file systems ignore case.
    pub fn hash(name: &str) -> Option<u32> {
        let can_list = name.is_ascii() && !["", ".", ".."].contains(&name);
        can_list.then(|| word_hash(name.bytes().map(|byte| byte.to_ascii_lowercase())))
    }

    pub fn may_hold(&self, name: &str) -> bool {
        match (&self.hashes, Entries::hash(name)) {
            (Some(hashes), Some(hash)) => hashes.binary_search(&hash).is_ok(),
            _ => true,
        }
    }
}
