//! Finding `libamdhip64`, in all the places where a build finds ROCm.

use std::env;
use std::path::{Path, PathBuf};

use hipkiln_object::rocm;
use libloading::Library;

use crate::backend::ffi;
use crate::error::{Result, fail};

const FOLDERS: [&str; 2] = ["lib", "lib64"];
const NAMES: [&str; 4] = [
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
    "libamdhip64.so",
];

pub(super) struct OpenedLibrary {
    pub library: &'static Library,
    /// Whether something else in this process had loaded it already.
    pub is_shared: bool,
}

pub(super) fn open() -> Result<OpenedLibrary> {
    // A use of one symbol keeps the linker from dropping the library, which `held` then finds.
    #[cfg(feature = "hip-sys")]
    std::hint::black_box(hip_sys::hiprt::hipInit as *const ());

    let held = held();
    let is_shared = held.is_some();
    let library = match held.or_else(|| first_below(&chosen_prefixes())) {
        Some(path) => open_chosen(&path)?,
        None => open_newest()?,
    };
    Ok(OpenedLibrary { library, is_shared })
}

/// A copy that was chosen must load: passing over it would run another release unnoticed.
fn open_chosen(path: &Path) -> Result<&'static Library> {
    match ffi::open(path) {
        Ok(library) => Ok(library),
        Err(cause) => fail!(
            NoRuntime,
            "cannot load {} ({cause}): check that ROCm is whole",
            path.display()
        ),
    }
}

fn open_newest() -> Result<&'static Library> {
    let mut causes = String::new();
    let mut names = candidates(Path::new("/opt/rocm"));
    names.extend(first_below(&other_prefixes()));
    for name in names {
        let cause = match ffi::open(&name) {
            Ok(library) => return Ok(library),
            Err(cause) => cause.to_string(),
        };
        // Only a copy that exists, but does not load, is worth a word.
        if !cause.starts_with(&format!("{}: cannot open", name.display())) {
            causes += &format!(" ({cause})");
        }
    }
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
        for folder in FOLDERS {
            let path = rocm.join(folder).join(name);
            if path.exists() {
                paths.push(path);
            }
        }
    }
    paths
}

/// The copy that the process already holds, such as PyTorch's. Two would not share memory.
pub(super) fn held() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    for line in String::from_utf8_lossy(&maps).lines() {
        let Some(start) = line.find('/') else {
            continue;
        };
        let path = Path::new(&line[start..]);
        let name = path.file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"libamdhip64") {
            return Some(path.into());
        }
    }
    None
}

/// The ROCms that the user has chosen: by a variable, or by entering a Python environment.
fn chosen_prefixes() -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for name in rocm::VARIABLES {
        let prefix = env::var_os(name).unwrap_or_default();
        if !prefix.is_empty() {
            let of_pip = rocm::of_pip(&prefix.to_string_lossy());
            prefixes.push(prefix.into());
            prefixes.extend(of_pip.into_iter().map(PathBuf::from));
        }
    }
    let mut of_pip = Vec::new();
    if let Some(prefix) = prefix_of_named_compiler() {
        of_pip.extend(rocm::of_pip(&prefix));
    }
    of_pip.extend(rocm::of_pip_on(&variable("PATH").unwrap_or_default()));
    prefixes.extend(of_pip.into_iter().map(PathBuf::from));
    prefixes
}

/// Where the loader does not look, such as `/opt/rocm-6.4.1` or a conda environment on `PATH`.
fn other_prefixes() -> Vec<String> {
    let mut prefixes = Vec::from_iter(prefix_of_named_compiler());
    prefixes.extend(rocm::of_machine(""));
    for folder in variable("PATH").unwrap_or_default().split(':') {
        prefixes.extend(rocm::prefix_of(folder).map(String::from));
    }
    prefixes
}

fn prefix_of_named_compiler() -> Option<String> {
    let folder = match variable("HIPKILN_CLANG") {
        Some(clang) => clang.rsplit_once('/')?.0.to_owned(),
        None => variable("HIP_CLANG_PATH")?,
    };
    rocm::prefix_of(&folder).map(String::from)
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn first_below(prefixes: &[impl AsRef<Path>]) -> Option<PathBuf> {
    for prefix in prefixes {
        for folder in FOLDERS {
            for name in NAMES {
                let path = prefix.as_ref().join(folder).join(name);
                if path.exists() {
                    return Some(path);
                }
            }
        }
    }
    None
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
