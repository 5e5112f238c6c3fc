//! A file that the user named for a result: written whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

pub struct Destination(PathBuf);

impl Destination {
    /// Fails now, rather than after hours of work, if `path` cannot be written.
    pub fn check(path: &Path) -> anyhow::Result<Destination> {
        let destination = Destination(path.canonicalize().unwrap_or(path.into()));
        let tried = match path.is_dir() {
            true => Err(io::ErrorKind::IsADirectory.into()),
            false => destination.temporary().map(drop),
        };
        destination.explain(tried).map(|()| destination)
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush())
        };
        self.explain(self.temporary().and_then(|temporary| match temporary {
            Some(file) => fill(file.as_file()).and_then(|()| Ok(file.persist(&self.0).map(drop)?)),
            None => fill(&File::create(&self.0)?),
        }))
    }

    /// None for a device or a pipe, which is written to rather than replaced.
    fn temporary(&self) -> io::Result<Option<NamedTempFile>> {
        if self.0.metadata().is_ok_and(|file| !file.is_file()) {
            return Ok(None);
        }
        let folder = std::path::absolute(&self.0)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mode = Permissions::from_mode(0o666);
        tempfile::Builder::new()
            .permissions(mode)
            .tempfile_in(folder)
            .map(Some)
    }

    fn explain(&self, result: io::Result<()>) -> anyhow::Result<()> {
        result.with_context(|| format!("cannot write {}", self.0.display()))
    }
}
