//! Makes an output that was cut down to a list of targets out of date for every other build.
//!
//! Its depfile gets one more prerequisite, the list's *marker*. A run with that list keeps the
//! marker in a folder that its processes have open, and the depfile names it through `/proc/self`.
//! So it exists for those processes and for no other, and make and Ninja rebuild what lacks a
//! prerequisite.

use std::fs;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::error::{Doing, Result};
use hipkiln_engine::inputs::depfile::escape;

use crate::ancestors::Ancestor;

/// The descriptor on which a run has the folder open. It is high, to be out of a script's way.
pub(crate) const MARKER_DESCRIPTOR: i32 = 253;

/// The name of the marker for these ids.
pub(crate) fn marker_name(list: &[String]) -> String {
    let hash = Digest::of(list.join(";").as_bytes()).short();
    format!("hipkiln-only-targets-{hash:016x}")
}

pub(super) struct Marker {
    /// As a depfile is to name it.
    path: PathBuf,
    /// The folder that holds it, if a run above has this list.
    pub folder: Option<PathBuf>,
}

impl Marker {
    pub fn find(list: &[String]) -> Marker {
        let name = marker_name(list);
        let descriptor = PathBuf::from(format!("/proc/self/fd/{MARKER_DESCRIPTOR}"));
        let mut marker = Marker {
            path: descriptor.join(&name),
            folder: None,
        };
        if let Ok(folder) = fs::read_link(&descriptor) {
            if folder.join(&name).exists() {
                marker.folder = Some(folder);
                return marker;
            }
        }
        // Python closes the descriptor for its children. The marker's own path lasts for this run,
        // so that a `make install` after `make` still has nothing to do.
        for folder in Ancestor::all().filter_map(|above| above.open_file(MARKER_DESCRIPTOR)) {
            if folder.join(&name).exists() {
                marker.path = folder.join(&name);
                marker.folder = Some(folder);
                break;
            }
        }
        marker
    }

    /// Returns whether the file had a rule to add it to.
    pub fn add_to(&self, depfile: &str) -> Result<bool> {
        if !Path::new(depfile).is_file() {
            return Ok(false);
        }
        let rules = fs::read(depfile).doing("read", depfile)?;
        let marker = escape(self.path.as_os_str().as_encoded_bytes());
        let Some(rules) = with_prerequisite(&rules, &marker) else {
            return Ok(false);
        };
        atomic::replace(depfile.as_ref(), &rules)?;
        Ok(true)
    }
}

fn with_prerequisite(rules: &[u8], marker: &[u8]) -> Option<Vec<u8>> {
    let colon = rules.windows(2).position(|pair| pair == b": ")?;
    let all: Vec<&[u8]> = rules[..colon].split(|&byte| byte == b' ').collect();
    // make starts again whenever it has remade a depfile, so that must not be out of date for ever.
    let mut targets = all.clone();
    targets.retain(|target| !target.ends_with(b".d"));
    if targets.is_empty() {
        return None;
    }
    let mut marked = if targets == all {
        // CMake reads only the first rule.
        let end = end_of_first_rule(rules)?;
        [&rules[..end], b" \\\n  ", marker, &rules[end..]].concat()
    } else {
        [rules, &targets.join(&b' '), b": ", marker, b"\n"].concat()
    };
    // Without a rule of its own, a missing marker would stop make.
    marked.extend([marker, b":\n"].concat());
    Some(marked)
}

/// The place of the first line break that no backslash continues.
fn end_of_first_rule(rules: &[u8]) -> Option<usize> {
    let mut pairs = rules.windows(2);
    let before = pairs.position(|pair| pair[0] != b'\\' && pair[1] == b'\n')?;
    Some(before + 1)
}

#[cfg(test)]
mod tests {
    fn marked(rules: &str) -> Option<String> {
        Some(String::from_utf8(super::with_prerequisite(rules.as_bytes(), b"M")?).unwrap())
    }

    #[test]
    fn the_marker_joins_the_first_rule() {
        let rules = marked("k.o: k.hip \\\n a.h\na.h:\n");
        assert_eq!(rules.unwrap(), "k.o: k.hip \\\n a.h \\\n  M\na.h:\nM:\n");
    }

    #[test]
    fn a_depfile_never_depends_on_the_marker() {
        assert_eq!(
            marked("k.o k.d: k.hip\n").unwrap(),
            "k.o k.d: k.hip\nk.o: M\nM:\n"
        );
        assert_eq!(marked("k.d: k.hip\n"), None);
    }
}
