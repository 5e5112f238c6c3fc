//! Runs a compile under observation, and works out what its result depends on.

use std::collections::HashSet;
use std::sync::Arc;

use hipkiln_jobs::trace::{Observation, Scope};

use super::{Compilation, Compiler, relocation, renamed};
use crate::base::digest::Key;
use crate::base::paths::{parent, without_dot};
use crate::clang::recipe::Unit;
use crate::graph::{Failure, Produced, Run};
use crate::inputs::{Observed, Snapshot};

/// Has `compiler` compile, and finds out where and for how long the result holds. A snapshot that
/// `compiler` gives is that of stored parts of the result.
pub(super) fn run(
    compilation: &Compilation,
    compiler: Compiler,
    run: &mut Run,
) -> Result<Produced, Failure> {
    run.observe(Scope::AfterLoading);
    let result = compiler(compilation, run);
    let observation = run.stop_observing();
    let mut produced = result?;
    produced.snapshot = snapshot(compilation, &observation, &produced.snapshot, run);

    let unit = compilation.unit;
    let start = run.runner.cost().cpu_seconds;
    if let Some(path) = respelled(unit, &observation, compilation.header.is_some()) {
        produced.uncacheable = Some(format!("the compiler reaches {path} by another path"));
    } else {
        tie_to_folders(compilation, &mut produced, run);
    }
    produced.breakdown.overhead_seconds += run.runner.cost().cpu_seconds - start;
    Ok(produced)
}

/// Marks a result that must not serve the same files in other folders as it is.
fn tie_to_folders(compilation: &Compilation, produced: &mut Produced, run: &mut Run) {
    let unit = compilation.unit;
    let output = produced.output.as_deref().unwrap_or_default();
    let nameless = renamed::without_source(unit, output);
    let output = nameless.as_deref().unwrap_or(output);
    if let Some(why) = relocation::why_not_relocatable(compilation, output, produced, run) {
        run.log(format_args!("tied to its folders, as {why}"));
        produced.names_place = true;
    } else if nameless.is_some() {
        produced.alias = Some(renamed::alias(unit, produced, run));
        produced.names_place = true;
    }
}

/// What a plain compile would have depended on.
fn snapshot(
    compilation: &Compilation,
    observation: &Observation,
    stored: &Snapshot,
    run: &Run,
) -> Arc<Snapshot> {
    let unit = compilation.unit;
    let mut keyed: HashSet<&str> = unit.recipe.files.iter().map(|(path, _)| &**path).collect();
    keyed.insert(without_dot(&unit.source));
    let mut extension = Key::new("inherited").with_value(&stored.dependencies);
    if let Some(header) = compilation.header {
        for path in [header.file.path(), header.base.path()]
            .into_iter()
            .flatten()
        {
            keyed.extend([path, parent(path)]);
        }
        extension = extension.with(header.file.digest).with(unit.recipe.key);
    }
    let observed = Observed::new(observation, |path, _| {
        keyed.contains(path) || run.is_scratch(path)
    });
    let inputs = &run.context.inputs;
    let extend = |snapshot: &mut Snapshot| {
        snapshot.dependencies.extend(&stored.dependencies);
        if let Some(header) = compilation.header {
            header.pass_on_dependencies(unit, &inputs.files, &mut snapshot.dependencies);
        }
    };
    inputs.extended_snapshot(
        &observed,
        &unit.dir,
        &unit.roots(),
        extension.finish(),
        extend,
    )
}

/// A relative path on the line that the compiler was never seen to use, as when a virtual file
/// system makes every path absolute. A hit in another folder would then check this folder's files.
fn respelled<'a>(unit: &'a Unit, observation: &Observation, has_header: bool) -> Option<&'a str> {
    let pipeline = &unit.recipe.pipeline;
    if pipeline.has_known_options || has_header || observation.gap.is_some() {
        return None;
    }
    let is_relative = |path: &&str| !path.starts_with('/');
    if observation
        .paths
        .keys()
        .any(|path| is_relative(&path.as_str()) && path != ".")
    {
        return None;
    }
    pipeline
        .search
        .folders()
        .chain([&*unit.source])
        .find(is_relative)
}
