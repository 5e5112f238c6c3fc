//! One target's part of a library that is too large to embed.
//!
//! Safe code runs what it holds, so it must be shown to be the file that the build wrote.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use hipkiln_object::library::Label;
use memmap2::Mmap;

pub(crate) struct ShelfFile {
    path: PathBuf,
    file: File,
    map: Mmap,
    /// From before its contents were hashed.
    stamp: [i64; 3],
}

/// It leaves out the time of the inode's last change, as a rename or a new link does no harm.
fn stamp(file: Metadata) -> [i64; 3] {
    [file.len() as i64, file.mtime(), file.mtime_nsec()]
}

impl ShelfFile {
    /// Reads the whole file once, and holds it against the hash in its name.
    pub fn open(path: PathBuf, label: &Label) -> Result<ShelfFile, String> {
        let open = || {
            let file = File::open(&path)?;
            let stamp = stamp(file.metadata()?);
            let hash = blake3::Hasher::new().update_reader(&file)?.finalize();
            // SAFETY: a build never writes one in place, and `read` notices anyone else who does.
            let map = unsafe { Mmap::map(&file)? };
            io::Result::Ok((
                hash,
                ShelfFile {
                    path: path.clone(),
                    file,
                    map,
                    stamp,
                },
            ))
        };
        let (hash, shelf) = open().map_err(|cause| format!("{}: {cause}", path.display()))?;
        if shelf.map.len() as u64 != label.len {
            return Err(format!(
                "{} has {} of {} bytes",
                path.display(),
                shelf.map.len(),
                label.len
            ));
        }
        if !label
            .file
            .ends_with(&format!("-{}.shelf", &hash.to_hex()[..32]))
        {
            return Err(shelf.changed());
        }
        Ok(shelf)
    }

    /// What `read` makes of the contents, unless the file has been written since it was opened.
    pub fn read<'a, R>(
        &'a self,
        read: impl FnOnce(&'a [u8]) -> Result<R, String>,
    ) -> Result<R, String> {
        let check = || match self.file.metadata().map(stamp) {
            Ok(now) if now == self.stamp => Ok(()),
            _ => Err(self.changed()),
        };
        check()?;
        let result = read(&self.map);
        check().and(result)
    }

    fn changed(&self) -> String {
        format!(
            "{} is not what the build wrote: install it again",
            self.path.display()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_overwritten_before_or_after_it_was_opened_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let file = format!("host-{}.shelf", &blake3::hash(b"good").to_hex()[..32]);
        let path = dir.path().join(&file);
        let label = Label {
            target: crate::Target::Host,
            len: 4,
            file,
        };
        std::fs::write(&path, "good").unwrap();
        File::open(&path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        let shelf = ShelfFile::open(path.clone(), &label).unwrap();
        assert_eq!(shelf.read(Ok), Ok(&b"good"[..]));

        std::fs::write(&path, "evil").unwrap();
        assert!(
            shelf
                .read(Ok)
                .unwrap_err()
                .contains("not what the build wrote")
        );
        assert!(
            ShelfFile::open(path, &label)
                .err()
                .unwrap()
                .contains("not what the build wrote")
        );
    }
}
