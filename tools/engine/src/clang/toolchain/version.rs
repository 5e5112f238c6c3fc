//! Tells the versions of a toolchain's parts from their names and files.

use std::fs;

use hipkiln_object::rocm::numbers;

use crate::base::paths::{canonical, file_name, join, names_in, parent};

/// The major version of a clang, from its name or else from its resource folder.
pub(super) fn clang_version(clang: &str) -> Option<u32> {
    // A triple before the name has numbers too.
    if let Some((_, suffix)) = file_name(clang).rsplit_once("clang") {
        if let Some(version) = major(suffix) {
            return Some(version);
        }
    }
    let program = canonical(clang)?;
    let resources = join(parent(parent(&program)), "lib/clang");
    names_in(resources)
        .iter()
        .filter_map(|name| major(name))
        .max()
}

/// The version, such as `6.3.42131`, of the HIP headers in `PREFIX/include`.
pub fn hip_version(prefix: &str) -> Option<String> {
    let header = fs::read_to_string(join(prefix, "include/hip/hip_version.h")).ok()?;
    let mut numbers = Vec::new();
    for part in ["MAJOR", "MINOR", "PATCH"] {
        let start = format!("#define HIP_VERSION_{part} ");
        let number = header.lines().find_map(|line| line.strip_prefix(&start))?;
        numbers.push(number.trim());
    }
    Some(numbers.join("."))
}

fn major(text: &str) -> Option<u32> {
    numbers(text).first().copied()
}
