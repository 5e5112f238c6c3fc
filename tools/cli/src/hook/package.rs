//! The hook's Python files, which the binary carries and unpacks.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use hipkiln_build::Cache;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../python/", $name)))),*]
    };
}

pub const FILES: &[(&str, &str)] = embed![
    "sitecustomize.py",
    "hipkiln_hook/__init__.py",
    "hipkiln_hook/cache.py",
    "hipkiln_hook/collector.py",
    "hipkiln_hook/connection.py",
    "hipkiln_hook/logic.py",
    "hipkiln_hook/measure.py",
    "hipkiln_hook/pools.py",
    "hipkiln_hook/records.py",
    "hipkiln_hook/scheduler.py",
    "hipkiln_hook/spack.py",
    "hipkiln_hook/tensile/__init__.py",
    "hipkiln_hook/tensile/assembler.py",
    "hipkiln_hook/tensile/faster_loading.py",
    "hipkiln_hook/tensile/faster_text.py",
    "hipkiln_hook/tensile/hashing.py",
    "hipkiln_hook/tensile/kernels.py",
    "hipkiln_hook/tensile/memo.py",
    "hipkiln_hook/tensile/order.py",
    "hipkiln_hook/tensile/probes.py",
    "hipkiln_hook/tensile/recognition.py",
    "hipkiln_hook/tensile/releases.py",
    "hipkiln_hook/tensile/sources.py",
    "hipkiln_hook/tensile/toolchain.py",
    "hipkiln_hook/tensile/unused_link.py",
    "hipkiln_hook/tensile/whole.py",
];

/// The cache that holds the unpacked files. It must live as long as the run, because the files are
/// only sure to stay while it does.
static HOLDER: OnceLock<Cache> = OnceLock::new();

/// Unpacks files into the cache, or else into `temporary`, and gives their folder.
///
/// `PYTHONPATH` is part of a generator's key, so the place should be the same in every run.
pub fn unpack(files: &[(&str, impl AsRef<[u8]>)], temporary: &Path) -> anyhow::Result<PathBuf> {
    if let Ok(cache) = Cache::locate(None) {
        match HOLDER.get_or_init(|| cache).hook_folder(files) {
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
