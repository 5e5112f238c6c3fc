//! Finds a job's result without running it.

use std::sync::Arc;

use crate::action::Action;
use crate::artifact::{Artifact, Content, Receipt};
use crate::base::digest::Digest;
use crate::base::paths::file_name;
use crate::context::Context;
use crate::error::Result;
use crate::events::label::Label;
use crate::graph::Job;
use crate::inputs::EVICTED;
use crate::store::Entry;

/// What is asked of a lookup.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    /// Whether a result that was compiled with a precompiled header will do.
    pub shortened: bool,
    /// Whether the output itself is needed now, and not just its hash.
    pub content: bool,
}

/// A hit or a miss, unless the lookup itself has failed.
pub(super) type Found = Result<std::result::Result<Artifact, Miss>>;

/// Why there is no result. It is `None` if nothing was ever stored under the key.
pub(super) type Miss = Option<String>;

const SHORTENED: &str = "the cached result was compiled with a precompiled header";

/// The output that an earlier build delivered, if it is still right.
pub(super) fn delivered(
    context: &Context,
    job: &Job,
    key: Digest,
    shortened: bool,
) -> Option<Artifact> {
    let receipt = **job.delivered.as_ref()?;
    let (action, store) = (&job.action, &*context.store);
    let has_moved = receipt
        .place
        .is_some_and(|place| place != action.place().short());
    if receipt.key != key || receipt.shortened && !shortened || has_moved {
        return None;
    }
    if context.rejected.contains(receipt.output) {
        return None;
    }
    let snapshot = context
        .inputs
        .check(store, receipt.dependencies, action.dir(), &action.roots())
        .ok()?;
    let (digest, content, text) = (receipt.output, Content::Delivered, String::new());
    Some(Artifact {
        digest,
        content,
        text,
        snapshot,
        receipt: Some(receipt),
        saved_seconds: 0.0,
    })
}

/// The stored result whose dependencies hold, or else why the newest one will not do.
pub(super) fn stored(context: &Context, action: &Action, key: Digest, wanted: Wanted) -> Found {
    if let Some(why) = action
        .recipe()
        .and_then(|recipe| recipe.pipeline.uncacheable.as_ref())
    {
        return Ok(Err(Some(why.into())));
    }
    let mut miss = None;
    for entry in context.store.entries(key) {
        match open(context, action, key, entry, wanted)? {
            Ok(artifact) => return Ok(Ok(artifact)),
            Err(why) => miss = miss.or(why),
        }
    }
    Ok(Err(miss))
}

/// As [`stored`], from the remote tier. What it finds is stored on this machine too.
pub(super) fn remote(context: &Context, action: &Action, key: Digest, wanted: Wanted) -> Found {
    let (store, mut miss) = (&context.store, None);
    for entry in store.remote_entries(key) {
        match open(context, action, key, entry.clone(), wanted)? {
            // Whoever needs the output later must not have to wait for the network.
            Ok(artifact) if !wanted.content && store.blob(artifact.digest).is_none() => {}
            Ok(artifact) => {
                if let Err(error) = store.add_entry(key, entry) {
                    let _ = context.store_failure.set(error);
                }
                return Ok(Ok(artifact));
            }
            Err(why) => miss = miss.or(why),
        }
    }
    Ok(Err(miss))
}

fn open(context: &Context, action: &Action, key: Digest, entry: Entry, wanted: Wanted) -> Found {
    let Entry {
        dependencies,
        place,
        output,
        text,
        precompiled: shortened,
        cpu_seconds,
        ..
    } = entry;
    if shortened && !wanted.shortened {
        return Ok(Err(Some(SHORTENED.into())));
    }
    if place.is_some_and(|place| place != action.place()) {
        return Ok(Err(Some(
            "the cached result may name another folder".into(),
        )));
    }
    if output.is_some_and(|output| context.rejected.contains(output)) {
        return Ok(Err(Some(
            "the cached result has failed a verification".into(),
        )));
    }
    let roots = action.roots();
    let snapshot = match context
        .inputs
        .check(&*context.store, dependencies, action.dir(), &roots)
    {
        Ok(snapshot) => snapshot,
        Err(why) => return Ok(Err(Some(why))),
    };
    let content = match (output, action) {
        (None, _) => Some(Content::Refused),
        (Some(_), _) if !wanted.content => Some(Content::InStore),
        (Some(digest), Action::Precompile(_)) => context
            .store
            .file(digest)
            .map(|path| Content::File { path, _owner: None }),
        (Some(digest), _) => match context.store.blob(digest) {
            Some(bytes) if action.restore(context, &bytes)? => Some(Content::Bytes(bytes)),
            _ => None,
        },
    };
    let Some(content) = content else {
        return Ok(Err(Some(EVICTED.into())));
    };
    let (digest, place) = (output.unwrap_or_default(), place.map(Digest::short));
    let receipt = Some(Receipt {
        key,
        dependencies,
        output: digest,
        shortened,
        place,
    });
    Ok(Ok(Artifact {
        digest,
        content,
        text,
        snapshot,
        receipt,
        saved_seconds: cpu_seconds,
    }))
}

/// Puts an output into the scratch folder, for other jobs to read.
pub(super) fn to_file(context: &Context, label: &Label, bytes: &[u8]) -> Result<Content> {
    let mut files = context.scratch.files()?;
    // The name shows in the linker's messages.
    let name = format!(
        "{:.50}.o",
        label.source.as_deref().map_or("output", file_name)
    );
    Ok(Content::File {
        path: files.write(&name, bytes)?,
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
    let (content, snapshot) = (to_file(context, label, &bytes)?, artifact.snapshot.clone());
    Ok(Some(Arc::new(Artifact {
        content,
        snapshot,
        text: String::new(),
        ..*artifact
    })))
}
