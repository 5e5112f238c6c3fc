//! The names in a folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::Path;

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
