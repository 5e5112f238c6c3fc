//! The places in the sources that a back end's messages name.
//!
//! Bitcode does not show where its functions came from. So stored messages are only shown again while
//! each file that they name is as it was, up to the line that they name.

use std::collections::BTreeMap;

use crate::digest::{Digest, Key};
use crate::paths::join;

/// A hash of those parts of the files, unless some line has a place that cannot be read.
pub(super) fn hash(messages: &str, dir: &str) -> Option<Digest> {
    let mut last_lines: BTreeMap<&str, usize> = BTreeMap::new();
    for (path, line) in messages.lines().filter_map(place) {
        let last = last_lines.entry(path).or_default();
        *last = line.max(*last);
    }
    // Such messages may have come from the linker, and name files of its own.
    if last_lines.is_empty() && !messages.is_empty() {
        return None;
    }
    let mut key = Key::new("places");
    for (path, last) in last_lines {
        let text = std::fs::read(join(dir, path)).ok()?;
        key = key.with(path).with_all(text.split(|&byte| byte == b'\n').take(last));
    }
    Some(key.finish())
}

/// The file and line at the start of a message, or of the includes that lead to one.
fn place(line: &str) -> Option<(&str, usize)> {
    let (path, number) = match line.strip_prefix("In file included from ") {
        Some(rest) => rest.strip_suffix(':')?.rsplit_once(':')?,
        None => {
            let kinds = [": warning: ", ": note: ", ": remark: "];
            let end = kinds.iter().filter_map(|kind| line.find(kind)).min()?;
            line[..end].rsplit_once(':')?.0.rsplit_once(':')?
        }
    };
    // An assembler's messages also quote its own text, under such a name.
    (!path.starts_with('<')).then_some((path, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::place;

    #[test]
    fn places_are_found_in_messages_and_nowhere_else() {
        assert_eq!(place("In file included from /a b/k.hip:12:"), Some(("/a b/k.hip", 12)));
        assert_eq!(
            place("c:d.h:440:21: warning: a: note: b [-Wpass-failed]"),
            Some(("c:d.h", 440))
        );
        for other in ["  440 |  f(\"x: warning: \");", "<inline asm>:1:2: note: here", "warning: x"]
        {
            assert_eq!(place(other), None, "{other}");
        }
    }
}
