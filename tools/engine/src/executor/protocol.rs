//! The protocol of a cached job, on the thread and token that the queue gave it: look it up once
//! more, run it, look at its inputs again, have the node vouch for them, verify, and store.

use std::sync::Arc;

use hipkiln_jobs::{Cost, Runner};

use super::cut_off::{self, Stages};
use super::keep::{Provenance, keep};
use super::lookup::{self, Wanted};
use super::node::NodeCheck;
use super::verify;
use crate::action::{Action, Cause, Failure, Precompiled, Produced, Run};
use crate::artifact::{Artifact, Content};
use crate::base::digest::Digest;
use crate::clang::clock;
use crate::context::Context;
use crate::graph::{Job, JobId};
use crate::inputs::Moment;

/// How often a job is run while its inputs keep changing under it.
const ATTEMPTS: usize = 3;

/// A job that is ready to run, and all that it needs.
pub(super) struct Task {
    pub id: JobId,
    pub job: Arc<Job>,
    /// The results of the job's inputs, each of them in a file.
    pub inputs: Vec<Arc<Artifact>>,
    pub header: Option<Precompiled>,
    pub is_staged: bool,
    /// Whether a cached result that was compiled with a precompiled header will do.
    pub accepts_shortened: bool,
    /// Whether a cached result will do at all.
    pub accepts_cached: bool,
    /// Whether to compare a hit, or a shortened compile, with a plain run.
    pub verify: bool,
    /// Whether other jobs will read the output.
    pub is_intermediate: bool,
}

pub(super) type TaskResult = Result<Completed, Failure>;

pub(super) struct Completed {
    pub artifact: Artifact,
    pub cached: bool,
    /// Whether it ran with a precompiled header.
    pub precompiled: bool,
    pub stages: Option<Stages>,
    /// Why the result was not stored.
    pub uncacheable: Option<String>,
    /// What the job had cost by the time that its verification began.
    pub before_verifying: Option<Cost>,
}

impl Completed {
    fn hit(artifact: Artifact, before_verifying: Option<Cost>) -> Completed {
        Completed {
            artifact,
            cached: true,
            precompiled: false,
            stages: None,
            uncacheable: None,
            before_verifying,
        }
    }
}

/// How a run differs from the plain one, which is the default.
#[derive(Clone, Copy, Default)]
struct Method<'a> {
    header: Option<&'a Precompiled>,
    is_staged: bool,
    watches_clock: bool,
}

/// One run of the job's commands.
struct Attempt {
    produced: Produced,
    stages: Option<Stages>,
    /// An input that may have changed meanwhile, so that the result belongs to no one state.
    changed: Option<String>,
}

pub(super) fn execute(context: &Context, task: &Task, runner: &mut Runner) -> TaskResult {
    let Job { label, action, .. } = &*task.job;
    // Of several builds that want one header at once, one makes it, and the others then find it.
    let _lock = match (action, context.state.lock_file("locks")) {
        (Action::Precompile(header), Some(file)) => {
            let what = format!("another build, which is precompiling {}", header.name());
            runner.wait_for_lock(&file, (header.key().short() >> 2) as i64, &what)
        }
        _ => None,
    };
    let mut method = Method {
        header: task.header.as_ref(),
        is_staged: task.is_staged,
        watches_clock: true,
    };
    // A generator may have effects that hipkiln cannot see, so it is not repeated.
    let mut repeats = if matches!(action, Action::Compile(_)) {
        ATTEMPTS - 1
    } else {
        0
    };
    let mut completed = loop {
        let key = task.key(context)?;
        let wanted = Wanted {
            shortened: task.accepts_shortened,
            content: true,
        };
        let found = if task.accepts_cached {
            lookup::stored(context, action, key, wanted)?.ok()
        } else {
            None
        };
        if let Some(artifact) = found {
            let before_verifying = task.verify.then(|| runner.cost());
            if let Some(bytes) = artifact.bytes().filter(|_| task.verify) {
                let mut keys = vec![key];
                keys.extend(
                    context
                        .store
                        .entries(key)
                        .iter()
                        .filter_map(|entry| entry.back_end),
                );
                verify(
                    context,
                    task,
                    &keys,
                    (bytes, &artifact.snapshot),
                    "cached result",
                    runner,
                )?;
            }
            break Completed::hit(artifact, before_verifying);
        }

        let result = attempt(context, task, key, method, runner);
        if method.watches_clock && uses_clock(action, &result) {
            context
                .log
                .write(label, "compiling again, as it uses the date or time");
            method.watches_clock = false;
            continue;
        }
        if let Some(header) = method.header {
            if let Some(why) = why_header_is_unsafe(context, action, header, &result) {
                context.log.write(
                    label,
                    format_args!("compiling again without the header: {why}"),
                );
                method.header = None;
                continue;
            }
        }
        let Attempt {
            mut produced,
            stages,
            changed,
        } = result?;
        if !method.watches_clock {
            let source = label.source.as_deref().unwrap_or(&label.module);
            produced.uncacheable = Some(format!("{source} uses the date or time"));
        }
        if let Some(change) = changed {
            if repeats > 0 {
                context
                    .log
                    .write(label, format_args!("running again, as {change} meanwhile"));
                repeats -= 1;
                continue;
            }
            produced.uncacheable = Some(format!("{change} while the job ran"));
        }
        let mut before_verifying = None;
        let shortcut = match (method.header, &stages) {
            (Some(_), _) => Some("result with a precompiled header"),
            (None, stages) => stages.as_ref().map(|_| "result in two stages"),
        };
        let is_rejected = |bytes: &[u8]| context.rejected.contains(Digest::of(bytes));
        if shortcut.is_some() && produced.output.as_deref().is_some_and(is_rejected) {
            context.log.write(
                label,
                "compiling plainly, as this result has failed a verification",
            );
            method = Method {
                watches_clock: method.watches_clock,
                ..Method::default()
            };
            continue;
        }
        if let (true, Some(what), Some(bytes), None) = (
            task.verify,
            shortcut,
            &produced.output,
            &produced.uncacheable,
        ) {
            before_verifying = Some(runner.cost());
            let back_end = stages.as_ref().map(|stages| stages.key);
            let keys: Vec<Digest> = [key].into_iter().chain(back_end).collect();
            verify(
                context,
                task,
                &keys,
                (bytes, &produced.snapshot),
                what,
                runner,
            )?;
        }
        let precompiled = method.header.is_some();
        let uncacheable = produced.uncacheable.clone();
        let spent = before_verifying.unwrap_or(runner.cost()).cpu_seconds;
        let provenance = Provenance {
            precompiled,
            cpu_seconds: spent + stages.as_ref().map_or(0.0, |stages| stages.saved_seconds),
            stages: stages.as_ref(),
        };
        let artifact = keep(context, action, key, produced, provenance);
        let cached = false;
        break Completed {
            artifact,
            cached,
            precompiled,
            stages,
            uncacheable,
            before_verifying,
        };
    };
    if let Some(bytes) = completed.artifact.bytes().filter(|_| task.is_intermediate) {
        // A header that is chained to this one must name it by a path that outlasts the build.
        let is_stored_header =
            matches!(action, Action::Precompile(_)) && completed.artifact.receipt.is_some();
        let stored = is_stored_header.then(|| context.store.file(completed.artifact.digest));
        completed.artifact.content = match stored.flatten() {
            Some(path) => Content::File { path, _owner: None },
            None => lookup::to_file(context, label, bytes)?,
        };
    }
    Ok(completed)
}

impl Task {
    fn key(&self, context: &Context) -> crate::Result<Digest> {
        let inputs: Vec<Digest> = self.inputs.iter().map(|input| input.digest).collect();
        self.job.action.key(context, &inputs)
    }
}

fn attempt(
    context: &Context,
    task: &Task,
    key: Digest,
    Method {
        header,
        is_staged,
        watches_clock,
    }: Method,
    runner: &mut Runner,
) -> Result<Attempt, Failure> {
    let Job { label, action, .. } = &*task.job;
    let (start, dir, keyed_files) = (Moment::now(), action.dir(), action.keyed_files(context)?);
    let node = NodeCheck::begin(context, action, &keyed_files, runner)?;

    let inputs: Vec<String> = task
        .inputs
        .iter()
        .filter_map(|input| input.path())
        .map(Into::into)
        .collect();
    let files = context.scratch.files()?;
    let text = String::new();
    let mut run = Run {
        context,
        label,
        runner,
        dir,
        inputs: &inputs,
        files,
        start,
        watches_clock,
        text,
    };
    let mut result = match action {
        Action::Compile(unit) if is_staged => {
            cut_off::run(unit, header, &mut run).map(|(produced, stages)| (produced, Some(stages)))
        }
        _ => action
            .run(&mut run, header)
            .map(|produced| (produced, None)),
    };
    if let Ok((produced, _)) = &mut result {
        if let Some(why) = action.why_not_relocatable(produced, &mut run) {
            context
                .log
                .write(label, format_args!("tied to its folders, as {why}"));
            produced.names_place = true;
        }
    }
    drop(run);
    let result = result.map_err(|failure| node.explain(runner, failure));
    let (mut produced, stages) = result?;

    let mut changed = context
        .inputs
        .changed_during(&produced.snapshot, &keyed_files, dir, start);
    if changed.is_none() && task.key(context).ok() != Some(key) {
        changed = Some("an input has changed".into());
    }
    let changed = {
        let dependencies = changed.is_none().then_some(&produced.snapshot.dependencies);
        node.confirm(runner, dependencies)?.or(changed)
    };

    let mut uncacheable = produced
        .uncacheable
        .take()
        .or(produced.snapshot.uncacheable.clone());
    if let Some(recipe) = action.recipe() {
        // The recipe's key is fixed for this build, so running again would not help.
        let tools = context
            .inputs
            .changed(recipe.files.iter().map(|(path, _)| path), start);
        let tools = tools.or_else(|| recipe.outdated(&context.inputs.files));
        let tools = tools.or_else(|| recipe.side_file());
        uncacheable = tools
            .or(recipe.pipeline.uncacheable.clone())
            .or(uncacheable);
    }
    Ok(Attempt {
        produced: Produced {
            uncacheable,
            ..produced
        },
        stages,
        changed,
    })
}

fn uses_clock(action: &Action, result: &Result<Attempt, Failure>) -> bool {
    let printed = match result {
        Ok(attempt) => &attempt.produced.text,
        Err(Failure::Exit { text, .. }) => text,
        Err(Failure::Fatal(_)) => return false,
    };
    matches!(action, Action::Compile(_)) && clock::has_tripped(printed)
}

/// Why the result of a compile with a precompiled header must not stand.
fn why_header_is_unsafe(
    context: &Context,
    action: &Action,
    header: &Precompiled,
    result: &Result<Attempt, Failure>,
) -> Option<String> {
    match (result, action) {
        (
            Err(
                Failure::Exit {
                    cause: Cause::OutOfMemory,
                    ..
                }
                | Failure::Fatal(_),
            ),
            _,
        ) => None,
        (Err(Failure::Exit { .. }), _) => {
            Some("it has failed, and only a plain compile may say why".into())
        }
        (
            Ok(Attempt {
                changed: None,
                produced,
                ..
            }),
            Action::Compile(unit),
        ) => header.mismatch(unit, produced, context),
        (Ok(Attempt { changed, .. }), _) => changed.clone(),
    }
}

/// Runs the job plainly, and fails if that gives another result than `ours`. `keys` are the job's
/// own, and any other under which that result may be stored.
fn verify(
    context: &Context,
    task: &Task,
    keys: &[Digest],
    (ours, snapshot): (&[u8], &crate::inputs::Snapshot),
    what: &str,
    runner: &mut Runner,
) -> Result<(), Failure> {
    let label = &task.job.label;
    let (plain, changed) = match attempt(context, task, keys[0], Method::default(), runner) {
        Ok(Attempt {
            produced, changed, ..
        }) => (Ok(produced.output.unwrap_or_default()), changed),
        Err(Failure::Exit {
            text,
            cause: Cause::Rejected,
        }) => (Err(text), None),
        Err(failure) => return Err(failure),
    };
    let outdated = || {
        snapshot
            .dependencies
            .outdated(&context.inputs.files, task.job.action.dir())
    };
    if let Some(change) = changed.or_else(outdated) {
        context
            .log
            .write(label, format_args!("not verified, as {change} meanwhile"));
        return Ok(());
    }
    if plain.as_ref().is_ok_and(|plain| plain == ours) {
        context
            .log
            .write(label, format_args!("verified: the {what} is the plain one"));
        return Ok(());
    }
    context.log.write(
        label,
        format_args!("verification failed: the {what} differs"),
    );
    context.rejected.add(Digest::of(ours));
    for &key in keys {
        context.store.share(key, None, &[]);
        if let Err(error) = context.store.put_entries(key, &[]) {
            let _ = context.store_failure.set(error);
        }
    }
    Err(Failure::Exit {
        text: verify::keep_difference(label, what, ours, plain)?,
        cause: Cause::Rejected,
    })
}
