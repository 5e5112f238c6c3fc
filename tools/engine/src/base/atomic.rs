//! Writes files so that nobody ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Doing, Result};

/// Writes `temporary` and renames it to `path`, making folders as needed.
pub fn write(temporary: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let result = with_parent(temporary, || File::create(temporary))
        .and_then(|mut file| file.write_all(bytes))
        .and_then(|()| with_parent(path, || fs::rename(temporary, path)));
    if result.is_err() {
        let _ = fs::remove_file(temporary);
    }
    result.doing("write", path)
}

/// Writes a file that the user named. A device or a pipe is written to, not replaced.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) {
        return fs::write(path, bytes).doing("write", path);
    }
    let written = beside(path, bytes).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).doing("write", path)
}

/// Writes a file, unless another process has just done so.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match beside(path, bytes)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// A file with these bytes and a name that no other has, in the folder of `path`.
fn beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(PermissionsExt::from_mode(0o666));
    let mut file = with_parent(path, || builder.tempfile_in(path.with_file_name("")))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

fn with_parent<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (action(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent)?;
            action()
        }
        (result, _) => result,
    }
}
