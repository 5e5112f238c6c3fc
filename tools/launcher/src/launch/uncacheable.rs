//! Remembers the lines that hipkiln has found it cannot cache, so as to leave them to the project's
//! own cache from then on.

use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths;
use hipkiln_engine::context::Context;
use hipkiln_engine::executor::Finished;
use hipkiln_engine::inputs::Roots;
use hipkiln_engine::store::Entry;

use super::request::Request;

fn key(context: &Context, request: &Request) -> Digest {
    let source = paths::join(&request.folder.real, &request.compilation.source);
    Key::new("uncacheable line")
        .with(request.program)
        .with(&request.folder.real)
        .with_all(request.line.words())
        .with_all(context.inputs.files.digest(&source))
        .finish()
}

/// Why the line could not be cached, if all that it read then is still the same.
pub(super) fn recall(context: &Context, request: &Request) -> Option<String> {
    let store = &*context.store;
    for entry in store.entries(key(context, request)) {
        let verdict = context.inputs.check(
            store,
            entry.dependencies,
            &request.folder.logical,
            Roots::NONE,
        );
        if verdict.is_ok() {
            return Some(entry.text);
        }
    }
    None
}

/// Notes the line if one of its jobs could not be cached. A failure only costs time.
pub(super) fn remember(context: &Context, request: &Request, finished: &[Finished]) {
    let store = &*context.store;
    for made in finished
        .iter()
        .filter(|made| made.job.action.policy().is_shared)
    {
        let Ok(artifact) = &made.result else {
            return;
        };
        let Some(why) = &artifact.uncacheable else {
            continue;
        };
        if let Ok(dependencies) = artifact.snapshot.store(store, Roots::NONE) {
            let entry = Entry {
                dependencies,
                text: why.clone(),
                ..Entry::default()
            };
            let _ = store.add_entry(key(context, request), entry);
        }
        return;
    }
}
