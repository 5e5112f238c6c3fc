//! Compares a job's result with that of a plain run.

use hipkiln_jobs::Runner;

use super::attempt::{Attempt, Method};
use super::task::Task;
use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::{Doing, Result};
use crate::events::label::Label;
use crate::graph::{Cause, Failure};
use crate::inputs::Snapshot;

/// Runs the job plainly, and fails if that gives another output than `ours`, which `what` describes.
/// `keys` are the job's own, and any other under which that output may be stored.
pub(super) fn verify(
    context: &Context,
    task: &Task,
    keys: &[Digest],
    ours: &[u8],
    snapshot: &Snapshot,
    what: &str,
    runner: &mut Runner,
) -> std::result::Result<(), Failure> {
    let label = &task.job.label;
    let log = |decision: String| context.log.write(label, decision);
    let attempt = Attempt::run(context, task, keys[0], Method::Verification, runner);
    let plain = match attempt.result {
        Ok(produced) => Ok(produced.output.unwrap_or_default()),
        Err(Failure::Exit {
            text,
            cause: Cause::Rejected,
        }) => Err(text),
        Err(failure) => return Err(failure),
    };
    let dir = task.job.action.dir();
    let outdated = snapshot.dependencies.outdated(&context.inputs.files, dir);
    if let Some(change) = attempt.changed.or(outdated) {
        log(format!("not verified, as {change} meanwhile"));
        return Ok(());
    }
    if plain.as_deref() == Ok(ours) {
        log(format!("verified: the {what} is the plain one"));
        return Ok(());
    }

    for &key in keys {
        context.store.share(key, None, &[]);
        if let Err(error) = context.store.put_entries(key, &[]) {
            let _ = context.store_failure.set(error);
        }
    }
    Err(Failure::Exit {
        text: reject(context, label, what, ours, plain)?,
        cause: Cause::Rejected,
    })
}

/// Never lets an output be used again, saves both, and returns the message for the user.
/// `plain` is the plain run's output, or
/// else what it printed as it failed.
pub fn reject(
    context: &Context,
    label: &Label,
    what: &str,
    ours: &[u8],
    plain: std::result::Result<Vec<u8>, String>,
) -> Result<String> {
    context
        .log
        .write(label, format!("verification failed: the {what} differs"));
    context.rejected.add(Digest::of(ours));
    let folder = tempfile::Builder::new().prefix("hipkiln-verify-").tempdir();
    let folder = folder.doing("write to", std::env::temp_dir())?.keep();
    let keep = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        std::fs::write(&path, bytes)
            .doing("write", &path)
            .map(|()| path.display().to_string())
    };
    let ours = keep("hipkiln", ours)?;
    let finding = match plain {
        Ok(plain) => {
            format!(
                "the {what}, {ours}, differs from a plain run's, {}",
                keep("plain", &plain)?
            )
        }
        Err(text) => {
            format!(
                "a plain run rejects the input of the {what}, {ours}:\n{}",
                text.trim_end()
            )
        }
    };
    Ok(format!(
        "error: verification failed for {label}: {finding}\nIts entry has been dropped from the \
         cache. Please report this, and meanwhile build with HIPKILN_PCH=0, HIPKILN_STAGES=0 \
         and HIPKILN_ALL_PASSES=1.\n"
    ))
}
