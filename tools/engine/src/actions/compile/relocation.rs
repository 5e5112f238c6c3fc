//! Whether a compile's result also holds for the same files in other folders.
//!
//! A path reaches the code only through a few built-in names. Searching the output for it is not
//! enough, since `sizeof(__FILE__)` or a hash of it leaves no text. So any such name in the
//! preprocessor's output ties the result to its folders, and elsewhere the front end has to show
//! whether that mattered.

use super::steps::Compilation;
use crate::base::paths::{below, join};
use crate::clang::recipe::{Style, Unit, replace_action};
use crate::graph::{Produced, Run};
use crate::inputs::Search;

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

/// Why the result must only be used with its roots where they are, if it must.
pub(super) fn why_not_relocatable(
    unit: &Unit,
    produced: &Produced,
    run: &mut Run,
) -> Option<String> {
    let roots = unit.roots();
    let pipeline = &unit.recipe.pipeline;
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
        return produced
            .snapshot
            .dependencies
            .paths()
            .next()
            .map(|it| format!("it reads {it}"));
    }

    let headers = produced.snapshot.dependencies.read_paths();
    for path in headers.chain([&*unit.source]) {
        let Some(scan) = run.context.inputs.scan(&join(&unit.dir, path)) else {
            return Some(format!("{path} cannot be read"));
        };
        // A file that is included by its absolute path does not move with its root. Nor would the
        // record of one whose path the compiler has spelled in its own way.
        let is_pinned = scan
            .includes
            .iter()
            .any(|include| include.name.starts_with('/'))
            || roots.hide(path).starts_with('/');
        if is_pinned || scan.computed && !only_prints_paths(&pipeline.search, path) {
            return Some(format!("{path} may use a path"));
        }
    }
    match preprocess(unit, run) {
        Some(text) => {
            user_of_path(&text, &pipeline.search).map(|path| format!("{path} may use a path"))
        }
        None => Some("it needs `__FILE__` to be preprocessed".into()),
    }
}

/// The preprocessor's output, with a word of ours in the place of each path.
fn preprocess(unit: &Unit, run: &mut Run) -> Option<String> {
    let step = &unit.recipe.pipeline.steps[0];
    let outputs = [run.files.path("i")];
    let action = [
        "-E",
        "-w",
        "-D__FILE__=__hipkiln_path",
        "-D__BASE_FILE__=__hipkiln_path",
    ];
    let result = if unit.recipe.pipeline.style == Style::Host {
        let mut args: Vec<String> = step.texts().chain(action).map(String::from).collect();
        args.extend(unit.defines.iter().map(|define| format!("-D{define}")));
        args.extend([&*unit.source, "-o", &outputs[0]].map(String::from));
        run.driver(&step.program, args, &[])
    } else {
        let plain = Compilation {
            unit,
            header: None,
            watches_clock: false,
        };
        let mut args = plain.first_arguments(&[], &outputs, None);
        replace_action(&mut args, &action);
        run.step(&step.program, args)
    };
    result.ok()?;
    Some(String::from_utf8_lossy(&std::fs::read(&outputs[0]).ok()?).into_owned())
}

/// The first file of the preprocessor's output whose code has one of the [`PATH_NAMES`].
fn user_of_path<'a>(preprocessed: &'a str, search: &Search) -> Option<&'a str> {
    let mut file = "";
    for line in preprocessed.lines() {
        if let Some(marker) = line.strip_prefix("# ") {
            file = marker.split('"').nth(1).unwrap_or_default();
        } else if PATH_NAMES.iter().any(|name| line.contains(name))
            && !only_prints_paths(search, file)
        {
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
