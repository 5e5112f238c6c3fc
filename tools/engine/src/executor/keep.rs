//! Stores the result of a job that has run, here and in the remote tier.

use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::{Doing, Result};
use crate::graph::{Action, Artifact, Content, Produced, Receipt};
use crate::store::Entry;

/// Stores a result, unless it is uncacheable. A store that refuses it only costs the next build
/// some time.
pub(super) fn keep(
    context: &Context,
    action: &dyn Action,
    key: Digest,
    produced: Produced,
    cpu_seconds: f64,
) -> Artifact {
    let digest = produced.output.as_deref().map(Digest::of);
    let mut receipt = None;
    if produced.uncacheable.is_none() {
        match store(context, action, key, &produced, digest, cpu_seconds) {
            Ok(stored) => receipt = stored,
            Err(error) => _ = context.store_failure.set(error),
        }
    }
    Artifact {
        digest: digest.unwrap_or_default(),
        content: produced.output.map_or(Content::Refused, Content::Bytes),
        text: produced.text,
        snapshot: produced.snapshot,
        receipt,
        saved_seconds: 0.0,
        front_end_seconds: produced.breakdown.plain_front_end_seconds(cpu_seconds) as f32,
        uncacheable: produced.uncacheable,
    }
}

/// The entry is written last, so that whoever finds it finds the rest too, unless that was evicted.
fn store(
    context: &Context,
    action: &dyn Action,
    key: Digest,
    produced: &Produced,
    output: Option<Digest>,
    cpu_seconds: f64,
) -> Result<Option<Receipt>> {
    let store = &*context.store;
    let mut blobs = Vec::new();
    for path in &produced.attachments {
        let bytes = std::fs::read(path).doing("read", path)?;
        let digest = Digest::of(&bytes);
        store.put_blob(digest, &bytes)?;
        blobs.push(digest);
    }
    if let (Some(digest), Some(bytes)) = (output, &produced.output) {
        if action.policy().is_read_in_place {
            store.put_file(digest, bytes)?;
        } else {
            store.put_blob(digest, bytes)?;
        }
        blobs.push(digest);
    }
    if let Some(alias) = &produced.alias {
        let entry = Entry {
            dependencies: alias.snapshot.store(store, &alias.roots)?,
            place: alias.place,
            output,
            text: alias.text.clone(),
            alias: None,
            cpu_seconds: alias.cpu_seconds as f32,
            front_end_seconds: 0.0,
        };
        store.add_entry(alias.key, entry.clone())?;
        blobs.push(entry.dependencies);
        store.share(alias.key, Some(entry), &blobs);
        if alias.stands_alone {
            return Ok(None);
        }
    }

    let dependencies = produced.snapshot.store(store, &action.roots())?;
    blobs.push(dependencies);
    let entry = Entry {
        dependencies,
        place: produced.names_place.then(|| action.place()),
        output,
        text: produced.text.clone(),
        alias: produced.alias.as_ref().map(|alias| alias.key),
        cpu_seconds: produced.breakdown.plain_seconds(cpu_seconds) as f32,
        front_end_seconds: produced.breakdown.plain_front_end_seconds(cpu_seconds) as f32,
    };
    let receipt = Receipt::of(key, &entry);
    store.add_entry(key, entry.clone())?;
    if action.policy().is_shared {
        store.share(key, Some(entry.clone()), &blobs);
    }
    Ok(Some(receipt))
}
