//! Pipes and devices among the files that a line names.

use std::fs;

/// Whether a word names a pipe or the like, which can be read only once and may have to be waited
/// for. The name may be joined to an option.
pub(crate) fn names_stream(word: &str) -> bool {
    let value = word.rsplit(['=', '@']).next().unwrap_or(word);
    let from_root = word.find('/').map_or(word, |slash| &word[slash..]);
    is_stream(value) || is_stream(from_root)
}

fn is_stream(path: &str) -> bool {
    let Ok(file) = fs::metadata(path) else {
        return false;
    };
    !file.is_file() && !file.is_dir() && path != "/dev/null"
}
