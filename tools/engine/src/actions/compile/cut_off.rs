//! Early cut-off: a compile runs in two stages, and the second is looked up by what the first made.
//!
//! Both run on the compile's own token, memory and node.

use std::sync::Arc;

use hipkiln_jobs::trace::{Observation, Scope};

use super::places::{self, Hints};
use super::stages::FrontEnd;
use super::steps::Compilation;
use super::warned_files;
use crate::clang::recipe::{Product, Unit};
use crate::context::Context;
use crate::events::history::Stages;
use crate::graph::{Alias, Cause, Failure, Produced, Run};
use crate::inputs::{Observed, Roots, Snapshot};
use crate::store::Entry;

/// What it costs to start the compiler a second time, and to write and read bitcode.
const SECOND_START_SECONDS: f64 = 0.03;

/// Why a compile is not to run in two stages.
pub fn obstacle<'a>(context: &Context, unit: &'a Unit) -> Option<&'a str> {
    if unit.product != Product::Code {
        return Some("its back end is deferred");
    }
    if !context.uses_stages {
        return Some("they are switched off");
    }
    if context.state.0.is_none() {
        return Some("there is no cache");
    }
    unit.recipe.pipeline.no_stages.as_deref()
}

/// Gives what a plain compile would. It is to be called under observation.
pub fn run(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let unit = compilation.unit;
    let start = run.runner.cost().cpu_seconds;
    let front = FrontEnd::run(compilation, run)?;
    let front_end_seconds = front.seconds;
    let mut observation = run.stop_observing();
    let hints = Hints::of(unit, &observation, run.context);
    if hints.raises_warning {
        run.log("compiling in one stage after all, as a pragma steers its back end's warnings");
        run.observe(Scope::AfterLoading);
        return Compilation::run_steps(compilation, run);
    }
    let key = front.key(unit, &hints, run)?;
    let has_its_places = |entry: &Entry| places::hash(&entry.text, &unit.dir) == entry.place;
    let found = run.find_alias(key, Roots::NONE, has_its_places);
    let middle = run.runner.cost().cpu_seconds;

    let is_cut_off = found.is_some();
    let mut produced;
    let snapshot;
    let back_end_seconds;
    if let Some(found) = found {
        run.log("cut off, as its front end has made the same as before");
        produced = front.with_output(found.output, &found.entry.text);
        snapshot = found.snapshot;
        back_end_seconds = found.entry.cpu_seconds.into();
    } else {
        (produced, snapshot) =
            run_back_end(compilation, &front, &hints.silenced, &mut observation, run)?;
        back_end_seconds =
            run.runner.cost().cpu_seconds - middle - produced.breakdown.overhead_seconds;
    }
    produced.breakdown.overhead_seconds += middle - start - front_end_seconds;
    run.observation = observation;
    produced.breakdown.stages = Some(Stages {
        front_end_seconds,
        back_end_seconds,
        is_cut_off,
    });
    if let Some(text) = produced.text.strip_prefix(&front.text) {
        produced.alias = places::hash(text, &unit.dir).map(|place| Alias {
            key,
            text: text.into(),
            place: Some(place),
            snapshot: snapshot.clone(),
            cpu_seconds: back_end_seconds,
            roots: Roots::default(),
            stands_alone: false,
        });
    }
    produced.snapshot = snapshot;
    Ok(produced)
}

/// Returns the result, and what the back end depended on. `observation` is that of the front end,
/// and gains that of the back end.
///
/// Only a back end that shares a process with its front end gives a message its place. So one that
/// has messages is run again in that way.
fn run_back_end(
    compilation: &Compilation,
    front: &FrontEnd,
    silenced: &[&str],
    observation: &mut Observation,
    run: &mut Run,
) -> Result<(Produced, Arc<Snapshot>), Failure> {
    let unit = compilation.unit;
    let start = run.runner.cost().cpu_seconds;
    let expected = warned_files::among(observation, unit, run.context);
    run.observe(Scope::AfterLoading);
    let staged = match expected.first() {
        None => try_second_stage(unit, front, silenced, run)?,
        Some(file) => {
            run.log(format_args!(
                "compiling in one stage after all, as another back end had messages in {file}"
            ));
            None
        }
    };
    let has_front_end_again = staged.is_none();
    let mut overhead_seconds = SECOND_START_SECONDS;
    let mut produced = match staged {
        Some(produced) => produced,
        None => {
            overhead_seconds = run.runner.cost().cpu_seconds - start + front.seconds;
            run.observe(Scope::AfterLoading);
            let produced = Compilation::run_steps(compilation, run)?;
            let messages = produced.text.strip_prefix(&front.text).unwrap_or_default();
            warned_files::update(unit, &expected, messages, run.context);
            produced
        }
    };
    produced.breakdown.overhead_seconds = overhead_seconds;
    let own = run.stop_observing();
    let observed = Observed::new(&own, |path, sighting| {
        let is_front_ends = || {
            observation
                .paths
                .get(path)
                .is_some_and(|first| first.uses == sighting.uses)
        };
        run.is_scratch(path) || unit.recipe.has_file(path) || has_front_end_again && is_front_ends()
    });
    let snapshot = run
        .context
        .inputs
        .snapshot(&observed, &unit.dir, Roots::NONE);
    observation.extend(own);
    Ok((produced, snapshot))
}

/// It gives nothing if the back end has a message.
fn try_second_stage(
    unit: &Unit,
    front: &FrontEnd,
    silenced: &[&str],
    run: &mut Run,
) -> Result<Option<Produced>, Failure> {
    match front.finish(unit, silenced, run) {
        Ok(output) => {
            let messages = std::mem::take(&mut run.text);
            Ok(Some(front.with_output(output, &messages)))
        }
        Err(Failure::Exit { cause, .. }) if cause != Cause::OutOfMemory => {
            run.log("compiling in one stage after all, as its back end has messages");
            Ok(None)
        }
        Err(failure) => Err(failure),
    }
}
