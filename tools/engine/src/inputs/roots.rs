//! The folders whose paths a compile's key and dependencies leave out.
//!
//! Each is replaced by its number. Only the outermost folders are roots, so two compiles have equal
//! keys only if their folders also lie within each other in the same way.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::base::digest::{Digest, Key};
use crate::base::paths;

/// No path and no argument can hold this.
const MARK: char = '\0';

#[derive(Clone, Default)]
pub struct Roots(Vec<String>);

/// The starts of a path that are folders, or all of it, from the shortest on.
fn starts(path: &str) -> impl Iterator<Item = &str> {
    let slashes = path
        .match_indices('/')
        .map(|(at, _)| at)
        .filter(|&at| at > 0);
    slashes.chain([path.len()]).map(|end| &path[..end])
}

impl Roots {
    pub const NONE: &Roots = &Roots(Vec::new());

    pub fn new<'a>(folders: impl Iterator<Item = &'a str>) -> Roots {
        let folders = folders.map(|folder| folder.trim_end_matches('/'));
        let folders: Vec<&str> = folders.filter(|folder| folder.starts_with('/')).collect();
        let all: HashSet<&str> = folders.iter().copied().collect();
        let mut roots = Vec::new();
        let mut seen = HashSet::new();
        for folder in folders {
            let outermost = starts(folder)
                .find(|start| all.contains(start))
                .unwrap_or(folder);
            if seen.insert(outermost) {
                roots.push(outermost.to_owned());
            }
        }
        Roots(roots)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether a path is one of them.
    pub fn has(&self, path: &str) -> bool {
        self.0.iter().any(|root| root == path.trim_end_matches('/'))
    }

    /// Stands for where the roots are.
    pub fn place(&self) -> Digest {
        Key::new("roots").with_all(&self.0).finish()
    }

    pub fn hide<'a>(&self, path: &'a str) -> Cow<'a, str> {
        for (number, root) in self.0.iter().enumerate() {
            let rest = path.strip_prefix(root.as_str());
            if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                return format!("{MARK}{number}{MARK}{rest}").into();
            }
        }
        path.into()
    }

    /// The reverse of [`Roots::hide`], which may have had other roots.
    pub fn reveal<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let revealed = || {
            let (number, rest) = path.strip_prefix(MARK)?.split_once(MARK)?;
            Some(format!(
                "{}{rest}",
                self.0.get(number.parse::<usize>().ok()?)?
            ))
        };
        revealed().map_or(path.into(), Cow::Owned)
    }

    pub fn are_named_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|root| paths::contains(bytes, root))
    }
}

#[cfg(test)]
mod tests {
    use super::Roots;

    #[test]
    fn a_path_follows_its_outermost_folder() {
        let here = Roots::new(["/a/b/inc", "inc", "/sdk/", "/a/b", "/"].into_iter());
        let there = Roots::new(["/x/inc", "inc", "/opt/sdk", "/x", "/"].into_iter());
        for (path, moved) in [
            ("/a/b/inc/h.h", "/x/inc/h.h"),
            ("/a/b/../c.h", "/x/../c.h"),
            ("/sdk", "/opt/sdk"),
            ("/a/bc/h.h", "/a/bc/h.h"),
            ("inc/h.h", "inc/h.h"),
        ] {
            assert_eq!(there.reveal(&here.hide(path)), moved);
        }
        let apart = Roots::new(["/y/inc", "/sdk", "/x"].into_iter());
        assert_ne!(apart.hide("/y/inc"), here.hide("/a/b/inc"));
    }
}
