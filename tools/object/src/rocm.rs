//! Where ROCm is installed. A build and the program that it makes both look there.
//!
//! `rocm-sdk path --root` would say where pip has put it, but that starts Python, and a build with
//! nothing to do must start no process. So this looks where the packages lie.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

/// The variables that name a ROCm. The first comes first.
pub const VARIABLES: [&str; 2] = ["ROCM_PATH", "HIP_PATH"];

/// Where its compilers may lie below a prefix.
pub const COMPILER_FOLDERS: [&str; 3] = ["lib/llvm/bin", "llvm/bin", "bin"];

/// The first is the root that `rocm-sdk` prints, and exists once `rocm-sdk init` has unpacked it.
/// The second is always installed, and holds the compiler and the runtime.
const PIP_PACKAGES: [&str; 2] = ["_rocm_sdk_devel", "_rocm_sdk_core"];

/// The prefixes of the machine's own ROCms, best first. `root` is empty, except in tests.
pub fn of_machine(root: &str) -> Vec<String> {
    let mut prefixes = vec![format!("{root}/opt/rocm")];
    prefixes.extend(newest_first(&format!("{root}/opt"), "rocm"));
    prefixes.extend(newest_first(&format!("{root}/usr/lib64"), "rocm"));
    prefixes
}

/// The ROCm folders of the Python environment that `prefix` is, or is one of the packages of.
pub fn of_pip(prefix: &str) -> Vec<String> {
    let prefix = prefix.trim_end_matches('/');
    let (parent, name) = prefix.rsplit_once('/').unwrap_or((".", prefix));
    let mut sites = Vec::new();
    if PIP_PACKAGES.contains(&name) {
        sites.push(parent.to_owned());
    } else if Path::new(&format!("{prefix}/bin/rocm-sdk")).is_file() {
        for lib in ["lib", "lib64"] {
            for python in newest_first(&format!("{prefix}/{lib}"), "python3") {
                sites.push(format!("{python}/site-packages"));
                sites.push(format!("{python}/dist-packages"));
            }
        }
    }
    // Packages of two Pythons may be of two releases, so only one Python's are taken.
    for site in sites {
        let mut roots = Vec::from(PIP_PACKAGES.map(|package| format!("{site}/{package}")));
        roots.retain(|root| Path::new(root).is_dir());
        if !roots.is_empty() {
            return roots;
        }
    }
    Vec::new()
}

/// Each prefix, followed by pip's ROCm folders that belong with it.
pub fn with_pip(prefixes: Vec<String>) -> Vec<String> {
    let mut all = Vec::new();
    for prefix in prefixes {
        let roots = of_pip(&prefix);
        all.push(prefix);
        all.extend(roots);
    }
    all
}

/// The ROCm folders of the first Python environment on `path` that has any.
pub fn of_pip_on(path: &str) -> Vec<String> {
    for prefix in path.split(':').filter_map(prefix_of) {
        let roots = of_pip(prefix);
        if !roots.is_empty() {
            return roots;
        }
    }
    Vec::new()
}

/// The prefix whose programs lie in this folder, if that is absolute.
pub fn prefix_of(folder: &str) -> Option<&str> {
    if !folder.starts_with('/') {
        return None;
    }
    let folder = folder.trim_end_matches('/');
    COMPILER_FOLDERS
        .iter()
        .find_map(|end| folder.strip_suffix(end)?.strip_suffix('/'))
}

/// The paths in a folder whose names start with `stem`, newest first.
pub fn newest_first(folder: &str, stem: &str) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for entry in entries.flatten() {
        names.push(entry.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| name.starts_with(stem));
    names.sort_by_key(|name| (Reverse(numbers(name)), name.clone()));
    let folder = folder.trim_end_matches('/');
    names
        .iter()
        .map(|name| format!("{folder}/{name}"))
        .collect()
}

/// The numbers in a name, such as those of its version.
pub fn numbers(name: &str) -> Vec<u32> {
    name.split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse().ok())
        .collect()
}
