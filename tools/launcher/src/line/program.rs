//! The kinds of program that take a compiler's line.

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
        if paths::file_name(path).contains("hipcc") {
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
