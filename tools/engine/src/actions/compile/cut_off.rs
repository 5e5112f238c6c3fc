//! Early cut-off: a compile runs in two stages, and the second is looked up by what the first made.
//!
//! Both run on the compile's own token, memory and node.

use super::places;
use super::stages::FrontEnd;
use super::steps::Compilation;
use crate::base::digest::{Digest, Key};
use crate::base::paths::parent;
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::events::history::{LastRun, Stages};
use crate::graph::{Alias, Cause, Failure, Produced, Run};
use crate::inputs::leading::Leading;
use crate::store::Entry;
use crate::store::cache::Table;

/// A back end that is quicker than this does not repay the second process.
const SLOW_BACK_END: f32 = 0.15;
/// A compile that took this long with a precompiled header has spent much of it in its back end.
const SLOW_COMPILE: f32 = 1.0;
/// A compile of this much of the project's own code most likely has a slow back end too.
const LARGE_SOURCE: u64 = 64 << 10;

/// For each [`family`], whether a back end has had messages.
const HAS_MESSAGES: Table<bool> = Table::new("has messages");

/// Whether a compile is to run in two stages, or else why not.
pub fn choose<'a>(
    context: &Context,
    unit: &'a Unit,
    has_header: bool,
    last: Option<LastRun>,
) -> Result<(), &'a str> {
    let pipeline = &unit.recipe.pipeline;
    if !context.uses_stages {
        return Err("they are switched off");
    } else if context.state.0.is_none() {
        return Err("there is no cache");
    } else if let Some(why) = &pipeline.no_stages {
        return Err(why);
    }
    let maps_paths = pipeline.steps[0]
        .texts()
        .any(|word| word.starts_with("-fdebug-prefix-map"));
    if pipeline.has_debug_information() && !(unit.recipe.moves_source && maps_paths) {
        return Err("debug information changes with every edit");
    } else if unit.recipe.moves_source {
        // In other folders, it may take a front end to show that the result still holds.
        return Ok(());
    } else if pipeline.is_unoptimised_device_code() {
        return Err("its back end does not optimise");
    }
    let last = last.unwrap_or_default();
    let is_slow = match last.back_end_seconds {
        Some(seconds) if seconds >= SLOW_BACK_END => true,
        // Beside the headers, the second process hardly counts.
        _ if !has_header => true,
        _ if last.precompiled && last.cpu_seconds >= SLOW_COMPILE => true,
        Some(_) => false,
        None => context.preambles.own_bytes(&context.inputs, unit) >= LARGE_SOURCE,
    };
    if !is_slow {
        return Err("its back end is cheap");
    }
    Ok(())
}

/// Gives what a plain compile would.
pub fn run(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let unit = compilation.unit;
    let start = run.runner.cost().cpu_seconds;
    let front = FrontEnd::run(compilation, run)?;
    let key = front.key(unit, run)?;
    let found = stored(run.context, unit, key);
    let middle = run.runner.cost().cpu_seconds;

    let is_cut_off = found.is_some();
    let mut produced;
    let back_end_seconds;
    if let Some((output, entry)) = found {
        run.log("cut off, as its front end has made the same as before");
        produced = front.with_output(output, &entry.text);
        back_end_seconds = entry.cpu_seconds.into();
    } else {
        produced = run_back_end(compilation, &front, run)?;
        back_end_seconds = run.runner.cost().cpu_seconds - middle;
    }
    produced.breakdown.stages = Some(Stages {
        front_end_seconds: middle - start,
        back_end_seconds,
        is_cut_off,
    });
    if let Some(text) = produced.text.strip_prefix(&front.text) {
        produced.alias = places::hash(text, &unit.dir).map(|place| Alias {
            key,
            text: text.into(),
            place,
            cpu_seconds: back_end_seconds,
        });
    }
    Ok(produced)
}

/// Only a back end that shares a process with its front end gives a message its place. So one that
/// has messages is run again in that way.
fn run_back_end(
    compilation: &Compilation,
    front: &FrontEnd,
    run: &mut Run,
) -> Result<Produced, Failure> {
    let unit = compilation.unit;
    let family = family(run.context, unit);
    let expects_messages = run.context.state.get(&HAS_MESSAGES, family) == Some(true);
    if expects_messages || !front.bitcode_suffices(unit) {
        return Compilation::run_steps(compilation, run);
    }
    match front.finish(unit, run) {
        Ok(output) => Ok(front.with_output(output, &std::mem::take(&mut run.text))),
        Err(Failure::Exit { cause, .. }) if cause != Cause::OutOfMemory => {
            run.log("compiling in one stage after all, as its back end has messages");
            let produced = Compilation::run_steps(compilation, run)?;
            run.context.state.put(&HAS_MESSAGES, family, &true);
            Ok(produced)
        }
        Err(failure) => Err(failure),
    }
}

/// A back end's output and entry. The job waits for the remote tier, as it has nothing else to do.
fn stored(context: &Context, unit: &Unit, key: Digest) -> Option<(Vec<u8>, Entry)> {
    let open = |entry: Entry| {
        places::hash(&entry.text, &unit.dir).filter(|now| Some(*now) == entry.place)?;
        let output = entry
            .output
            .filter(|&output| !context.rejected.contains(output))?;
        Some((context.store.blob(output)?, entry))
    };
    let local = context.store.entries(key).into_iter().find_map(open);
    local.or_else(|| context.store.remote_entries(key).into_iter().find_map(open))
}

/// Stands for the sources of one folder that start with the same header of their own. If the back end
/// of one has had messages, those of the others are likely to.
fn family(context: &Context, unit: &Unit) -> Digest {
    let path = unit.path();
    let scan = context.inputs.scan(&path).unwrap_or_default();
    let name = match scan.leading.first() {
        Some(Leading::Include(include)) if include.quoted => &include.name,
        _ => &path,
    };
    Key::new("family")
        .with(unit.recipe.key)
        .with(parent(&path))
        .with(name)
        .finish()
}
