//! A file that the user named for a result: written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

/// A path that has been found writable. A link is followed, and a device or a pipe is written to
/// rather than replaced.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails now, rather than after hours of work, if `path` cannot be written.
    pub fn check(path: &Path) -> anyhow::Result<Destination> {
        let destination = Destination(path.canonicalize().unwrap_or(path.into()));
        destination.explain(destination.try_out())?;
        Ok(destination)
    }

    /// Replaces the file by what `fill` writes, if all of that succeeds.
    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        self.explain(self.replace(fill))
    }

    fn try_out(&self) -> io::Result<()> {
        if self.0.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !self.is_stream() {
            self.temporary()?;
        }
        Ok(())
    }

    fn replace(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        if self.is_stream() {
            return fill_buffered(&File::create(&self.0)?, fill);
        }
        let temporary = self.temporary()?;
        fill_buffered(temporary.as_file(), fill)?;
        temporary.persist(&self.0)?;
        Ok(())
    }

    fn is_stream(&self) -> bool {
        self.0.metadata().is_ok_and(|file| !file.is_file())
    }

    /// A new file in the same folder, with the permissions that the user's other files get.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = std::path::absolute(&self.0)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(0o666));
        builder.tempfile_in(folder)
    }

    fn explain(&self, result: io::Result<()>) -> anyhow::Result<()> {
        result.with_context(|| format!("cannot write {}", self.0.display()))
    }
}

fn fill_buffered(
    file: &File,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    fill(&mut out)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_leaves_only_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        fs::write(&path, "old").unwrap();
        let result = Destination::check(&path).unwrap().write(|out| {
            out.write_all(b"half")?;
            out.flush()?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(result.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
