//! Judges the steps of one pass: whether they may be cached, and given a precompiled header.

use crate::clang::flags::Property;
use crate::clang::recipe::{Arg, Pipeline, Step, WRAPPER};
use crate::inputs::Search;

/// `first` is the first command as the driver printed it.
pub(super) fn pipeline(mut steps: Vec<Step>, first: &[String]) -> Result<Pipeline, String> {
    for step in steps.iter_mut().filter(|step| step.is_linker()) {
        hold_to_one_thread(step);
    }
    if !steps[0].args.contains(&Arg::Source) {
        return Ok(Pipeline {
            steps,
            ..Pipeline::default()
        });
    }
    let is_assembler = steps[0].is_assembler();
    if is_assembler {
        steps[0].args.push(Arg::Defines("--defsym".into()));
    }
    let args = steps.iter().flat_map(|step| &step.args);
    if args.filter(|arg| matches!(arg, Arg::Defines(_))).count() != 1 {
        return Err("the macros do not reach the front end once".into());
    }
    if steps[0].texts().any(|text| text == "-dependency-file") {
        return Err("the front end writes a depfile of its own".into());
    }
    let mut pipeline = Pipeline {
        records_folder: steps.iter().any(records_folder),
        search: Search::of_clang(first),
        steps,
        ..Pipeline::default()
    };
    let unknown = unknown_option(&pipeline)
        .map(|option| format!("{option} is not known to be safe with one"));
    pipeline.has_known_options = unknown.is_none() || is_assembler;
    // An unknown option may put the folder into the output, as `-fembed-bitcode` does.
    pipeline.records_folder |= !pipeline.has_known_options;
    pipeline.no_stages = unknown.clone().or_else(|| no_stages(&pipeline));
    pipeline.no_pch = unknown.or_else(|| no_pch(&pipeline));
    Ok(pipeline)
}

/// Whether the working folder ends up in the output. It does not if the user has named another.
fn records_folder(step: &Step) -> bool {
    let is_named = |option: &str| step.texts().any(|text| text.starts_with(option));
    step.texts().any(|text| match text {
        _ if text.starts_with("-debug-info-kind") => !is_named("-fdebug-compilation-dir="),
        _ => Property::RecordsFolder.of(text),
    })
}

/// A linker's job has one token, and its output does not depend on the number of threads.
pub fn hold_to_one_thread(linker: &mut Step) {
    linker.args.push(Arg::Text("--threads=1".into()));
}

/// Such an option costs the shortcuts within a compile. Its result is cached all the same.
fn unknown_option(pipeline: &Pipeline) -> Option<&str> {
    let mut words = pipeline.steps[0].texts();
    while let Some(word) = words.next() {
        if word.starts_with('-') && !Property::SafeWithPch.of(word) {
            return Some(word);
        }
        if Property::FrontEndValue.of(word) {
            words.next();
        }
    }
    // Such a folder lies below the system root, and so is not where its name says.
    pipeline
        .search
        .folders()
        .find(|folder| folder.starts_with(['=', '$']))
}

fn no_stages(pipeline: &Pipeline) -> Option<String> {
    if pipeline.keeps_bitcode() || pipeline.triple().starts_with("spirv") {
        return Some(
            "the output is bitcode or SPIR-V, in which a second stage would leave names".into(),
        );
    }
    let option = pipeline.steps[0]
        .texts()
        .find(|word| Property::NeedsSource.of(word))?;
    Some(format!(
        "a back end that reads bitcode would not obey {option}"
    ))
}

fn no_pch(pipeline: &Pipeline) -> Option<String> {
    if pipeline
        .search
        .forced
        .first()
        .is_none_or(|header| header != WRAPPER)
    {
        return Some("it does not start with clang's HIP header".into());
    }
    describes_declarations(&pipeline.steps[0])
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
