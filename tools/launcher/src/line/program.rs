//! The kinds of program that take a compiler's line.

use std::process::{Command, Stdio};

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;

/// What a line's arguments are given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// clang itself, under any of its names.
    Clang,
    /// hipcc for AMD's platform, which compiles C++ and CUDA sources as HIP.
    Hipcc,
    /// Any other. It may choose flags by the source's name or by a macro.
    Wrapper,
}

impl Program {
    pub(super) fn at(path: &str, variables: &Variables) -> Program {
        if paths::file_name(path).contains("hipcc") || is_mpi_around_hipcc(path) {
            // For NVIDIA's platform it runs nvcc, and none of its rules for clang hold.
            return match variables.get("HIP_PLATFORM") {
                Some("nvidia") => Program::Wrapper,
                _ => Program::Hipcc,
            };
        }
        let real = paths::canonical(path).unwrap_or_default();
        let name = paths::file_name(&real);
        let has_clangs_name = name.contains("clang") || name == "amdllvm";
        if has_clangs_name && paths::starts_with(path, b"\x7fELF") {
            return Program::Clang;
        }
        Program::Wrapper
    }
}

/// MPI's wrappers for C and C++. Each prints the command that it stands for when given `-show`.
const MPI_WRAPPERS: [&str; 4] = ["mpicc", "mpicxx", "mpic++", "mpiCC"];

/// Such a wrapper only adds options, so the inputs of its line are read by hipcc's rules.
fn is_mpi_around_hipcc(path: &str) -> bool {
    // Debian adds the implementation's name, as in `mpicxx.mpich`.
    let name = paths::file_name(path).split('.').next().unwrap_or_default();
    if !MPI_WRAPPERS.contains(&name) {
        return false;
    }
    let Ok(shown) = Command::new(path)
        .arg("-show")
        .stdin(Stdio::null())
        .output()
    else {
        return false;
    };
    let command = String::from_utf8_lossy(&shown.stdout);
    let compiler = command.split_whitespace().next().unwrap_or_default();
    paths::file_name(compiler).contains("hipcc")
}
