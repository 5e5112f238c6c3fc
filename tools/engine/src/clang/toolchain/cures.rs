//! Recognises the failures that come from the toolchain rather than from the source.

use std::process::{Command, Stdio};

use super::major_version;

/// A way in which a toolchain is incomplete, or its parts do not fit.
#[derive(Clone, Copy)]
pub enum Fault {
    NoCxxHeaders,
    LibrariesTooNew,
    HeadersTooOld,
    CompilerTooNew,
    NoLinker,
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
        SIGNS
            .iter()
            .find(|(sign, _)| output.contains(sign))
            .map(|(_, fault)| *fault)
    }

    /// What to do about it, given the compiler and the arguments that it had in `dir`.
    pub fn cure(self, clang: &str, args: &[String], dir: &str) -> String {
        match self {
            Fault::NoCxxHeaders => match selected_gcc(clang, args, dir) {
                Some(folder) => format!(
                    "clang chose a GCC that has no C++ headers, the one in {folder}: install them \
                     (Debian: libstdc++-{}-dev), or name another with --gcc-install-dir=FOLDER",
                    folder
                        .rsplit('/')
                        .next()
                        .and_then(|name| name.split('.').next())
                        .unwrap_or("N")
                ),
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
                let package =
                    major_version(clang).map(|version| format!(" (Debian: lld-{version})"));
                let package = package.unwrap_or_default();
                format!("clang's linker is missing: install the lld of the same version{package}")
            }
            Fault::UnknownArchitecture => {
                let name =
                    major_version(clang).map_or("this clang".into(), |v| format!("clang {v}"));
                format!(
                    "{name} does not know that NVIDIA architecture: name a newer clang with \
                     HIPKILN_CLANG, or an earlier target such as sm_90, whose PTX later GPUs run too"
                )
            }
        }
    }
}

/// The folder of the GCC whose C++ library clang uses. It starts the driver, so it is only for
/// explaining a failure.
fn selected_gcc(clang: &str, args: &[String], dir: &str) -> Option<String> {
    let mut driver = Command::new(clang);
    driver
        .args(["-v", "-###"])
        .args(args)
        .current_dir(dir)
        .stdin(Stdio::null());
    let output = driver.output().ok()?;
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    text.lines()
        .find_map(|line| line.strip_prefix("Selected GCC installation: "))
        .map(Into::into)
}
