//! Whether a compile's result also holds for the same files in other folders.
//!
//! A path reaches the code only through a few built-in names. Searching the output for it is not
//! enough, since `sizeof(__FILE__)` or a hash of it leaves no text. So any mention of such a name ties
//! the result to its folders, and elsewhere the front end has to show whether that mattered.

use super::run::Produced;
use crate::context::Context;
use crate::inputs::Search;
use crate::inputs::scan::{self, Scan};
use crate::paths::{below, join};
use crate::recipe::Unit;

/// Why the result must only be used with its roots where they are, if it must.
pub(super) fn why_not_relocatable(
    unit: &Unit,
    produced: &Produced,
    context: &Context,
) -> Option<String> {
    let (roots, pipeline) = (unit.roots(), &unit.recipe.pipeline);
    if roots.is_empty() {
        return None;
    }
    if pipeline.records_folder || pipeline.has_debug_information() {
        return Some("it has debug information".into());
    }
    if roots.are_named_in(produced.output.as_deref().unwrap_or_default()) {
        return Some("its output holds a path".into());
    }
    if roots.are_named_in(produced.text.as_bytes()) {
        return Some("its messages hold a path".into());
    }
    if !unit.recipe.moves_source {
        // The only root holds hipkiln's own headers.
        return None;
    }
    if pipeline.steps[0].is_assembler() {
        return produced.snapshot.dependencies.paths().next().map(|it| format!("it reads {it}"));
    }

    let is_ndebug = |word: &str| word.trim_start_matches("-D").split('=').next() == Some("NDEBUG");
    let asserts_are_off =
        unit.words().any(is_ndebug) && !unit.words().any(|word| word.starts_with("-U"));
    let may_use_path = |scan: &Scan| scan.names_path || scan.asserts && !asserts_are_off;
    let mut bodies = unit.words().filter_map(|word| Some(word.split_once('=')?.1));
    if bodies.any(|body| may_use_path(&scan::scan(body.as_bytes()))) {
        return Some("a macro on its line may use a path".into());
    }
    let headers = produced.snapshot.dependencies.read_paths();
    for path in headers.chain([&*unit.source]) {
        let Some(scan) = context.inputs.scan(&join(&unit.dir, path)) else {
            return Some(format!("{path} cannot be read"));
        };
        // A file that is included by its absolute path does not move with its root. Nor would the
        // record of one whose path the compiler has spelled in its own way.
        let is_pinned = scan.includes.iter().any(|include| include.name.starts_with('/'))
            || roots.hide(path).starts_with('/');
        let is_doubtful = may_use_path(&scan) || scan.computed;
        if is_pinned || is_doubtful && !only_prints_paths(&pipeline.search, path) {
            return Some(format!("{path} may use a path"));
        }
    }
    None
}

/// Whether this is a header of HIP, the compiler or the standard library. These use a path only in
/// the message of an assertion, which the search of the output finds.
fn only_prints_paths(search: &Search, path: &str) -> bool {
    const NAMES: [&str; 4] = ["assert.h", "sys/cdefs.h", "hip/amd_detail/", "hip/hip_runtime"];
    const FOLDERS: [&str; 4] = ["/include/c++/", "-gnu/c++/", "/lib/clang/", "/lib/gcc/"];
    search.folders().any(|folder| {
        below(folder, path).is_some_and(|name| {
            NAMES.iter().any(|start| name.starts_with(start))
                || FOLDERS.iter().any(|part| folder.contains(part))
        })
    })
}
