//! Finds a job's result without running it.

use std::sync::Arc;

use crate::base::digest::Digest;
use crate::base::paths::file_name;
use crate::context::Context;
use crate::error::Result;
use crate::events::label::Label;
use crate::graph::{Action, Artifact, Content, Job, Receipt};
use crate::inputs::EVICTED;
use crate::store::Entry;

/// How much of an output is needed now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    Hash,
    Content,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(crate) enum Found {
    Hit(Artifact),
    /// Says why the stored result will not do, unless nothing was ever stored under the key.
    Miss(Option<String>),
}

impl Found {
    pub(super) fn miss(why: impl Into<String>) -> Found {
        Found::Miss(Some(why.into()))
    }
}

/// The output that an earlier build delivered, if it is still right.
pub(super) fn delivered(context: &Context, job: &Job, key: Digest) -> Option<Artifact> {
    let receipt = **job.delivered.as_ref()?;
    let action = &job.action;
    if receipt.key != key || context.rejected.contains(receipt.output) {
        return None;
    }
    if receipt
        .place
        .is_some_and(|place| place != action.place().short())
    {
        return None;
    }
    let store = &*context.store;
    let verdict = context
        .inputs
        .check(store, receipt.dependencies, action.dir(), &action.roots());
    Some(Artifact {
        digest: receipt.output,
        content: Content::Delivered,
        text: String::new(),
        snapshot: verdict.ok()?,
        receipt: Some(receipt),
        saved_seconds: 0.0,
    })
}

/// The stored result whose dependencies hold, or else why the newest one will not do.
pub(crate) fn stored(
    context: &Context,
    action: &dyn Action,
    key: Digest,
    want: Want,
) -> Result<Found> {
    if let Some(why) = action.tools().and_then(|tools| tools.uncacheable()) {
        return Ok(Found::miss(why));
    }
    let mut first_reason = None;
    for entry in context.store.entries(key) {
        match open(context, action, key, entry, want)? {
            Found::Miss(why) => first_reason = first_reason.or(why),
            hit => return Ok(hit),
        }
    }
    Ok(Found::Miss(first_reason))
}

/// As [`stored`], from the remote tier. What it finds is stored on this machine too.
pub(super) fn remote(
    context: &Context,
    action: &dyn Action,
    key: Digest,
    want: Want,
) -> Result<Found> {
    let store = &context.store;
    let mut first_reason = None;
    for entry in store.remote_entries(key) {
        match open(context, action, key, entry.clone(), want)? {
            Found::Miss(why) => first_reason = first_reason.or(why),
            Found::Hit(artifact) => {
                // Whoever needs the output later must not have to wait for the network.
                if want == Want::Hash && store.blob(artifact.digest).is_none() {
                    continue;
                }
                if let Err(error) = store.add_entry(key, entry) {
                    let _ = context.store_failure.set(error);
                }
                return Ok(Found::Hit(artifact));
            }
        }
    }
    Ok(Found::Miss(first_reason))
}

fn open(
    context: &Context,
    action: &dyn Action,
    key: Digest,
    entry: Entry,
    want: Want,
) -> Result<Found> {
    if entry.place.is_some_and(|place| place != action.place()) {
        return Ok(Found::miss("the cached result may name another folder"));
    }
    if entry
        .output
        .is_some_and(|output| context.rejected.contains(output))
    {
        return Ok(Found::miss("the cached result has failed a verification"));
    }
    let store = &*context.store;
    let verdict = context
        .inputs
        .check(store, entry.dependencies, action.dir(), &action.roots());
    let snapshot = match verdict {
        Ok(snapshot) => snapshot,
        Err(why) => return Ok(Found::miss(why)),
    };
    let Some(content) = content(context, action, entry.output, want)? else {
        return Ok(Found::miss(EVICTED));
    };
    let receipt = Receipt::of(key, &entry);
    Ok(Found::Hit(Artifact {
        digest: receipt.output,
        content,
        text: entry.text,
        snapshot,
        receipt: Some(receipt),
        saved_seconds: entry.cpu_seconds,
    }))
}

/// `None` if the output has been evicted.
fn content(
    context: &Context,
    action: &dyn Action,
    output: Option<Digest>,
    want: Want,
) -> Result<Option<Content>> {
    let Some(digest) = output else {
        return Ok(Some(Content::Refused));
    };
    if want == Want::Hash {
        return Ok(Some(Content::InStore));
    }
    if action.policy().is_read_in_place {
        let path = context.store.file(digest);
        return Ok(path.map(|path| Content::File { path, _owner: None }));
    }
    match context.store.blob(digest) {
        Some(bytes) if action.restore(context, &bytes)? => Ok(Some(Content::Bytes(bytes))),
        _ => Ok(None),
    }
}

/// Puts an output into the scratch folder, for other jobs to read.
pub(super) fn to_file(context: &Context, label: &Label, bytes: &[u8]) -> Result<Content> {
    let mut files = context.scratch.files()?;
    // The name shows in the linker's messages.
    let name = label.source.as_deref().map_or("output", file_name);
    Ok(Content::File {
        path: files.write(&format!("{name:.50}.o"), bytes)?,
        _owner: Some(files),
    })
}

/// Fetches an output that was left in the store, unless it has been evicted since.
pub(super) fn fetch(
    context: &Context,
    label: &Label,
    artifact: &Artifact,
) -> Result<Option<Arc<Artifact>>> {
    let Some(bytes) = context.store.blob(artifact.digest) else {
        return Ok(None);
    };
    Ok(Some(Arc::new(Artifact {
        content: to_file(context, label, &bytes)?,
        snapshot: artifact.snapshot.clone(),
        text: String::new(),
        ..*artifact
    })))
}
