//! Tells Cargo which changes must run the build script again.

use std::path::{Path, PathBuf};

use hipkiln_engine::base::variables::Variables;

/// Declares every variable that was asked for.
pub(super) fn variables(variables: &Variables) {
    for name in variables.asked() {
        println!("cargo:rerun-if-env-changed={name}");
    }
}

/// Declares these files and folders. The script writes to the `written` folders.
pub(super) fn paths(paths: impl IntoIterator<Item = String>, written: &[&Path]) {
    let mut real = Vec::new();
    for folder in written {
        real.extend(folder.canonicalize());
    }
    for path in paths {
        if can_be_watched(&path, &real) {
            println!("cargo:rerun-if-changed={path}");
        }
    }
}

/// A folder of the package that is missing today will show up as a change in the one above it.
pub(super) fn nearest_existing(folder: String, package: &str) -> String {
    for above in Path::new(&folder).ancestors() {
        if !above.starts_with(package) {
            break;
        }
        if above.exists() {
            return above.to_string_lossy().into_owned();
        }
    }
    folder
}

/// Cargo would run the script every time for a missing path, or for one that the script writes to.
fn can_be_watched(path: &str, written: &[PathBuf]) -> bool {
    // Cargo reads one instruction from each line.
    if path.contains('\n') {
        return false;
    }
    let Ok(real) = Path::new(path).canonicalize() else {
        return false;
    };
    let overlaps = |folder: &PathBuf| folder.starts_with(&real) || real.starts_with(folder);
    !written.iter().any(overlaps)
}
