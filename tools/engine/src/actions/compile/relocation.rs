//! Whether a compile's result also holds for the same files in other folders.
//!
//! A path reaches the code only through a few built-in names. Searching the output for it is not
//! enough, since `sizeof(__FILE__)` or a hash of it leaves no text. So any such name in the
//! preprocessor's output ties the result to its folders, and elsewhere the front end has to show
//! whether that mattered.

use super::steps::Compilation;
use crate::base::paths::{below, join};
use crate::clang::bitcode;
use crate::graph::{Produced, Run};
use crate::inputs::{Roots, Search};

/// The name of a lambda or of an unnamed type holds the path of its file.
const PATH_NAMES: [&str; 7] = [
    "__hipkiln_path",
    "__builtin_FILE",
    "source_location",
    "__PRETTY_FUNCTION__",
    "__FUNCSIG__",
    "__builtin_FUNCSIG",
    "__builtin_dump_struct",
];

/// Why the result must only be used with its roots where they are, if it must. `output` is
/// the part of its output that would be used as it is.
pub(super) fn why_not_relocatable(
    compilation: &Compilation,
    output: &[u8],
    produced: &Produced,
    run: &mut Run,
) -> Option<String> {
    let unit = compilation.unit;
    let roots = unit.roots();
    let pipeline = &unit.recipe.pipeline;
    if roots.is_empty() {
        return None;
    }
    if pipeline.records_folder || pipeline.has_debug_information() {
        return Some("it has debug information".into());
    }
    let is_packed = |root| pipeline.keeps_bitcode() && bitcode::holds_path(output, root);
    if roots.are_named_in(output) || roots.iter().any(is_packed) {
        return Some("its output holds a path".into());
    }
    if roots.are_named_in(produced.text.as_bytes()) {
        return Some("its messages hold a path".into());
    }
    if !unit.recipe.moves_source {
        // The only root holds hipkiln's own headers.
        return None;
    }
    let mut read = produced.snapshot.dependencies.read_paths();
    if compilation.only_assembles() {
        return read.next().map(|path| format!("it reads {path}"));
    }
    // What a file includes or looks for by an absolute path does not move with its root.
    for path in read
        .chain([&*unit.source])
        .filter(|path| !pipeline.search.is_system(path))
    {
        let text = std::fs::read(join(&unit.dir, path));
        if text.map_or(true, |text| roots.are_named_in(&text)) {
            return Some(format!("{path} may use a path"));
        }
    }
    let options = [
        "-dI",
        "-D__FILE__=__hipkiln_path",
        "-D__BASE_FILE__=__hipkiln_path",
    ];
    let Ok(text) = compilation.preprocess(&options, run) else {
        return Some("it needs `__FILE__` to be preprocessed".into());
    };
    let text = String::from_utf8_lossy(&text);
    user_of_path(&text, &roots, &pipeline.search).map(|path| format!("{path} may use a path"))
}

/// The first file of the preprocessor's output whose code has one of the [`PATH_NAMES`] or a root.
fn user_of_path<'a>(preprocessed: &'a str, roots: &Roots, search: &Search) -> Option<&'a str> {
    let mut file = "";
    for line in preprocessed.lines() {
        if let Some(marker) = line.strip_prefix("# ") {
            file = marker.split('"').nth(1).unwrap_or_default();
            // The compiler has spelled its path in its own way, so the record of it would not move.
            if roots.hide(file).starts_with('/') {
                return Some(file);
            }
        } else if PATH_NAMES.iter().any(|name| line.contains(name)) {
            if !only_prints_paths(search, file) {
                return Some(file);
            }
        } else if line.contains('/') && roots.are_named_in(line.as_bytes()) {
            return Some(file);
        }
    }
    None
}

/// Whether this is a header of HIP, the compiler or the standard library. These use a path only in
/// the message of an assertion, which the search of the output finds.
fn only_prints_paths(search: &Search, path: &str) -> bool {
    const NAMES: [&str; 4] = [
        "assert.h",
        "sys/cdefs.h",
        "hip/amd_detail/",
        "hip/hip_runtime",
    ];
    const FOLDERS: [&str; 4] = ["/include/c++/", "-gnu/c++/", "/lib/clang/", "/lib/gcc/"];
    search.folders().any(|folder| {
        below(folder, path).is_some_and(|name| {
            NAMES.iter().any(|start| name.starts_with(start))
                || FOLDERS.iter().any(|part| folder.contains(part))
        })
    })
}
