//! Finds what Cargo must watch after a compile.

use std::collections::BTreeSet;
use std::path::Path;

use hipkiln_engine::base::paths::{join, parent};
use hipkiln_engine::executor::Executor;

use super::script::Script;
use super::watch;
use crate::library::Library;
use crate::request::Request;

/// Declares every file that was read, and every folder in which a new header would matter.
pub(super) fn watch(script: &Script, library: &Library, executor: &Executor, request: &Request) {
    let package = &script.package;
    let mut paths = BTreeSet::new();
    for path in executor.context.inputs.files.read() {
        if Path::new(&path).starts_with(package) {
            paths.insert(parent(&path).to_owned());
        }
        paths.insert(path);
    }
    for (dir, recipe) in library.recipes() {
        for folder in recipe.pipeline.search.folders() {
            paths.insert(watch::nearest_existing(join(dir, folder), package));
        }
    }
    paths.extend(request.files_read.iter().cloned());

    let mut written = vec![script.out_dir.as_path()];
    if let Some(cache) = &executor.context.state.0 {
        written.push(cache.folder());
    }
    watch::paths(paths, &written);
    // A missing path makes Cargo run the script every time.
    if executor.any_uncacheable {
        let missing = script.out_dir.join("never-written");
        println!("cargo:rerun-if-changed={}", missing.display());
    }
}
