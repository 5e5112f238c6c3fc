//! Compiling HIP to PTX, with clang alone.

/// The PTX version to write for an architecture, times ten. An older one loads on more drivers.
fn ptx_version(sm: u16) -> u32 {
    match sm {
        ..=87 | 89 | 90 => 80,
        100 | 101 | 120 => 87,
        103 | 121 => 88,
        _ => 90,
    }
}

/// The driver's arguments, less the optimisation level, the source and the output. `include` is
/// the folder of the headers that stand in for HIP's.
pub fn flags(sm: u16, include: &str) -> Vec<String> {
    let ptx = ptx_version(sm);
    let fixed = format!(
        "-x cuda -std=c++17 -nocudainc -nocudalib --cuda-device-only --no-offload-arch=all \
         --offload-arch=sm_{sm} --cuda-feature=+ptx{ptx} -fuse-cuid=none -S \
         -include hip/hip_runtime.h"
    );
    let mut flags: Vec<String> = fixed.split(' ').map(String::from).collect();
    // No toolkit lies there, which keeps an installed one from changing the output.
    flags.push(format!("--cuda-path={include}"));
    flags.extend(["-isystem".into(), include.into()]);
    flags
}

/// The functions that NVIDIA's driver defines for every module.
const DRIVERS_OWN: [&str; 3] = ["vprintf", "malloc", "free"];

/// An error for PTX that uses what nothing defines. No linker sees PTX, so only a load would say.
pub(crate) fn unresolved(code: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(code.strip_prefix(b"//")?);
    let name = text
        .lines()
        .filter(|line| line.starts_with(".extern ") && !line.contains(".shared "))
        .filter_map(|line| line.trim_end_matches(';').split_whitespace().next_back())
        .find(|name| !DRIVERS_OWN.contains(name))?;
    Some(format!(
        "error: undefined symbol {name}: PTX has no library to link with\n"
    ))
}
