//! The protocol of a cached job, on the thread and token that the queue gave it: look it up once
//! more, run it, look at its inputs again, have the node vouch for them, verify, and store.

use std::sync::Arc;

use hipkiln_jobs::{Cost, Runner};

use super::attempt::{Attempt, Method};
use super::keep::keep;
use super::lookup::{self, Found, Want};
use super::task::Task;
use super::verify::verify;
use crate::base::digest::Digest;
use crate::context::Context;
use crate::events::history::Breakdown;
use crate::graph::{Artifact, Content, Failure, Produced};

/// How often a job is run while its inputs keep changing under it.
const ATTEMPTS: usize = 3;

pub(super) type TaskResult = Result<Completed, Failure>;

pub(super) struct Completed {
    pub artifact: Artifact,
    pub cached: bool,
    pub breakdown: Breakdown,
    pub note: Option<String>,
    /// What the job had cost by the time that its verification began.
    pub before_verifying: Option<Cost>,
}

pub(super) fn execute(context: &Context, task: &Arc<Task>, runner: &mut Runner) -> TaskResult {
    let is_read_in_place = task.job.action.policy().is_read_in_place;
    let mut _turn = None;
    if is_read_in_place {
        let what = format!("another build, which is making {}", task.job.label.module);
        _turn = context.wait_for_turn(runner, task.key(context)?, &what);
    }
    let mut completed = find_or_make(context, task, runner)?;
    if task.is_intermediate {
        put_in_file(context, task, &mut completed.artifact)?;
    }
    Ok(completed)
}

fn find_or_make(context: &Context, task: &Task, runner: &mut Runner) -> TaskResult {
    let label = &task.job.label;
    let action = &*task.job.action;
    let mut shortcut = task.shortcut.as_deref();
    let mut fallback;
    let mut attempts_left = if action.policy().is_repeatable {
        ATTEMPTS
    } else {
        1
    };
    loop {
        let key = task.key(context)?;
        if task.accepts_cached {
            if let Found::Hit(artifact) = lookup::stored(context, action, key, Want::Content)? {
                return take_hit(context, task, key, artifact, runner);
            }
        }

        let wasted_seconds = runner.cost().cpu_seconds;
        let method = shortcut.map_or(Method::Plain, Method::Shortcut);
        let attempt = Attempt::run(context, task, key, method, runner);
        if let Some(taken) = shortcut {
            if let Some(why) = attempt.objection(context, taken) {
                context.log.write(label, why);
                fallback = taken.fallback();
                shortcut = fallback.as_deref();
                continue;
            }
        }
        let mut produced = attempt.result?;
        produced.breakdown.overhead_seconds += wasted_seconds;
        if let Some(change) = attempt.changed {
            attempts_left -= 1;
            if attempts_left > 0 {
                let decision = format!("running again, as {change} meanwhile");
                context.log.write(label, decision);
                continue;
            }
            produced.uncacheable = Some(format!("{change} while the job ran"));
        }
        let what = shortcut.map(|taken| taken.describe());
        return take_result(context, task, key, produced, what, runner);
    }
}

fn take_hit(
    context: &Context,
    task: &Task,
    key: Digest,
    artifact: Artifact,
    runner: &mut Runner,
) -> TaskResult {
    let mut before_verifying = None;
    if let (true, Some(bytes)) = (task.verify, artifact.bytes()) {
        before_verifying = Some(runner.cost());
        let mut keys = vec![key];
        for entry in context.store.entries(key) {
            keys.extend(entry.alias);
        }
        let snapshot = &artifact.snapshot;
        verify(
            context,
            task,
            &keys,
            bytes,
            snapshot,
            "cached result",
            runner,
        )?;
    }
    Ok(Completed {
        artifact,
        cached: true,
        breakdown: Breakdown::default(),
        note: None,
        before_verifying,
    })
}

/// `shortcut` describes the one that made the result, if one did.
fn take_result(
    context: &Context,
    task: &Task,
    key: Digest,
    produced: Produced,
    shortcut: Option<&str>,
    runner: &mut Runner,
) -> TaskResult {
    let cost = runner.cost();
    let mut before_verifying = None;
    if task.verify && produced.uncacheable.is_none() {
        if let (Some(what), Some(bytes)) = (shortcut, &produced.output) {
            before_verifying = Some(cost);
            let mut keys = vec![key];
            keys.extend(produced.alias.as_ref().map(|alias| alias.key));
            verify(
                context,
                task,
                &keys,
                bytes,
                &produced.snapshot,
                what,
                runner,
            )?;
        }
    }
    let breakdown = produced.breakdown.clone();
    let note = produced.note.clone();
    Ok(Completed {
        artifact: keep(context, &*task.job.action, key, produced, cost.cpu_seconds),
        cached: false,
        breakdown,
        note,
        before_verifying,
    })
}

/// Makes an output readable for other jobs.
fn put_in_file(context: &Context, task: &Task, artifact: &mut Artifact) -> crate::Result<()> {
    let Some(bytes) = artifact.bytes() else {
        return Ok(());
    };
    // Another stored output may name this one by its path, which must then outlast the build.
    if task.job.action.policy().is_read_in_place && artifact.receipt.is_some() {
        if let Some(path) = context.store.file(artifact.digest) {
            artifact.content = Content::File { path, _owner: None };
            return Ok(());
        }
    }
    artifact.content = lookup::to_file(context, &task.job.label, bytes)?;
    Ok(())
}
