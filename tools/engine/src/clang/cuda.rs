//! Compiling HIP to PTX, with clang alone.

use std::ffi::OsString;
use std::path::Path;

/// The PTX version to write for an architecture, times ten. An older one loads on more drivers.
fn ptx_version(sm: u16) -> u32 {
    match sm {
        ..=87 | 89 | 90 => 80,
        100 | 101 | 120 => 87,
        103 | 121 => 88,
        _ => 90,
    }
}

/// The driver's arguments, less the optimisation level, the source and the output.
pub fn flags(sm: u16, include: &Path) -> Vec<OsString> {
    let ptx = ptx_version(sm);
    let fixed = format!(
        "-x cuda -std=c++17 -nocudainc -nocudalib --cuda-device-only --no-offload-arch=all \
         --offload-arch=sm_{sm} --cuda-feature=+ptx{ptx} -fuse-cuid=none -S \
         -include hip/hip_runtime.h"
    );
    // No toolkit lies there, which keeps an installed one from changing the output.
    let mut toolkit = OsString::from("--cuda-path=");
    toolkit.push(include);
    let paths = [toolkit, "-isystem".into(), include.into()];
    fixed.split(' ').map(OsString::from).chain(paths).collect()
}

/// An error for PTX that uses what nothing defines. No linker sees PTX, so only a load would say.
pub fn unresolved(code: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(code.strip_prefix(b"//")?);
    let is_open = |line: &&str| line.starts_with(".extern ") && !line.contains(".shared ");
    let name = text
        .lines()
        .find(is_open)?
        .split_whitespace()
        .next_back()?
        .trim_end_matches(';');
    Some(format!(
        "error: undefined symbol {name}: PTX has no library to link with\n"
    ))
}
