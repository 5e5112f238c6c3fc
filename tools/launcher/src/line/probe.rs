//! The trial compiles of build systems, which must get the compiler's own answer.

use hipkiln_engine::base::paths;

const FOLDERS: [&str; 3] = [
    "CMakeFiles/CMakeScratch",
    "CMakeFiles/CMakeTmp",
    "meson-private",
];

/// Whether a file or folder belongs to a trial compile of CMake, Meson or a `configure` script.
pub fn is_configure_probe(path: &str) -> bool {
    if FOLDERS.iter().any(|folder| path.contains(folder)) {
        return true;
    }
    let name = paths::file_name(path);
    let identifies_compiler = name.starts_with("CMake") && name.contains("Compiler");
    identifies_compiler || name.starts_with("conftest.")
}
