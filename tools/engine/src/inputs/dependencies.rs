//! What had to be true of the file system for a job to give its result.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{Files, State};
use super::names::Names;
use super::node::Node;
use super::stamp::Moment;
use crate::base::digest::Digest;
use crate::base::paths::join;

/// Paths, as seen from the job's folder, and what was at each.
///
/// What was *not* there counts too: a new header can shadow another, or satisfy `__has_include`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dependencies {
    paths: BTreeMap<String, State>,
    /// Absolute paths at which a link or a mode matters too.
    nodes: BTreeMap<String, Node>,
    /// Each of these folders has none of these names, except where `paths` has the pair.
    searched: (Vec<String>, Names),
    /// Groups of paths with equal content, and which of them were one file. A header with
    /// `#pragma once` is skipped when it is reached through a link, but its copy is not.
    twins: Vec<(Vec<String>, Vec<[usize; 2]>)>,
}

impl Dependencies {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.keys().map(String::as_str)
    }

    /// The same dependencies, with each path changed.
    pub fn moved(&self, change: impl Fn(&str) -> Cow<str>) -> Dependencies {
        let all = |paths: &[String]| paths.iter().map(|path| change(path).into()).collect();
        Dependencies {
            paths: self
                .paths
                .iter()
                .map(|(path, state)| (change(path).into(), *state))
                .collect(),
            nodes: self.nodes.clone(),
            searched: (all(&self.searched.0), self.searched.1.clone()),
            twins: self
                .twins
                .iter()
                .map(|(group, links)| (all(group), links.clone()))
                .collect(),
        }
    }

    /// The files whose content matters.
    pub fn read(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.paths.iter().filter_map(|(path, state)| match state {
            State::Content(digest) => Some((path.as_str(), *digest)),
            _ => None,
        })
    }

    pub fn read_paths(&self) -> impl Iterator<Item = &str> {
        self.read().map(|(path, _)| path)
    }

    /// Notes a file's content, or that it is not there.
    pub fn add_content(&mut self, files: &Files, dir: &str, path: &str) {
        self.paths
            .insert(path.to_owned(), files.content(&join(dir, path)));
    }

    pub fn add_listing(&mut self, files: &Files, dir: &str, path: &str) {
        self.paths
            .insert(path.to_owned(), files.listing(&join(dir, path)));
    }

    /// Notes the names that a folder had at some earlier time.
    pub fn add_earlier_listing(&mut self, path: String, listing: Digest) {
        self.paths.insert(path, State::Listing(listing));
    }

    /// Notes exactly what was at an absolute path.
    pub fn add_node(&mut self, path: String, node: Node) {
        self.nodes.insert(path, node);
    }

    /// Whether [`Dependencies::add_node`] was given this path.
    pub fn has_node(&self, path: &Path) -> bool {
        path.to_str()
            .is_some_and(|path| self.nodes.contains_key(path))
    }

    /// Notes whether `folder` has `name`. One missing folder stands for all that it would hold.
    pub fn add_search(&mut self, files: &Files, dir: &str, folder: &str, name: &str) -> bool {
        let path = join(folder, name);
        let from = path.len().saturating_sub(name.len() + 1);
        let slashes = path
            .match_indices('/')
            .map(|(at, _)| at)
            .filter(|&at| at >= from && at > 0);
        for end in slashes.chain([path.len()]) {
            let state = files.kind(&join(dir, &path[..end]));
            if state != State::Folder || end == path.len() {
                if !self.paths.contains_key(&path[..end]) {
                    self.paths.insert(path[..end].to_owned(), state);
                }
                return state == State::File && end == path.len();
            }
        }
        false
    }

    /// Notes which of these names each of these folders has. It can be called only once.
    pub fn add_searches(
        &mut self,
        files: &Files,
        dir: &str,
        folders: &BTreeSet<&str>,
        names: &BTreeSet<String>,
    ) {
        for name in names {
            if !self.searched.1.add(name) {
                for folder in folders {
                    self.add_search(files, dir, folder, name);
                }
            }
        }
        self.searched.0 = folders.iter().map(|&folder| folder.into()).collect();
        for path in self.find(files, dir, false) {
            let state = files.kind(&join(dir, &path));
            self.paths.entry(path).or_insert(state);
        }
    }

    fn find(&self, files: &Files, dir: &str, afresh: bool) -> Vec<String> {
        let ((folders, names), mut found) = (&self.searched, Vec::new());
        for folder in folders {
            names.find(files, dir, folder, afresh, &mut found);
        }
        found
    }

    /// Looks again at the folders that were searched, for [`Dependencies::outdated`] to go by.
    pub fn refresh_folders(&self, files: &Files, dir: &str) {
        for path in self
            .find(files, dir, true)
            .iter()
            .filter(|path| !self.paths.contains_key(*path))
        {
            files.refresh(&join(dir, path), Moment::now());
        }
    }

    /// Notes which of the paths so far lead to a copy of this header, and which to the header
    /// itself. Those that the compiler skipped may be missing from its depfile.
    pub fn add_twins(&mut self, files: &Files, dir: &str, headers: &[&str]) {
        let mut by_size: BTreeMap<u64, Vec<Digest>> = BTreeMap::new();
        for path in headers.iter().map(|header| join(dir, header)) {
            by_size
                .entry(files.size(&path))
                .or_default()
                .extend(files.digest(&path));
        }
        let mut groups: BTreeMap<Digest, Vec<String>> = BTreeMap::new();
        for (path, state) in &mut self.paths {
            let full = join(dir, path);
            let is_file = matches!(state, State::File | State::Content(_));
            let Some(digests) = by_size.get(&files.size(&full)).filter(|_| is_file) else {
                continue;
            };
            if let Some(digest) = files
                .digest(&full)
                .filter(|digest| digests.contains(digest))
            {
                *state = State::Content(digest);
                groups.entry(digest).or_default().push(path.clone());
            }
        }
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let identities = identities(files, dir, &group);
            self.twins.push((group, identities));
        }
    }

    /// The first thing that is no longer so, in words.
    pub fn outdated(&self, files: &Files, dir: &str) -> Option<String> {
        for (path, &then) in &self.paths {
            let full = join(dir, path);
            let now = match then {
                State::Content(_) => files.content(&full),
                State::Listing(_) => files.listing(&full),
                _ => files.kind(&full),
            };
            match (then, now) {
                _ if now == then => {}
                (State::Absent, _) => return Some(format!("{path} has appeared")),
                (_, State::Absent) => return Some(format!("{path} has gone")),
                (State::Listing(_), _) => return Some(format!("the names in {path} have changed")),
                _ => return Some(format!("{path} has changed")),
            }
        }
        for (path, node) in &self.nodes {
            if !node.is_at(path.as_ref()) {
                return Some(format!("{path} has changed"));
            }
        }
        for path in self.find(files, dir, false) {
            if !self.paths.contains_key(&path) && files.kind(&join(dir, &path)) == State::File {
                return Some(format!("{path} has appeared"));
            }
        }
        let (group, _) = self
            .twins
            .iter()
            .find(|(group, then)| identities(files, dir, group) != *then)?;
        Some(format!(
            "one of {} has become a link, or a copy",
            group.join(" and ")
        ))
    }
}

/// For each path, the first one with its inode, which is what clang goes by, and the first one
/// with its modification time, which is what GCC goes by.
fn identities(files: &Files, dir: &str, paths: &[String]) -> Vec<[usize; 2]> {
    let all: Vec<_> = paths
        .iter()
        .map(|p| files.identity(&join(dir, p)).unwrap_or_default())
        .collect();
    let mut firsts = Vec::new();
    for (inode, time) in &all {
        let same_inode = all.iter().position(|other| other.0 == *inode);
        let same_time = all.iter().position(|other| other.1 == *time);
        firsts.push([same_inode, same_time].map(Option::unwrap_or_default));
    }
    firsts
}
