//! Finding `libamdhip64`.

use std::path::{Path, PathBuf};

use libloading::Library;

use crate::Result;
use crate::backend::ffi;
use crate::error::fail;

const FOLDERS: [&str; 2] = ["lib", "lib64"];
const NAMES: [&str; 4] = [
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
    "libamdhip64.so",
];

/// The library, and whether something else in this process had loaded it already.
pub(super) fn open() -> Result<(&'static Library, bool)> {
    // A use of one symbol keeps the linker from dropping the library, which `held` then finds.
    #[cfg(feature = "hip-sys")]
    std::hint::black_box(hip_sys::hiprt::hipInit as *const ());

    let held = held();
    let is_shared = held.is_some();
    // A copy that was chosen must load: passing over it would run another release unnoticed.
    let chosen = held.or_else(|| below(Path::new(&std::env::var_os("ROCM_PATH")?)));
    if let Some(path) = chosen {
        return ffi::open(&path)
            .map(|library| (library, is_shared))
            .or_else(|cause| {
                fail!(
                    NoRuntime,
                    "cannot load {} ({cause}): check that ROCm is whole",
                    path.display()
                )
            });
    }
    let mut causes = Vec::new();
    for name in candidates(Path::new("/opt/rocm")) {
        match ffi::open(&name) {
            Ok(library) => return Ok((library, false)),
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

/// The newest release comes first, whether the loader has it or `rocm` does.
fn candidates(rocm: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in NAMES {
        paths.push(name.into());
        paths.extend(
            FOLDERS
                .iter()
                .map(|lib| rocm.join(lib).join(name))
                .filter(|it| it.exists()),
        );
    }
    paths
}

/// The copy that the process already holds, such as PyTorch's. Two would not share memory.
pub(super) fn held() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut files = maps
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let is_hip = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"libamdhip64");
    files
        .find(|file| file.file_name().is_some_and(is_hip))
        .map(PathBuf::from)
}

fn below(root: &Path) -> Option<PathBuf> {
    let paths = FOLDERS.map(|lib| NAMES.map(|name| root.join(lib).join(name)));
    paths
        .into_iter()
        .flatten()
        .find(|path| root != Path::new("") && path.exists())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_distributions_old_library_does_not_hide_a_newer_rocm() {
        let rocm = tempfile::tempdir().unwrap();
        let newer = rocm.path().join("lib/libamdhip64.so.6");
        std::fs::create_dir(rocm.path().join("lib")).unwrap();
        std::fs::write(&newer, "").unwrap();
        let expected = ["libamdhip64.so.6".into(), newer, "libamdhip64.so.5".into()];
        assert_eq!(super::candidates(rocm.path())[1..4], expected);
    }
}
