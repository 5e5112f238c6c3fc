//! Recognises the failures that come from the toolchain rather than from the source.

pub(crate) const NO_LINKER: &str =
    "clang's linker is missing: install the lld of the same version (Debian: lld-19)";

/// Text that a failure prints, and what to do about it.
const CURES: [(&[&str], &str); 5] = [
    (
        &[
            "'cmath' file not found",
            "Could not find standard C++ header",
            "'cstdlib' file not found",
        ],
        "clang chose a GCC that has no C++ headers: install them for the newest GCC (Debian: \
         libstdc++-N-dev), or pass --gcc-install-dir=FOLDER",
    ),
    (
        &["(Producer: 'LLVM"],
        "the device libraries are newer than the compiler: name a newer one with HIPKILN_CLANG, or \
         older libraries with HIP_DEVICE_LIB_PATH",
    ),
    (
        &["symbol: __atomic_work_item_fence"],
        "the HIP headers are older than the device libraries: take both from one ROCm release, \
         with HIP_PATH and HIP_DEVICE_LIB_PATH",
    ),
    (
        &["undeclared identifier '__AMDGCN_WAVEFRONT_SIZE"],
        "this clang is too new for these HIP headers: name an older one with HIPKILN_CLANG",
    ),
    (&["Executable \"lld\" doesn't exist", "cannot run lld", "cannot run ld.lld"], NO_LINKER),
];

pub(crate) fn cure(output: &str) -> Option<&'static str> {
    let found = CURES.iter().find(|(signs, _)| signs.iter().any(|sign| output.contains(sign)));
    found.map(|(_, cure)| *cure)
}
