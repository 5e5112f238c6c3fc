//! Tells Cargo which changes must run the build script again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::paths::{join, parent};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::executor::Executor;

use crate::library::Library;
use crate::request::Request;

/// Declares every variable that was asked for.
pub(super) fn variables(variables: &Variables) {
    for name in variables.asked() {
        println!("cargo:rerun-if-env-changed={name}");
    }
}

/// Declares every file that was read, and every folder in which a new header would matter.
/// `package` is the folder of the crate.
pub(super) fn files(
    library: &Library,
    executor: &Executor,
    request: &Request,
    package: &str,
    out_dir: &Path,
) {
    let mut paths = BTreeSet::new();
    for path in executor.context.inputs.files.read() {
        if Path::new(&path).starts_with(package) {
            paths.insert(parent(&path).to_owned());
        }
        paths.insert(path);
    }
    for (dir, recipe) in library.recipes() {
        for folder in recipe.pipeline.search.folders() {
            paths.insert(nearest_existing(join(dir, folder), package));
        }
    }
    paths.extend(request.files_read.iter().cloned());

    let mut written: Vec<PathBuf> = Vec::new();
    written.extend(out_dir.canonicalize());
    if let Some(cache) = &executor.context.state.0 {
        written.extend(cache.folder().canonicalize());
    }
    for path in paths {
        if can_be_watched(&path, &written) {
            println!("cargo:rerun-if-changed={path}");
        }
    }
    // A missing path makes Cargo run the script every time.
    if executor.any_uncacheable {
        let missing = out_dir.join("never-written");
        println!("cargo:rerun-if-changed={}", missing.display());
    }
}

/// A folder of the package that is missing today will show up as a change in the one above it.
fn nearest_existing(folder: String, package: &str) -> String {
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
