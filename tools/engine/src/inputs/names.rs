//! The names that a preprocessor may have sought in every folder of its search path.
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
    /// Adds a relative name, unless it is too odd to be kept here.
    pub fn add(&mut self, name: &str) -> bool {
        if name.split('/').count() > MOST_COMPONENTS || name.split('/').any(str::is_empty) {
            return false;
        }
        let mut node = self;
        for component in name.split('/') {
            node = node.below.entry(component.into()).or_default();
        }
        node.is_name = true;
        true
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
