//! Unpacks files that the binary carries.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use hipkiln_engine::Cache;

/// The cache that holds the unpacked files. It must live as long as the run, because the files are
/// only sure to stay while it does.
static HOLDER: OnceLock<Cache> = OnceLock::new();

/// Unpacks files into the cache, or else into `temporary`, and gives their folder.
///
/// `PYTHONPATH` is part of a generator's key, so the place should be the same in every run.
pub fn unpack(files: &[(&str, impl AsRef<[u8]>)], temporary: &Path) -> anyhow::Result<PathBuf> {
    if let Ok(cache) = Cache::locate(None) {
        match HOLDER.get_or_init(|| cache).unpack(files) {
            Ok(folder) if !folder.contains(':') => return Ok(folder.into()),
            _ => {}
        }
    }
    let folder = std::path::absolute(temporary)?;
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(&path, content))
            .with_context(|| format!("cannot write {}; name another TMPDIR", path.display()))?;
    }
    Ok(folder)
}
