//! Early cut-off: a compile runs in two stages, and the second is looked up by what the first made.
//!
//! Both run on the compile's own token, memory and node.

use super::history::LastRun;
use super::places;
use crate::action::{self, Cause, Failure, FrontEnd, Precompiled, Produced, Run};
use crate::base::digest::{Digest, Key};
use crate::base::paths::parent;
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::inputs::leading::Leading;
use crate::store::Entry;

/// A back end that is quicker than this does not repay the second process.
const SLOW_BACK_END: f32 = 0.15;
/// A compile that took this long with a precompiled header has spent much of it in its back end.
const SLOW_COMPILE: f32 = 1.0;
/// A compile of this much of the project's own code most likely has a slow back end too.
const LARGE_SOURCE: u64 = 64 << 10;

/// How a staged compile went.
#[derive(Clone, Default)]
pub(super) struct Stages {
    pub front_end_seconds: f64,
    /// `None` if it was cut off.
    pub back_end_seconds: Option<f64>,
    /// What the back end once took, if it was cut off.
    pub saved_seconds: f64,
    /// The back end's key.
    pub key: Digest,
    /// What the back end printed and the hash of the places that this names, if it can be reused.
    pub messages: Option<(String, Digest)>,
}

/// Whether a compile is to run in two stages, or else why not.
pub(super) fn choose<'a>(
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
pub(super) fn run(
    unit: &Unit,
    header: Option<&Precompiled>,
    run: &mut Run,
) -> Result<(Produced, Stages), Failure> {
    let (log, label) = (&run.context.log, run.label);
    let start = run.runner.cost().cpu_seconds;
    let front = FrontEnd::run(unit, header, run)?;
    let key = front.key(unit, run)?;
    let output = stored(run.context, unit, key);
    let middle = run.runner.cost().cpu_seconds;
    let mut stages = Stages {
        front_end_seconds: middle - start,
        key,
        ..Stages::default()
    };
    let with_output = |output: Vec<u8>, messages: &str| Produced {
        output: Some(output),
        text: front.text.clone() + messages,
        snapshot: front.snapshot.clone(),
        uncacheable: action::uncacheable_define(unit),
        ..Produced::default()
    };
    if let Some((
        output,
        Entry {
            text,
            place,
            cpu_seconds,
            ..
        },
    )) = output
    {
        log.write(
            label,
            "cut off, as its front end has made the same as before",
        );
        let (produced, saved_seconds) = (with_output(output, &text), cpu_seconds.into());
        let messages = place.map(|places| (text, places));
        return Ok((
            produced,
            Stages {
                messages,
                saved_seconds,
                ..stages
            },
        ));
    }

    // Only a back end that shares a process with its front end gives a message its place.
    let (state, family) = (&run.context.state, family(run.context, unit));
    let expects_messages = state.get(family) == Some(true);
    let (mut produced, mut has_stopped) = (None, false);
    if front.bitcode_suffices(unit) && !expects_messages {
        match front.finish(unit, run) {
            Ok(output) => produced = Some(with_output(output, &std::mem::take(&mut run.text))),
            Err(Failure::Exit {
                cause: Cause::Rejected | Cause::Accident,
                ..
            }) => {
                log.write(
                    label,
                    "compiling in one stage after all, as its back end has messages",
                );
                has_stopped = true;
            }
            Err(failure) => return Err(failure),
        }
    }
    let produced = match produced {
        Some(produced) => produced,
        None => action::compile(unit, header, run)?,
    };
    stages.back_end_seconds = Some(run.runner.cost().cpu_seconds - middle);
    let messages = produced.text.strip_prefix(&front.text);
    if has_stopped {
        state.put(family, &true);
    }
    stages.messages = messages.and_then(|text| Some((text.into(), places::hash(text, &unit.dir)?)));
    Ok((produced, stages))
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
    Key::new("has messages")
        .with(unit.recipe.key)
        .with(parent(&path))
        .with(name)
        .finish()
}
