//! Stores the result of a job that has run, here and in the remote tier.

use super::cut_off::Stages;
use crate::action::{Action, Produced};
use crate::artifact::{Artifact, Content, Receipt};
use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::{Doing, Result};
use crate::store::Entry;

/// How a result was made.
pub(super) struct Provenance<'a> {
    pub precompiled: bool,
    pub cpu_seconds: f64,
    pub stages: Option<&'a Stages>,
}

/// Stores a result, unless it is uncacheable. A store that refuses it only costs the next build time.
pub(super) fn keep(
    context: &Context,
    action: &Action,
    key: Digest,
    produced: Produced,
    provenance: Provenance,
) -> Artifact {
    let digest = produced.output.as_deref().map(Digest::of);
    let mut receipt = None;
    if produced.uncacheable.is_none() {
        match store(context, action, key, &produced, digest, provenance) {
            Ok(stored) => receipt = Some(stored),
            Err(error) => _ = context.store_failure.set(error),
        }
    }
    let Produced {
        output,
        text,
        snapshot,
        ..
    } = produced;
    let (digest, content) = (
        digest.unwrap_or_default(),
        output.map_or(Content::Refused, Content::Bytes),
    );
    Artifact {
        digest,
        content,
        text,
        snapshot,
        receipt,
        saved_seconds: 0.0,
    }
}

/// The entry is written last, so that whoever finds it finds the rest too, unless that was evicted.
fn store(
    context: &Context,
    action: &Action,
    key: Digest,
    produced: &Produced,
    output: Option<Digest>,
    Provenance {
        precompiled,
        cpu_seconds,
        stages,
    }: Provenance,
) -> Result<Receipt> {
    let (store, mut blobs) = (&*context.store, Vec::new());
    for path in &produced.attachments {
        let bytes = std::fs::read(path).doing("read", path)?;
        let digest = Digest::of(&bytes);
        store.put_blob(digest, &bytes)?;
        blobs.push(digest);
    }
    match (output.zip(produced.output.as_deref()), action) {
        (Some((digest, bytes)), Action::Precompile(_)) => store.put_file(digest, bytes)?,
        (Some((digest, bytes)), _) => store.put_blob(digest, bytes)?,
        (None, _) => {}
    }
    let dependencies = produced.snapshot.store(store, &action.roots())?;
    let (place, text) = (
        produced.names_place.then(|| action.place()),
        produced.text.clone(),
    );
    let entry = Entry {
        dependencies,
        place,
        output,
        text,
        precompiled,
        back_end: stages.map(|stages| stages.key),
        cpu_seconds: cpu_seconds as f32,
    };
    store.add_entry(key, entry.clone())?;
    if action.is_shared() {
        blobs.extend(output.into_iter().chain([dependencies]));
        store.share(key, Some(entry.clone()), &blobs);
    }

    // This lets a later front end that makes the same bitcode find the output.
    if let Some(
        stages @ Stages {
            messages: Some((text, places)),
            ..
        },
    ) = stages
    {
        let cpu_seconds = stages.back_end_seconds.unwrap_or(stages.saved_seconds) as f32;
        let entry = Entry {
            place: Some(*places),
            text: text.clone(),
            cpu_seconds,
            ..entry
        };
        store.put_entries(stages.key, std::slice::from_ref(&entry))?;
        store.share(stages.key, Some(entry), &[]);
    }
    Ok(Receipt {
        key,
        dependencies,
        output: output.unwrap_or_default(),
        shortened: precompiled,
        place: place.map(Digest::short),
    })
}
