//! One target's part of a library that is too large to embed.
//!
//! Safe code runs what it holds, so it must be shown to be the file that the build wrote.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

pub(super) struct ExternalFile {
    path: PathBuf,
    file: File,
    map: Mmap,
    /// From before its contents were hashed.
    stamp: Stamp,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FileError {
    #[error("{path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path} has {found} of {expected} bytes")]
    WrongLength {
        path: PathBuf,
        found: u64,
        expected: u64,
    },
    #[error("{0} is not what the build wrote: install it again")]
    Changed(PathBuf),
}

/// It leaves out the time of the inode's last change, as a rename or a new link does no harm.
#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Stamp {
        Stamp {
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

impl ExternalFile {
    /// Reads the whole file once, and holds it against its length and the hash in its name.
    pub fn open(path: PathBuf, expected: u64) -> Result<ExternalFile, FileError> {
        let (file, hash) = match ExternalFile::map(&path) {
            Ok(mapped) => mapped,
            Err(source) => return Err(FileError::Unreadable { path, source }),
        };
        let found = file.map.len() as u64;
        if found != expected {
            return Err(FileError::WrongLength {
                path,
                found,
                expected,
            });
        }
        let end_of_name = format!("-{}.shelf", &hash.to_hex()[..32]);
        if !path.to_string_lossy().ends_with(&end_of_name) {
            return Err(FileError::Changed(path));
        }
        Ok(file)
    }

    fn map(path: &Path) -> io::Result<(ExternalFile, blake3::Hash)> {
        let file = File::open(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        let hash = blake3::Hasher::new().update_reader(&file)?.finalize();
        // SAFETY: a build never writes one in place, and `read` notices anyone else who does.
        let map = unsafe { Mmap::map(&file)? };
        let file = ExternalFile {
            path: path.into(),
            file,
            map,
            stamp,
        };
        Ok((file, hash))
    }

    /// What `read` makes of the contents, unless the file has been written since it was opened.
    pub fn read<'a, R>(&'a self, read: impl FnOnce(&'a [u8]) -> R) -> Result<R, FileError> {
        self.check_unchanged()?;
        let result = read(&self.map);
        self.check_unchanged()?;
        Ok(result)
    }

    fn check_unchanged(&self) -> Result<(), FileError> {
        match self.file.metadata() {
            Ok(now) if Stamp::of(&now) == self.stamp => Ok(()),
            _ => Err(FileError::Changed(self.path.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn good_file(folder: &Path) -> PathBuf {
        let hash = blake3::hash(b"good").to_hex();
        let path = folder.join(format!("host-{}.shelf", &hash[..32]));
        std::fs::write(&path, "good").unwrap();
        let file = File::open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        path
    }

    #[test]
    fn a_file_that_was_overwritten_before_it_was_opened_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = good_file(folder.path());
        std::fs::write(&path, "evil").unwrap();
        let error = ExternalFile::open(path, 4).err().unwrap();
        assert!(error.to_string().contains("not what the build wrote"));
    }

    #[test]
    fn a_file_that_was_overwritten_after_it_was_opened_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = good_file(folder.path());
        let file = ExternalFile::open(path.clone(), 4).unwrap();
        assert_eq!(file.read(<[u8]>::to_vec).unwrap(), b"good");
        std::fs::write(&path, "evil").unwrap();
        let error = file.read(<[u8]>::to_vec).unwrap_err();
        assert!(error.to_string().contains("not what the build wrote"));
    }
}
