//! One source that includes several, for `host` and `sm_NN`, whose code is not linked from parts.

use std::fmt::Write;
use std::sync::Arc;

use hipkiln_engine::base::paths::join;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::inputs::scan;

/// The text that includes these sources in `dir`, which it reaches as `dir_from_text`.
///
/// As in a compile of its own, no source sees the macros that another has defined itself.
pub fn text(dir: &str, sources: &[Arc<str>], dir_from_text: &str) -> Result<String> {
    let mut text = String::new();
    for source in sources {
        let (path, name) = (join(dir, source), join(dir_from_text, source));
        if name.contains(['"', '\n', '\r']) {
            return Err(Error::Usage(format!(
                "no #include can name {name:?}; rename it"
            )));
        }
        let macros = scan::changed_macros(&std::fs::read(&path).doing("read", &path)?);
        for name in &macros {
            let _ = writeln!(text, "#pragma push_macro(\"{name}\")");
        }
        let _ = writeln!(text, "#include \"{name}\"");
        for name in &macros {
            let _ = writeln!(text, "#pragma pop_macro(\"{name}\")");
        }
    }
    Ok(text)
}
