//! Lists the files below a folder. It follows links, as the generators do.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use walkdir::WalkDir;

pub struct Listed {
    /// Its path below the folder.
    pub name: PathBuf,
    pub bytes: u64,
}

pub fn files_below(folder: &Path) -> anyhow::Result<Vec<Listed>> {
    let mut files = Vec::new();
    for found in WalkDir::new(folder).min_depth(1).follow_links(true) {
        let found = found.map_err(|error| explain(error, folder))?;
        if found.file_type().is_dir() {
            continue;
        }
        ensure!(
            found.file_type().is_file(),
            "{} is not a plain file; move it away",
            found.path().display()
        );
        let metadata = found.metadata().map_err(|error| explain(error, folder))?;
        files.push(Listed {
            name: found.path().strip_prefix(folder)?.into(),
            bytes: metadata.len(),
        });
    }
    Ok(files)
}

fn explain(error: walkdir::Error, folder: &Path) -> anyhow::Error {
    let path = error.path().unwrap_or(folder).display().to_string();
    match error.into_io_error() {
        Some(cause) => anyhow::Error::new(cause).context(format!("cannot read {path}")),
        None => anyhow!("{path} links to a folder above it; remove it"),
    }
}
