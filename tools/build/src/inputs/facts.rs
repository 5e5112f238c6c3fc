//! What had to be true of the file system for a job to give its result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Files, State};
use crate::paths::join;

/// Paths, as seen from the job's folder, and what was at each.
///
/// What was *not* there counts too: a new header can shadow another, or satisfy `__has_include`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Facts(BTreeMap<String, State>);

impl Facts {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The files that were read.
    pub fn read(&self) -> impl Iterator<Item = &str> {
        let read = self.0.iter().filter(|(_, state)| matches!(state, State::Content(_)));
        read.map(|(path, _)| path.as_str())
    }

    /// Notes a file's content, or that it is not there.
    pub fn add_content(&mut self, files: &Files, dir: &str, path: &str) -> State {
        let state = files.content(&join(dir, path));
        self.0.insert(path.to_owned(), state);
        state
    }

    pub fn add_listing(&mut self, files: &Files, dir: &str, path: &str) {
        self.0.insert(path.to_owned(), files.listing(&join(dir, path)));
    }

    /// Notes whether `folder` has `name`. One missing folder stands for all that it would hold.
    pub fn add_probe(&mut self, files: &Files, dir: &str, folder: &str, name: &str) -> bool {
        let path = join(folder, name);
        let from = path.len().saturating_sub(name.len() + 1);
        let slashes = path.match_indices('/').map(|(at, _)| at).filter(|&at| at >= from && at > 0);
        for end in slashes.chain([path.len()]) {
            let state = files.kind(&join(dir, &path[..end]));
            if state != State::Folder || end == path.len() {
                if !self.0.contains_key(&path[..end]) {
                    self.0.insert(path[..end].to_owned(), state);
                }
                return state == State::File && end == path.len();
            }
        }
        false
    }

    /// The first thing that is no longer so, in words.
    pub fn broken(&self, files: &Files, dir: &str) -> Option<String> {
        self.0.iter().find_map(|(path, &then)| {
            let full = join(dir, path);
            let now = match then {
                State::Content(_) => files.content(&full),
                State::Listing(_) => files.listing(&full),
                _ => files.kind(&full),
            };
            (now != then).then(|| match (then, now) {
                (State::Absent, _) => format!("{path} has appeared"),
                (_, State::Absent) => format!("{path} has gone"),
                _ => format!("{path} has changed"),
            })
        })
    }
}
