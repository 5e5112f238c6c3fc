//! Caches a compile by its preprocessor's output, on a machine where it cannot be observed.
//!
//! That output shows neither what assembly includes nor what an option reads or writes. So only a
//! compile without such assembly, and with known options, is cached.

use super::{Compilation, Compiler};
use crate::base::digest::{Digest, Key};
use crate::base::paths::{contains, without_dot};
use crate::error::Doing;
use crate::events::history::Stages;
use crate::graph::{Alias, Failure, Produced, Run};
use crate::inputs::{Dependencies, Roots, Snapshot};

/// `obstacle` says why nothing can be observed here.
pub(super) fn run(
    compilation: &Compilation,
    compiler: Compiler,
    obstacle: &str,
    run: &mut Run,
) -> Result<Produced, Failure> {
    let start = run.runner.cost().cpu_seconds;
    let Ok((text, dependencies)) = read_source(compilation, run) else {
        // The compile will say what is wrong.
        let produced = compiler(compilation, run)?;
        let uncacheable = Some("its source cannot be preprocessed".into());
        return Ok(Produced {
            uncacheable,
            ..produced
        });
    };
    // Debug information has the checksums of files, and the text has lost its columns.
    let key = Key::new("preprocessed")
        .with(run.key)
        .with(Digest::of(&text));
    let key = key
        .with_all(dependencies.read().map(|(_, content)| content))
        .finish();
    let middle = run.runner.cost().cpu_seconds;

    let why_uncacheable = why_uncacheable(compilation, &text);
    let found = if why_uncacheable.is_none() {
        run.find_alias(key, Roots::NONE, |_| true)
    } else {
        None
    };
    let is_cut_off = found.is_some();
    let mut produced;
    let back_end_seconds;
    if let Some(found) = found {
        run.log("cut off, as its preprocessor has made the same as before");
        back_end_seconds = found.entry.cpu_seconds.into();
        produced = Produced {
            output: Some(found.output),
            text: found.entry.text,
            ..Produced::default()
        };
    } else {
        produced = compiler(compilation, run)?;
        back_end_seconds = run.runner.cost().cpu_seconds - middle;
    }
    produced.breakdown.stages = Some(Stages {
        front_end_seconds: middle - start,
        back_end_seconds,
        is_cut_off,
    });
    produced.breakdown.overhead_seconds = middle - start;
    produced.alias = Some(Alias {
        key,
        text: produced.text.clone(),
        place: None,
        snapshot: Default::default(),
        cpu_seconds: back_end_seconds,
        roots: Roots::default(),
        stands_alone: true,
    });
    produced.snapshot = Snapshot::new(dependencies);
    produced.uncacheable = produced.uncacheable.or(why_uncacheable);
    produced.note = Some(format!(
        "compiles cannot be observed, as {obstacle}. So each is keyed on its preprocessor's output, \
         which makes a hit slower, and gets no precompiled header"
    ));
    Ok(produced)
}

/// The text that the compiler will see, and the files that it comes from.
fn read_source(
    compilation: &Compilation,
    run: &mut Run,
) -> Result<(Vec<u8>, Dependencies), Failure> {
    let unit = compilation.unit;
    let mut dependencies = Dependencies::default();
    if compilation.only_assembles() {
        return Ok((
            std::fs::read(unit.path()).doing("read", unit.path())?,
            dependencies,
        ));
    }
    let (text, paths) = compilation.preprocess_and_list(&[], run)?;
    for path in paths {
        if path != without_dot(&unit.source) {
            dependencies.add_content(&run.context.inputs.files, &unit.dir, &path);
        }
    }
    Ok((text, dependencies))
}

fn why_uncacheable(compilation: &Compilation, text: &[u8]) -> Option<String> {
    let unit = compilation.unit;
    if !unit.recipe.pipeline.has_known_options {
        return Some("an option may read or write files, and that cannot be observed here".into());
    }
    // A directive may be put together from several strings.
    let mut joined = text.to_ascii_lowercase();
    joined.retain(|byte| *byte != b'"' && !byte.is_ascii_whitespace());
    if contains(&joined, ".incbin") || contains(&joined, ".include") {
        return Some(format!("{} may include a file from assembly", unit.source));
    }
    None
}
