//! The parts of a file that hipkiln writes to be compiled in the place of the user's sources.

use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::inputs::text::scan;

/// The line that includes a source by this name.
pub(crate) fn include(name: &str) -> Result<String> {
    if name.contains(['"', '\n', '\r']) {
        return Err(Error::Usage(format!(
            "no #include can name {name:?}; rename it"
        )));
    }
    Ok(format!("#include \"{name}\"\n"))
}

/// Surrounds `text`, which includes the source at `path`, so that what follows it does not see the
/// macros that this source has defined itself.
pub(crate) fn restoring_macros(text: &str, path: &str) -> Result<String> {
    let source = std::fs::read(path).doing("read", path)?;
    let mut before = String::new();
    let mut after = String::new();
    for name in scan::changed_macros(&source) {
        before += &format!("#pragma push_macro(\"{name}\")\n");
        after += &format!("#pragma pop_macro(\"{name}\")\n");
    }
    Ok(before + text + &after)
}
