//! What one launcher leaves for the next, so that a hit need not read the toolchain's headers and
//! folders again, nor a miss scan them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Result;
use hipkiln_engine::inputs::{Remembered, Scans};
use hipkiln_engine::store::cache::{Cache, LocalState, Table};

/// Every launcher loads the remembered hashes and listings, so they must stay few.
const MOST_HASHES: usize = 2000;
const MOST_LISTINGS: usize = 200;

/// By the compiler that has read them.
const FILES: Table<Remembered> = Table::new("launchers' files");

/// A context that knows what earlier launchers of `program` have seen.
pub(super) fn load<'a>(
    variables: &'a Variables,
    cache: Option<Arc<Cache>>,
    program: &str,
) -> Result<Context<'a>> {
    let remembered = LocalState(cache.clone())
        .get(&FILES, program)
        .unwrap_or_default();
    // Like the compiler itself, it keeps its temporary files in `TMPDIR`.
    let mut context = Context::new(variables, cache, std::env::temp_dir(), remembered)?;
    context.inputs.scans = Scans::kept_in(context.state.clone(), program);
    Ok(context)
}

/// Keeps what other compiles will read too. That leaves out all below the `own` folders, which hold
/// the source and the output.
pub(super) fn save(context: &Context, program: &str, own: &[&str]) {
    context.inputs.scans.save();
    let is_shared = |path: &str| {
        path.starts_with('/') && !own.iter().any(|own| Path::new(path).starts_with(own))
    };
    let files = &context.inputs.files;
    if files.has_news(is_shared) {
        let mut kept = files.to_remember(is_shared);
        fill(&mut kept.hashes, &files.remembered().hashes, MOST_HASHES);
        fill(
            &mut kept.listings,
            &files.remembered().listings,
            MOST_LISTINGS,
        );
        context.state.put(&FILES, program, &kept);
    }
}

fn fill<T: Clone>(table: &mut HashMap<String, T>, older: &HashMap<String, T>, most: usize) {
    for (path, value) in older {
        if table.len() < most && !table.contains_key(path) {
            table.insert(path.clone(), value.clone());
        }
    }
}
