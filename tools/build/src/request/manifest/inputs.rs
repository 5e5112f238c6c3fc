//! Finds the files that a generator's `inputs` name.
//!
//! `glob` walks the folders too, as `walkdir` would make an error of a link that dangles or loops.

use std::collections::HashSet;

use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Error, Result};

/// The files that a pattern matches in `dir`. A folder stands for all below it.
///
/// The folders in which a new file would match are added to `searched`.
pub(super) fn expand(pattern: &str, dir: &str, searched: &mut Vec<String>) -> Result<Vec<String>> {
    if let Some(wildcard) = pattern.find(['*', '?', '[']) {
        searched.push(paths::join(dir, paths::parent(&pattern[..wildcard])));
    }
    let mut pending = vec![paths::join(&glob::Pattern::escape(dir), pattern)];
    let mut entered = HashSet::new();
    let mut files = Vec::new();
    while let Some(next) = pending.pop() {
        let matches = glob::glob(&next).map_err(|error| {
            Error::Usage(format!("`{pattern}` is not a pattern: {}", error.msg))
        })?;
        for path in matches {
            let path = path.map_err(|error| Error::Usage(error.to_string()).caused_by(error))?;
            let text = paths::text(&path)?;
            if !path.is_dir() {
                files.push(paths::below(dir, &text).unwrap_or(&text).to_owned());
            } else if !text.ends_with("/__pycache__") && entered.insert(paths::canonical(&text)) {
                pending.push(format!("{}/*", glob::Pattern::escape(&text)));
                searched.push(text);
            }
        }
    }
    if files.is_empty() {
        return Err(Error::Usage(format!(
            "the input `{pattern}` matches no file in {dir}"
        )));
    }
    Ok(files)
}
