//! Finding `libamdhip64`.

use std::path::{Path, PathBuf};

use libloading::Library;

use crate::Result;
use crate::backend::api;
use crate::error::fail;

const NAMES: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];

pub(super) fn open() -> Result<&'static Library> {
    // A use of one symbol keeps the linker from dropping the library, which `held` then finds.
    #[cfg(feature = "hip-sys")]
    std::hint::black_box(hip_sys::hiprt::hipInit as *const ());

    // A copy that was chosen must load: passing over it would run another release unnoticed.
    let chosen = held().or_else(|| below(Path::new(&std::env::var_os("ROCM_PATH")?)));
    if let Some(path) = chosen {
        return api::open(&path).or_else(|cause| {
            fail!(NoRuntime, "cannot load {} ({cause}): check that ROCm is whole", path.display())
        });
    }
    let mut causes = Vec::new();
    for name in NAMES.iter().map(PathBuf::from).chain(below(Path::new("/opt/rocm"))) {
        match api::open(&name) {
            Ok(library) => return Ok(library),
            // Only a copy that exists, but does not load, is worth a word.
            Err(cause) if cause.starts_with(&format!("{}: cannot open", name.display())) => {}
            Err(cause) => causes.push(format!(" ({cause})")),
        }
    }
    let causes = causes.concat();
    fail!(
        NoRuntime,
        "cannot find libamdhip64{causes}: install ROCm's HIP runtime, or set ROCM_PATH"
    )
}

/// The copy that the process already holds, such as PyTorch's. Two would not share memory.
fn held() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut files = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_hip = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"libamdhip64");
    files.find(|file| file.file_name().is_some_and(is_hip)).map(PathBuf::from)
}

fn below(root: &Path) -> Option<PathBuf> {
    let paths = ["lib", "lib64"].map(|lib| NAMES.map(|name| root.join(lib).join(name)));
    paths.into_iter().flatten().find(|path| root != Path::new("") && path.exists())
}
