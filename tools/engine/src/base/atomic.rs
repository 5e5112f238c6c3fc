//! Writes files so that nobody ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Doing, Result};

/// Writes `temporary` and renames it to `path`, making folders as needed.
pub fn write(temporary: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let result = write_then_rename(temporary, path, bytes);
    if result.is_err() {
        let _ = fs::remove_file(temporary);
    }
    result.doing("write", path)
}

fn write_then_rename(temporary: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    with_parent(temporary, || File::create(temporary))?.write_all(bytes)?;
    with_parent(path, || fs::rename(temporary, path))
}

/// Writes a file that the user named. A device or a pipe is written to, not replaced.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) {
        return fs::write(path, bytes).doing("write", path);
    }
    let file = beside(path, bytes).doing("write", path)?;
    if let Err(failure) = file.persist(path) {
        return Err(failure.error).doing("write", path);
    }
    Ok(())
}

/// Writes a file, unless another process has just done so.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    match beside(path, bytes)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// A file in `folder` with a name that no other has. Other users may read it, as the umask allows.
pub fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)
}

/// A temporary file with these bytes, in the folder of `path`.
fn beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = with_parent(path, || temporary_in(&path.with_file_name("")))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// Runs `action`, and runs it again after making the folder of `path` if that was missing.
fn with_parent<T>(path: &Path, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let Some(parent) = path.parent() else {
        return action();
    };
    match action() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent)?;
            action()
        }
        result => result,
    }
}
