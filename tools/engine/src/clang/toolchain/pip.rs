//! Finds the ROCm that pip has installed.
//!
//! `rocm-sdk path --root` would say where it is, but that starts Python, and a build with nothing
//! to do must start no process. So this looks where the packages lie.

use std::path::Path;

use super::version::newest_first;
use crate::base::paths::{file_name, is_program, join, parent};

/// The first is the root that `rocm-sdk` prints, and exists once `rocm-sdk init` has unpacked it.
/// The second is always installed, and holds the compiler.
const PACKAGES: [&str; 2] = ["_rocm_sdk_devel", "_rocm_sdk_core"];

/// The ROCm folders of the Python environment that `prefix` is, or is one of the packages of.
pub(super) fn roots(prefix: &str) -> Vec<String> {
    let prefix = prefix.trim_end_matches('/');
    let mut sites = Vec::new();
    if PACKAGES.contains(&file_name(prefix)) {
        sites.push(parent(prefix).to_owned());
    } else if is_program(&format!("{prefix}/bin/rocm-sdk")) {
        for lib in ["lib", "lib64"] {
            for python in newest_first(&format!("{prefix}/{lib}"), "python3") {
                sites.extend(["site-packages", "dist-packages"].map(|site| join(&python, site)));
            }
        }
    }
    // Packages of two Pythons may be of two releases, so only one Python's are taken.
    for site in sites {
        let mut roots = Vec::from(PACKAGES.map(|package| join(&site, package)));
        roots.retain(|root| Path::new(root).is_dir());
        if !roots.is_empty() {
            return roots;
        }
    }
    Vec::new()
}

/// Each prefix, followed by the ROCm folders that belong with it.
pub(super) fn with_roots(prefixes: Vec<String>) -> Vec<String> {
    let mut all = Vec::new();
    for prefix in prefixes {
        let roots = roots(&prefix);
        all.push(prefix);
        all.extend(roots);
    }
    all
}

/// The ROCm folders of the first environment on `path` that has any.
pub(super) fn roots_on(path: &str) -> Vec<String> {
    for folder in path.split(':').filter(|folder| folder.starts_with('/')) {
        let Some(prefix) = folder.trim_end_matches('/').strip_suffix("/bin") else {
            continue;
        };
        let roots = roots(prefix);
        if !roots.is_empty() {
            return roots;
        }
    }
    Vec::new()
}
