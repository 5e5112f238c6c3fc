//! Judges the steps of one pass: whether they may be cached, and given a precompiled header.

use crate::clang::flags::Property;
use crate::clang::recipe::{Arg, Pipeline, Step, WRAPPER};
use crate::inputs::{Search, scan};

/// `first` is the first command as the driver printed it.
pub(super) fn pipeline(mut steps: Vec<Step>, first: &[String]) -> Result<Pipeline, String> {
    let mut untracked_link = None;
    for step in steps.iter_mut().filter(|step| step.is_linker()) {
        untracked_link = untracked_link.or(linker(step));
    }
    if !steps[0].args.contains(&Arg::Source) {
        let uncacheable = uncacheable(&steps[0], &Search::default(), untracked_link);
        return Ok(Pipeline {
            steps,
            uncacheable,
            ..Pipeline::default()
        });
    }
    if steps[0].is_assembler() {
        steps[0].args.push(Arg::Defines("--defsym".into()));
    }
    let args = steps.iter().flat_map(|step| &step.args);
    if args.filter(|arg| matches!(arg, Arg::Defines(_))).count() != 1 {
        return Err("the macros do not reach the front end once".into());
    }
    if steps[0].texts().any(|text| text == "-dependency-file") {
        return Err("the front end writes a depfile of its own".into());
    }
    let search = Search::of_clang(first);
    let uncacheable = uncacheable(&steps[0], &search, untracked_link);
    let no_stages = uncacheable.clone().or_else(|| no_shortcut(&steps, &search));
    let no_pch = no_stages
        .clone()
        .or_else(|| describes_declarations(&steps[0]));
    let records_folder = steps.iter().any(records_folder);
    let pipeline = Pipeline {
        steps,
        search,
        uncacheable,
        no_pch,
        no_stages,
        ..Default::default()
    };
    Ok(Pipeline {
        records_folder,
        ..pipeline
    })
}

/// Whether the working folder ends up in the output. It does not if the user has named another.
fn records_folder(step: &Step) -> bool {
    let is_named = |option: &str| step.texts().any(|text| text.starts_with(option));
    step.texts().any(|text| match text {
        _ if text.starts_with("-debug-info-kind") => !is_named("-fdebug-compilation-dir="),
        _ => Property::RecordsFolder.of(text),
    })
}

/// Holds a linker to one thread, as its job has one token and its output does not depend on the
/// number. Returns the reason if the link cannot be cached.
pub fn linker(step: &mut Step) -> Option<String> {
    step.args.push(Arg::Text("--threads=1".into()));
    let flag = step
        .texts()
        .find(|text| Property::LinkerUntracked.of(text))?;
    Some(format!("{flag} hides what the linker reads or writes"))
}

fn uncacheable(first: &Step, search: &Search, untracked_link: Option<String>) -> Option<String> {
    let untracked = (first.texts().find(|text| Property::Untracked.of(text))).or_else(|| {
        search
            .folders()
            .find(|folder| folder.starts_with(['=', '$']))
    });
    match untracked {
        Some(flag) => Some(format!("{flag} hides what the compiler reads or writes")),
        None => untracked_link.or_else(|| first.texts().find_map(scan::uncacheable_macro)),
    }
}

/// Why this front end must compile plainly. Only options that are known to be safe let a shortcut in.
fn no_shortcut(steps: &[Step], search: &Search) -> Option<String> {
    let front_end = &steps[0];
    if steps.len() == 1 && front_end.texts().any(|text| text == "-emit-llvm-bc") {
        return Some("the output is bitcode, whose order would change".into());
    }
    if search.forced.first().is_none_or(|header| header != WRAPPER) {
        return Some("it does not start with clang's HIP header".into());
    }
    let mut words = front_end.texts();
    while let Some(word) = words.next() {
        if word.starts_with('-') && !Property::SafeWithPch.of(word) {
            return Some(format!("{word} is not known to be safe with one"));
        }
        if Property::FrontEndValue.of(word) {
            words.next();
        }
    }
    None
}

/// Debug information would lack a precompiled header's `using` declarations, among other things.
fn describes_declarations(front_end: &Step) -> Option<String> {
    const ONLY_LINES: [&str; 2] = [
        "-debug-info-kind=line-tables-only",
        "-debug-info-kind=line-directives-only",
    ];
    let mut options = front_end
        .texts()
        .filter(|word| word.starts_with("-debug-info-"));
    options
        .any(|option| !ONLY_LINES.contains(&option))
        .then(|| "its debug information would lack some of the header's declarations".into())
}
