//! The places in the sources that a back end's messages name.
//!
//! Bitcode does not show where its functions came from. So stored messages are only shown again while
//! each file that they name is as it was, up to the line that they name.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hipkiln_jobs::trace::{Found, Observation};

use crate::base::digest::{Digest, Key};
use crate::base::paths::{contains, join, without_dot};
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::store::cache::Cache;

/// The groups of the warnings that a back end gives.
const WARNINGS: [&str; 5] = [
    "pass-failed",
    "inline-asm",
    "backend-plugin",
    "attribute-warning",
    "source-mgr",
];

/// What the files that a front end has parsed hold for its back end. A wrong answer costs only a
/// warning, or a cut-off.
#[derive(Default)]
pub(super) struct Hints {
    /// The back end's warnings that a pragma switches off. Bitcode does not show how far that
    /// reaches, so they are off for all of it.
    pub silenced: Vec<&'static str>,
    /// Whether a pragma switches one on, which only a plain compile obeys.
    pub raises_warning: bool,
    /// Whether an edit can move inline assembly. It cannot in a precompiled header, or in a device
    /// library.
    pub may_move_assembly: bool,
}

impl Hints {
    pub fn of(unit: &Unit, front_end: &Observation, context: &Context) -> Hints {
        let mut hints = Hints::default();
        for (path, sighting) in &front_end.paths {
            if sighting.found != Found::File || sighting.is_written || !sighting.is_read {
                continue;
            }
            let is_ours = |cache: &Arc<Cache>| Path::new(path).starts_with(cache.folder());
            if unit.recipe.has_file(path) || context.state.0.as_ref().is_some_and(is_ours) {
                continue;
            }
            let text = std::fs::read(join(&unit.dir, path)).unwrap_or_default();
            hints.may_move_assembly |= contains(&text, "asm");
            if !unit.recipe.pipeline.search.is_builtin(path) {
                hints.add_pragmas(&text);
            }
        }
        hints.silenced.sort_unstable();
        hints.silenced.dedup();
        hints
    }

    fn add_pragmas(&mut self, text: &[u8]) {
        for at in memchr::memmem::find_iter(text, "diagnostic ") {
            let line = text[at..]
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default();
            for warning in WARNINGS
                .into_iter()
                .filter(|warning| contains(line, warning))
            {
                if contains(line, "ignored") {
                    self.silenced.push(warning);
                } else {
                    self.raises_warning = true;
                }
            }
        }
    }
}

/// A hash of those parts of the files, unless some line has a place that cannot be read.
pub(super) fn hash(messages: &str, dir: &str) -> Option<Digest> {
    let mut last_lines: BTreeMap<&str, usize> = BTreeMap::new();
    for line in messages.lines() {
        match place(line) {
            Some((path, number)) => {
                let last = last_lines.entry(path).or_default();
                *last = number.max(*last);
            }
            None if may_have_place(line) => return None,
            None => {}
        }
    }
    let mut key = Key::new("places");
    for (path, last) in last_lines {
        let text = std::fs::read(join(dir, path)).ok()?;
        key = key
            .with(path)
            .with_all(text.split(|&byte| byte == b'\n').take(last));
    }
    Some(key.finish())
}

/// The files that the messages are in.
pub(super) fn files(messages: &str) -> impl Iterator<Item = &str> {
    let lines = messages.lines().filter(|line| before_kind(line).is_some());
    lines.filter_map(place).map(|(path, _)| without_dot(path))
}

/// The file and line at the start of a message, or of the includes that lead to one.
fn place(line: &str) -> Option<(&str, usize)> {
    let (path, number) = match line.strip_prefix("In file included from ") {
        Some(rest) => rest.strip_suffix(':')?.rsplit_once(':')?,
        None => before_kind(line)?
            .strip_suffix(": ")?
            .rsplit_once(':')?
            .0
            .rsplit_once(':')?,
    };
    // An assembler's messages also quote its own text, under such a name.
    (!path.starts_with('<')).then_some((path, number.parse().ok()?))
}

/// As in a message with colours, or in another format. A quoted line of source has a `|`.
fn may_have_place(line: &str) -> bool {
    before_kind(line).is_some_and(|start| {
        start.contains(|c: char| c.is_ascii_digit())
            && !start.starts_with('<')
            && !start.contains(" | ")
    })
}

fn before_kind(line: &str) -> Option<&str> {
    let kinds = ["warning: ", "note: ", "remark: "];
    Some(&line[..kinds.iter().filter_map(|kind| line.find(kind)).min()?])
}

#[cfg(test)]
mod tests {
    use super::{hash, place};

    #[test]
    fn places_are_found_in_messages_and_nowhere_else() {
        assert_eq!(
            place("In file included from /a b/k.hip:12:"),
            Some(("/a b/k.hip", 12))
        );
        assert_eq!(
            place("c:d.h:440:21: warning: a: note: b [-Wpass-failed]"),
            Some(("c:d.h", 440))
        );
        for other in [
            "  440 |  f(\"x: warning: \");",
            "<inline asm>:1:2: note: here",
            "warning: x",
        ] {
            assert_eq!(place(other), None, "{other}");
        }
    }

    #[test]
    fn a_message_whose_place_cannot_be_read_is_not_reused() {
        assert!(hash("ld.lld: warning: <unknown>:0:0: loop not unrolled\n", "/").is_some());
        for message in [
            "k.hip(3,1): warning: x",
            "\x1b[1mk.hip:3:1: \x1b[35mwarning: x",
        ] {
            assert!(hash(message, "/").is_none(), "{message}");
        }
    }
}
