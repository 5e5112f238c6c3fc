//! Writes files so that nobody ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::Result;
use crate::error::Doing;

/// Writes `temporary` and renames it to `path`, making folders as needed.
pub(crate) fn write(temporary: &Path, path: &Path, pieces: &[&[u8]]) -> Result<()> {
    let attempt = || {
        let mut file = with_parent(temporary, || File::create(temporary))?;
        match pieces {
            [whole] => file.write_all(whole)?,
            _ => file.write_all(&pieces.concat())?,
        }
        drop(file);
        with_parent(path, || fs::rename(temporary, path))
    };
    attempt().inspect_err(|_| drop(fs::remove_file(temporary))).doing("write", path)
}

/// Writes a file that the user named. A device or a pipe is written to, not replaced.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) {
        return fs::write(path, bytes).doing("write", path);
    }
    let mut temporary = path.as_os_str().to_owned();
    temporary.push(format!(".{}.tmp", std::process::id()));
    write(temporary.as_ref(), path, &[bytes])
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
