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
use crate::base::paths::{contains, join};

/// Paths, as seen from the job's folder, and what was at each.
///
/// What was *not* there counts too: a new header can shadow another, or satisfy `__has_include`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dependencies {
    paths: BTreeMap<String, State>,
    /// Paths at which a link or a mode matters too.
    nodes: BTreeMap<String, Node>,
    searches: Vec<Search>,
    twins: Vec<Twins>,
}

/// None of these folders has any of these names, except where `paths` has the pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Search {
    folders: Vec<String>,
    names: Names,
}

/// Paths with equal content. A header with `#pragma once` is skipped when it is reached through a
/// link, but its copy is not.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Twins {
    paths: Vec<String>,
    /// See [`identities`].
    identities: Vec<[usize; 2]>,
}

impl Dependencies {
    /// The paths that are listed one by one.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.keys().map(String::as_str)
    }

    /// Every path that was looked for, and what was there.
    pub fn sought(&self) -> Vec<(String, State)> {
        let mut all = Vec::new();
        for search in &self.searches {
            let mut paths = Vec::new();
            for folder in &search.folders {
                search.names.list(folder, &mut paths);
            }
            all.extend(paths.into_iter().map(|path| (path, State::Absent)));
        }
        all.extend(
            self.paths
                .iter()
                .map(|(path, state)| (path.clone(), *state)),
        );
        all
    }

    /// The files whose content matters.
    pub fn read(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.paths.iter().filter_map(|(path, state)| match state {
            State::Content(digest) => Some((path.as_str(), *digest)),
            _ => None,
        })
    }

    /// The paths of those files.
    pub fn read_paths(&self) -> impl Iterator<Item = &str> {
        self.read().map(|(path, _)| path)
    }

    /// The same dependencies, with each path changed.
    pub fn moved(&self, change: impl Fn(&str) -> Cow<str>) -> Dependencies {
        let all = |paths: &[String]| paths.iter().map(|path| change(path).into()).collect();
        let mut moved = Dependencies::default();
        for (path, state) in &self.paths {
            moved.paths.insert(change(path).into(), *state);
        }
        for (path, node) in &self.nodes {
            moved.nodes.insert(change(path).into(), node.clone());
        }
        for search in &self.searches {
            moved.searches.push(Search {
                folders: all(&search.folders),
                names: search.names.clone(),
            });
        }
        for twins in &self.twins {
            moved.twins.push(Twins {
                paths: all(&twins.paths),
                identities: twins.identities.clone(),
            });
        }
        moved
    }

    /// Notes what was at a path. What says more of it than its kind is kept.
    pub fn add(&mut self, path: &str, state: State) {
        let known = self.paths.entry(path.to_owned()).or_insert(state);
        if matches!(known, State::File | State::Folder) {
            *known = state;
        }
    }

    /// Notes a file's content, or that it is not there.
    pub fn add_content(&mut self, files: &Files, dir: &str, path: &str) {
        self.add(path, files.content(&join(dir, path)));
    }

    /// Notes the names in a folder.
    pub fn add_listing(&mut self, files: &Files, dir: &str, path: &str) {
        self.add(path, files.listing(&join(dir, path)));
    }

    /// Notes exactly what was at a path.
    pub fn add_node(&mut self, path: String, node: Node) {
        self.nodes.insert(path, node);
    }

    /// Whether [`Dependencies::add_node`] was given this path.
    pub fn has_node(&self, path: &Path) -> bool {
        path.to_str()
            .is_some_and(|path| self.nodes.contains_key(path))
    }

    /// Notes that none of these folders had any of these names.
    pub fn add_absent(&mut self, folders: &[&str], names: &[&str]) {
        let mut search = Search {
            folders: folders.iter().map(|&folder| folder.into()).collect(),
            names: Names::default(),
        };
        for name in names {
            search.names.add(name);
        }
        self.searches.push(search);
    }

    /// Notes which of these names each of these folders has now, and returns the paths of those.
    pub fn add_search(
        &mut self,
        files: &Files,
        dir: &str,
        folders: &[&str],
        names: &[&str],
    ) -> Vec<(String, State)> {
        self.add_absent(folders, names);
        let mut found = Vec::new();
        for path in self.searches[self.searches.len() - 1].candidates(files, dir, false) {
            let state = files.kind(&join(dir, &path));
            if state != State::Absent {
                found.push((path, state));
            }
        }
        for (path, state) in &found {
            self.paths.entry(path.clone()).or_insert(*state);
        }
        found
    }

    /// Adds those of a job in the same folder.
    pub fn extend(&mut self, other: &Dependencies) {
        for (path, state) in &other.paths {
            self.add(path, *state);
        }
        self.nodes.extend(other.nodes.clone());
        self.searches.extend_from_slice(&other.searches);
        self.twins.extend_from_slice(&other.twins);
    }

    /// Notes which of the files so far are copies of each other, and which are one file.
    pub fn add_twins(&mut self, files: &Files, dir: &str) {
        let mut groups: BTreeMap<Digest, Vec<String>> = BTreeMap::new();
        for (path, digest) in self.read() {
            groups.entry(digest).or_default().push(path.into());
        }
        self.twins.clear();
        for paths in groups.into_values().filter(|paths| paths.len() > 1) {
            // Other files with equal content are common, and their times differ between checkouts.
            let text = std::fs::read(join(dir, &paths[0])).unwrap_or_default();
            if contains(&text, "once") {
                self.twins.push(Twins {
                    identities: identities(files, dir, &paths),
                    paths,
                });
            }
        }
    }

    /// Looks again at the folders that were searched, for [`Dependencies::outdated`] to go by.
    pub fn refresh_folders(&self, files: &Files, dir: &str) {
        for search in &self.searches {
            for path in search.candidates(files, dir, true) {
                if !self.paths.contains_key(&path) {
                    files.refresh(&join(dir, &path), Moment::now());
                }
            }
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
            if !node.is_at(join(dir, path).as_ref()) {
                return Some(format!("{path} has changed"));
            }
        }
        for search in &self.searches {
            for path in search.candidates(files, dir, false) {
                if !self.paths.contains_key(&path) && files.kind(&join(dir, &path)) != State::Absent
                {
                    return Some(format!("{path} has appeared"));
                }
            }
        }
        for twins in &self.twins {
            if identities(files, dir, &twins.paths) != twins.identities {
                let paths = twins.paths.join(" and ");
                return Some(format!("one of {paths} has become a link, or a copy"));
            }
        }
        None
    }
}

impl Search {
    /// The paths that the folders' listings do not rule out.
    fn candidates(&self, files: &Files, dir: &str, afresh: bool) -> BTreeSet<String> {
        let mut found = Vec::new();
        for folder in &self.folders {
            self.names.find(files, dir, folder, afresh, &mut found);
        }
        found.into_iter().collect()
    }
}

/// For each path, the first one with its inode, which is what clang goes by, and the first one
/// with its modification time, which is what GCC goes by.
fn identities(files: &Files, dir: &str, paths: &[String]) -> Vec<[usize; 2]> {
    let mut all = Vec::new();
    for path in paths {
        all.push(files.identity(&join(dir, path)).unwrap_or_default());
    }
    let mut firsts = Vec::new();
    for (inode, time) in &all {
        let same_inode = all.iter().position(|other| other.0 == *inode);
        let same_time = all.iter().position(|other| other.1 == *time);
        firsts.push([same_inode, same_time].map(Option::unwrap_or_default));
    }
    firsts
}
