//! One run of a job's commands, and the second look at its inputs.

use hipkiln_jobs::Runner;

use super::node::NodeCheck;
use super::shortcuts::Shortcut;
use super::task::Task;
use crate::base::digest::Digest;
use crate::context::Context;
use crate::graph::{Failure, Produced, Run, Tools};
use crate::inputs::Moment;

#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    Plain,
    Shortcut(&'a dyn Shortcut),
    /// A plain run whose result is only compared with another.
    Verification,
}

pub(super) struct Attempt {
    pub result: Result<Produced, Failure>,
    /// An input that may have changed meanwhile, so that the result belongs to no one state.
    pub changed: Option<String>,
}

impl Attempt {
    pub fn run(
        context: &Context,
        task: &Task,
        key: Digest,
        method: Method,
        runner: &mut Runner,
    ) -> Attempt {
        match run_and_check(context, task, key, method, runner) {
            Ok(attempt) => attempt,
            Err(failure) => Attempt {
                result: Err(failure),
                changed: None,
            },
        }
    }

    /// Why the job must run again with less of the shortcut that it took, as a line for the log.
    pub fn objection(&self, context: &Context, shortcut: &dyn Shortcut) -> Option<String> {
        if let Some(change) = &self.changed {
            return Some(format!("running again, as {change} meanwhile"));
        }
        if let Some(why) = shortcut.objection(context, self.result.as_ref()) {
            return Some(why);
        }
        let output = self.result.as_ref().ok()?.output.as_deref()?;
        if context.rejected.contains(Digest::of(output)) {
            return Some("running more plainly, as this result has failed a verification".into());
        }
        None
    }
}

fn run_and_check(
    context: &Context,
    task: &Task,
    key: Digest,
    method: Method,
    runner: &mut Runner,
) -> Result<Attempt, Failure> {
    let action = &*task.job.action;
    let start = Moment::now();
    let keyed_files = action.keyed_files(context)?;
    let node = NodeCheck::begin(context, action, &keyed_files, runner)?;
    let mut produced = match run_commands(context, task, key, method, start, runner) {
        Ok(produced) => produced,
        Err(failure) => return Err(node.explain(runner, failure)),
    };

    let snapshot = &produced.snapshot;
    let inputs = &context.inputs;
    let mut changed = inputs.changed_during(snapshot, &keyed_files, action.dir(), start);
    if changed.is_none() && task.key(context).ok() != Some(key) {
        changed = Some("an input has changed".into());
    }
    let dependencies = changed.is_none().then_some(&snapshot.dependencies);
    if let Some(change) = node.confirm(runner, dependencies)? {
        changed = Some(change);
    }

    if produced.uncacheable.is_none() {
        produced.uncacheable = snapshot.uncacheable.clone();
    }
    if let Some(tools) = action.tools() {
        // Their part of the key is fixed for this build, so running again would not help.
        if let Some(why) = fault_of_tools(context, tools, start) {
            produced.uncacheable = Some(why);
        }
    }
    Ok(Attempt {
        result: Ok(produced),
        changed,
    })
}

fn run_commands(
    context: &Context,
    task: &Task,
    key: Digest,
    method: Method,
    start: Moment,
    runner: &mut Runner,
) -> Result<Produced, Failure> {
    let mut inputs = Vec::new();
    for input in &task.inputs {
        inputs.extend(input.path().map(String::from));
    }
    let mut run = Run {
        context,
        label: &task.job.label,
        runner,
        dir: task.job.action.dir(),
        inputs: &inputs,
        files: context.scratch.files()?,
        start,
        is_verification: matches!(method, Method::Verification),
        text: String::new(),
        key,
        observation: Default::default(),
        milestone: &|| task.reach_milestone(),
    };
    let result = match method {
        Method::Shortcut(shortcut) => shortcut.run(&mut run),
        Method::Plain | Method::Verification => task.job.action.run(&mut run),
    };
    run.stop_observing();
    result
}

/// Why the tools keep a result out of the cache.
fn fault_of_tools(context: &Context, tools: &dyn Tools, start: Moment) -> Option<String> {
    let paths = tools.files().iter().map(|(path, _)| path);
    if let Some(change) = context.inputs.changed(paths, start) {
        return Some(change);
    }
    for (path, digest) in tools.files() {
        if context.inputs.files.digest(path) != Some(*digest) {
            return Some(format!("{path} has changed"));
        }
    }
    tools.uncacheable().map(String::from)
}
