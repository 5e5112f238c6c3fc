//! Remembers the files in which back ends have had messages.
//!
//! A back end that reads bitcode is stopped at its first message, which may come late, and the
//! compile starts again in one stage. Many sources instantiate the kernels of one header, and then
//! all have its messages. This spares them the first attempt, and never decides a result.

use std::collections::BTreeSet;

use hipkiln_jobs::trace::Observation;

use super::places;
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::store::cache::Table;

/// By the back end's settings.
const FILES: Table<BTreeSet<String>> = Table::new("files with a back end's messages");

fn recall(unit: &Unit, context: &Context) -> BTreeSet<String> {
    let files = context.state.get(&FILES, unit.recipe.back_end_key());
    files.unwrap_or_default()
}

/// Those of them that a front end has read.
pub(super) fn among(front_end: &Observation, unit: &Unit, context: &Context) -> BTreeSet<String> {
    let mut files = recall(unit, context);
    files.retain(|path| front_end.paths.contains_key(path) || **path == *unit.source);
    files
}

/// Puts the files that a back end's `messages` are in, in the place of those that were `expected`.
pub(super) fn update(unit: &Unit, expected: &BTreeSet<String>, messages: &str, context: &Context) {
    let mut files = &recall(unit, context) - expected;
    files.extend(places::files(messages).map(String::from));
    context
        .state
        .put(&FILES, unit.recipe.back_end_key(), &files);
}
