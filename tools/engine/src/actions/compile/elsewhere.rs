//! Notices a compile that differs from an earlier one only in its folders. This serves only the
//! advice of `hipkiln run`, and never decides a result.

use crate::base::digest::Key;
use crate::base::paths::{file_name, parent};
use crate::base::variables::MAP_PATHS;
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::inputs::Roots;
use crate::store::cache::Table;

/// The path at which a source's text was last compiled with the same flags.
const PATHS: Table<String> = Table::new("path of a compile");

/// Says so once, as this compile then takes the earlier one's place.
pub(super) fn was_built_elsewhere(unit: &Unit, context: &Context) -> bool {
    if !context.is_below_run() || matches!(context.variables.switch(MAP_PATHS), Ok(Some(true))) {
        return false;
    }
    let path = unit.path();
    let folders = unit.recipe.pipeline.search.folders();
    let roots = Roots::new(folders.chain([parent(&path)]));
    let key = Key::new("compile anywhere")
        .with(unit.recipe.key_without(&roots))
        .with(file_name(&path))
        .with_all(context.inputs.files.digest(&path))
        .with_all(&*unit.defines)
        .finish();
    let earlier = context.state.get(&PATHS, key);
    context.state.put(&PATHS, key, &path);
    earlier.is_some_and(|earlier| earlier != path)
}
