//! What one launcher leaves for the next, so that a hit need not read the toolchain's headers and
//! folders again, nor a miss scan them or guess at its memory.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::report::Job;
use hipkiln_engine::inputs::{Remembered, Scans};
use hipkiln_engine::store::cache::{Cache, LocalState, Table};

use super::request::Request;

/// Every launcher loads the remembered hashes and listings, so they must stay few.
const MOST_HASHES: usize = 2000;
const MOST_LISTINGS: usize = 200;

/// By the compiler that has read them.
const FILES: Table<Remembered> = Table::new("launchers' files");

/// For each folder, the most memory that one job has needed.
const LARGEST_JOB: Table<u64> = Table::new("largest job");

/// A context that knows what earlier launchers of `program` have seen.
pub(super) fn load<'a>(
    variables: &'a Variables,
    cache: Option<Arc<Cache>>,
    program: &str,
) -> Result<Context<'a>> {
    let state = LocalState(cache.clone());
    let remembered = state.get(&FILES, program).unwrap_or_default();
    // Like the compiler itself, it keeps its temporary files in `TMPDIR`.
    let mut context = Context::new(variables, cache, std::env::temp_dir(), remembered)?;
    context.inputs.scans = Scans::kept_in(context.state.clone(), program);
    Ok(context)
}

/// The most memory that one job has needed in the line's folder.
pub(super) fn largest_job(context: &Context, request: &Request) -> Option<u64> {
    context.state.get(&LARGEST_JOB, &request.folder.real)
}

/// Keeps what has been learned in running these jobs.
pub(super) fn save(context: &Context, request: &Request, jobs: &[Job]) {
    let peak = jobs.iter().map(|job| job.peak_rss_bytes).max().unwrap_or(0);
    // It is read again, as another launcher may have raised it meanwhile.
    if peak > 0 && peak > largest_job(context, request).unwrap_or(0) {
        context.state.put(&LARGEST_JOB, &request.folder.real, &peak);
    }
    context.inputs.scans.save();
    save_files(context, request);
}

/// Keeps the files that other compiles will read too. That leaves out all below the folders that
/// hold the source and the output.
fn save_files(context: &Context, request: &Request) {
    let folder = &request.folder;
    let source = paths::join(&folder.logical, &request.compilation.source);
    let own_folders = [&*folder.real, &*folder.logical, paths::parent(&source)];
    let is_shared = |path: &str| {
        let is_below = |own: &&str| Path::new(path).starts_with(own);
        path.starts_with('/') && !own_folders.iter().any(is_below)
    };
    let files = &context.inputs.files;
    if !files.has_news(is_shared) {
        return;
    }
    let mut kept = files.to_remember(is_shared);
    let older = files.remembered();
    fill(&mut kept.hashes, &older.hashes, MOST_HASHES);
    fill(&mut kept.listings, &older.listings, MOST_LISTINGS);
    context.state.put(&FILES, request.program, &kept);
}

fn fill<T: Clone>(table: &mut HashMap<String, T>, older: &HashMap<String, T>, most: usize) {
    for (path, value) in older {
        if table.len() < most && !table.contains_key(path) {
            table.insert(path.clone(), value.clone());
        }
    }
}
