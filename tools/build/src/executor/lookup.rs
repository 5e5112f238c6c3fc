//! Finds a job's result without running it.

use std::sync::Arc;

use crate::action::Action;
use crate::artifact::{Artifact, Content, Receipt};
use crate::context::Context;
use crate::digest::Digest;
use crate::error::Result;
use crate::graph::Job;
use crate::inputs::EVICTED;
use crate::label::Label;
use crate::paths::file_name;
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

/// Why there is no result.
#[derive(Default)]
pub(super) struct Miss {
    /// It is `None` if nothing was ever stored under the key.
    pub why: Option<String>,
    /// If the same compile has run in other folders, its [`Entry::header`]. Only a front end with
    /// that header can make the same bitcode here.
    pub elsewhere: Option<Option<usize>>,
}

impl Miss {
    pub fn because(why: impl Into<String>) -> Miss {
        Miss { why: Some(why.into()), elsewhere: None }
    }

    pub fn or(self, later: Miss) -> Miss {
        Miss { why: self.why.or(later.why), elsewhere: self.elsewhere.or(later.elsewhere) }
    }
}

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
    let has_moved = receipt.place.is_some_and(|place| place != action.place().short());
    if receipt.key != key || receipt.shortened && !shortened || has_moved {
        return None;
    }
    let snapshot =
        context.inputs.check(store, receipt.dependencies, action.dir(), &action.roots()).ok()?;
    let (digest, content, text) = (receipt.output, Content::Delivered, String::new());
    Some(Artifact { digest, content, text, snapshot, receipt: Some(receipt), saved_seconds: 0.0 })
}

/// The stored result whose dependencies hold, or else why the newest one will not do.
pub(super) fn stored(context: &Context, action: &Action, key: Digest, wanted: Wanted) -> Found {
    if let Some(why) = action.recipe().and_then(|recipe| recipe.pipeline.uncacheable.as_ref()) {
        return Ok(Err(Miss::because(why)));
    }
    let mut miss = Miss::default();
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
    let (store, mut miss) = (&context.store, Miss::default());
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
    let Entry { dependencies, place, output, text, header, cpu_seconds } = entry;
    let shortened = header.is_some();
    if shortened && !wanted.shortened {
        return Ok(Err(Miss::because(SHORTENED)));
    }
    let snapshot =
        context.inputs.check(&*context.store, dependencies, action.dir(), &action.roots());
    if place.is_some_and(|place| place != action.place()) {
        let miss = Miss::because("the cached result may name another folder");
        return Ok(Err(Miss { elsewhere: snapshot.is_ok().then_some(header), ..miss }));
    }
    let snapshot = match snapshot {
        Ok(snapshot) => snapshot,
        Err(why) => return Ok(Err(Miss::because(why))),
    };
    let content = match (output, action) {
        (None, _) => Some(Content::Refused),
        (Some(_), _) if !wanted.content => Some(Content::InStore),
        (Some(digest), Action::Precompile(_)) => {
            context.store.file(digest).map(|path| Content::File { path, _owner: None })
        }
        (Some(digest), _) => match context.store.blob(digest) {
            Some(bytes) if action.restore(context, &bytes)? => Some(Content::Bytes(bytes)),
            _ => None,
        },
    };
    let Some(content) = content else { return Ok(Err(Miss::because(EVICTED))) };
    let (digest, place) = (output.unwrap_or_default(), place.map(Digest::short));
    let receipt = Some(Receipt { key, dependencies, output: digest, shortened, place });
    Ok(Ok(Artifact { digest, content, text, snapshot, receipt, saved_seconds: cpu_seconds }))
}

/// Puts an output into the scratch folder, for other jobs to read.
pub(super) fn to_file(context: &Context, label: &Label, bytes: &[u8]) -> Result<Content> {
    let mut files = context.scratch.files()?;
    // The name shows in the linker's messages.
    let name = format!("{:.50}.o", label.source.as_deref().map_or("output", file_name));
    Ok(Content::File { path: files.write(&name, bytes)?, _owner: Some(files) })
}

/// Fetches an output that was left in the store, unless it has been evicted since.
pub(super) fn fetch(
    context: &Context,
    label: &Label,
    artifact: &Artifact,
) -> Result<Option<Arc<Artifact>>> {
    let Some(bytes) = context.store.blob(artifact.digest) else { return Ok(None) };
    let (content, snapshot) = (to_file(context, label, &bytes)?, artifact.snapshot.clone());
    Ok(Some(Arc::new(Artifact { content, snapshot, text: String::new(), ..*artifact })))
}
