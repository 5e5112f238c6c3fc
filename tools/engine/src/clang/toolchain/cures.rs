//! Recognises the failures that come from the toolchain rather than from the source.

use std::process::{Command, Stdio};

use super::version::clang_version;
use crate::base::paths::file_name;

/// A way in which a toolchain is incomplete, or its parts do not fit.
#[derive(Clone, Copy)]
pub enum Fault {
    /// clang finds no C++ standard library.
    NoCxxHeaders,
    /// clang cannot read the device libraries' bitcode.
    LibrariesTooNew,
    /// The HIP headers call what the device libraries no longer have.
    HeadersTooOld,
    /// The HIP headers use a macro that clang no longer defines.
    CompilerTooNew,
    /// clang finds no lld.
    NoLinker,
    /// clang does not know an NVIDIA target.
    UnknownArchitecture,
}

/// Text that a failure prints, and what it shows.
const SIGNS: [(&str, Fault); 10] = [
    ("'cmath' file not found", Fault::NoCxxHeaders),
    ("Could not find standard C++ header", Fault::NoCxxHeaders),
    ("'cstdlib' file not found", Fault::NoCxxHeaders),
    ("(Producer: 'LLVM", Fault::LibrariesTooNew),
    ("symbol: __atomic_work_item_fence", Fault::HeadersTooOld),
    (
        "undeclared identifier '__AMDGCN_WAVEFRONT_SIZE",
        Fault::CompilerTooNew,
    ),
    ("Executable \"lld\" doesn't exist", Fault::NoLinker),
    ("cannot run lld", Fault::NoLinker),
    ("cannot run ld.lld", Fault::NoLinker),
    (
        "unsupported CUDA gpu architecture: sm_",
        Fault::UnknownArchitecture,
    ),
];

impl Fault {
    /// The fault that a compiler's output shows, if any.
    pub fn in_output(output: &str) -> Option<Fault> {
        let (_, fault) = SIGNS.iter().find(|(sign, _)| output.contains(sign))?;
        Some(*fault)
    }

    /// What to do about it, given the compiler and the arguments that it had in `dir`.
    pub fn cure(self, clang: &str, args: &[String], dir: &str) -> String {
        match self {
            Fault::NoCxxHeaders => match selected_gcc(clang, args, dir) {
                Some(folder) => {
                    let major = file_name(&folder).split('.').next().unwrap_or_default();
                    format!(
                        "clang chose a GCC that has no C++ headers, the one in {folder}: install \
                         them (Debian: libstdc++-{major}-dev), or name another with \
                         --gcc-install-dir=FOLDER"
                    )
                }
                None => "clang found no GCC to take the C++ headers from: install one (Debian: \
                         g++), or name one with --gcc-install-dir=FOLDER"
                    .into(),
            },
            Fault::LibrariesTooNew => {
                "the device libraries are newer than the compiler: name a newer one with \
                 HIPKILN_CLANG, or older libraries with HIP_DEVICE_LIB_PATH"
                    .into()
            }
            Fault::HeadersTooOld => {
                "the HIP headers are older than the device libraries: take both from one ROCm \
                 release, with HIP_PATH and HIP_DEVICE_LIB_PATH"
                    .into()
            }
            Fault::CompilerTooNew => {
                "this clang is too new for these HIP headers: name an older one with HIPKILN_CLANG"
                    .into()
            }
            Fault::NoLinker => {
                let package = match clang_version(clang) {
                    Some(version) => format!(" (Debian: lld-{version})"),
                    None => String::new(),
                };
                format!("clang's linker is missing: install the lld of the same version{package}")
            }
            Fault::UnknownArchitecture => {
                let name = match clang_version(clang) {
                    Some(version) => format!("clang {version}"),
                    None => "this clang".into(),
                };
                format!(
                    "{name} does not know that NVIDIA architecture: name a newer clang with \
                     HIPKILN_CLANG, or an earlier target such as sm_90, whose PTX later GPUs run \
                     too"
                )
            }
        }
    }
}

/// The folder of the GCC whose C++ library clang uses. It starts the driver, so it is only for
/// explaining a failure.
fn selected_gcc(clang: &str, args: &[String], dir: &str) -> Option<String> {
    let output = Command::new(clang)
        .args(["-v", "-###"])
        .args(args)
        .current_dir(dir)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let printed = [output.stderr, output.stdout].concat();
    String::from_utf8_lossy(&printed)
        .lines()
        .find_map(|line| line.strip_prefix("Selected GCC installation: "))
        .map(String::from)
}
