//! The names that a program has sought in each of several folders.
//!
//! Nearly all of them are absent from nearly all folders. So they are kept once, as a tree, and
//! compared with each folder's listing, instead of asking the file system about every pair.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::files::Files;
use crate::base::paths::join;

/// The recursion over a name's components must not be able to exhaust the stack.
const MOST_COMPONENTS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    /// Whether a name ends here.
    is_name: bool,
    /// By the next component.
    below: BTreeMap<String, Names>,
}

impl Names {
    /// Adds a relative name. A very deep one is cut short, and then stands for all below it.
    pub fn add(&mut self, name: &str) {
        let mut node = self;
        for component in name
            .split('/')
            .filter(|it| !it.is_empty())
            .take(MOST_COMPONENTS)
        {
            node = node.below.entry(component.into()).or_default();
        }
        node.is_name = true;
    }

    /// Adds to `paths` that of each name in `folder`.
    pub fn list(&self, folder: &str, paths: &mut Vec<String>) {
        for (component, node) in &self.below {
            let path = join(folder, component);
            node.list(&path, paths);
            if node.is_name {
                paths.push(path);
            }
        }
    }

    /// Adds to `found` the path of each name that `folder`, as seen from `dir`, may hold. With
    /// `afresh`, a listing that this build has read before is checked against the folder again.
    pub fn find(
        &self,
        files: &Files,
        dir: &str,
        folder: &str,
        afresh: bool,
        found: &mut Vec<String>,
    ) {
        let Some(entries) = files.entries(
            &join(dir, if folder.is_empty() { "." } else { folder }),
            afresh,
        ) else {
            return;
        };
        for (component, node) in self
            .below
            .iter()
            .filter(|(component, _)| entries.may_hold(component))
        {
            let path = join(folder, component);
            if !node.below.is_empty() {
                node.find(files, dir, &path, afresh, found);
            }
            if node.is_name {
                found.push(path);
            }
        }
    }
}
