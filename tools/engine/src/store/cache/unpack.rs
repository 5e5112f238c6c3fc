//! Files that hipkiln's programs carry, such as headers, unpacked for other programs to read.

use std::fs::{self, File};
use std::path::PathBuf;

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::{Cache, LOCK, OURS};
use crate::base::digest::Key;
use crate::base::{atomic, paths};
use crate::error::{Doing, Error, Result};

/// A name that only this set of files has.
pub(super) fn folder_name(files: &[(&str, impl AsRef<[u8]>)]) -> String {
    let mut parts = Vec::new();
    for (name, content) in files {
        parts.push(name.as_bytes());
        parts.push(content.as_ref());
    }
    format!("{:.32}{OURS}", Key::new("headers").with_all(parts).finish())
}

impl Cache {
    /// A folder that holds these files, for at least as long as this value lives.
    pub fn unpack(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<String> {
        // A read-only cache will do if it already holds the files.
        let _ = self.create();
        self.write_unpacked(files)
    }

    /// It holds a folder for each set of files.
    pub(super) fn unpacked(&self) -> PathBuf {
        self.root.join("include")
    }

    /// As [`Cache::unpack`], in a cache that has been created.
    pub(super) fn write_unpacked(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<String> {
        let lock = self
            .unpacked_in_use
            .get_or_init(|| self.lock_unpacked(FlockOperation::NonBlockingLockShared));
        if lock.is_none() {
            let cache = self.folder().display();
            return Err(Error::Io(format!("{cache} is being cleared")));
        }
        let folder = self.unpacked().join(folder_name(files));
        for (name, content) in files {
            let path = folder.join(name);
            let content = content.as_ref();
            match fs::read(&path) {
                Ok(old) if old == content => {}
                Ok(_) => self.write(&path, content)?,
                // Of two builds that unpack at once, the later must not replace the earlier's
                // file, which to that build would look like an edit.
                Err(_) => atomic::create(&path, content).doing("write", &path)?,
            }
        }
        // GCC would shorten any other spelling, and its files would then seem to lie elsewhere.
        paths::text(&folder.canonicalize().doing("find", &folder)?)
    }

    /// Takes the lock on the unpacked files, unless another process is in the way.
    pub(super) fn lock_unpacked(&self, how: FlockOperation) -> Option<File> {
        let file = File::open(self.own_file(LOCK)).ok()?;
        if flock(&file, how) == Err(Errno::WOULDBLOCK) {
            return None;
        }
        // Any other error is from a file system without locks, where nobody is in the way.
        Some(file)
    }
}
