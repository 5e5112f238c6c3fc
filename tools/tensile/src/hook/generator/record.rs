//! A whole run as the cache holds it: what it depended on, and what it left.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_engine::base::digest::Digest;
use serde::{Deserialize, Serialize};

use super::printing::Stream;
use super::state::{self, Hash, State};
use crate::hook::results::Results;
use crate::hook::tally::Event;

/// One command has a record for each state of the files that it has met, up to this many.
const KEPT: usize = 4;

/// Each list is sorted, so a folder comes before its contents.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub inputs: Vec<(PathBuf, State)>,
    pub listings: Vec<(PathBuf, Hash)>,
    pub outputs: Vec<(PathBuf, State)>,
    /// Until the record is stored, what the run printed.
    #[serde(skip)]
    pub printed: Vec<(Stream, Vec<u8>)>,
    /// From then on, the names of that text in the cache.
    pub texts: Vec<(Stream, Hash)>,
    /// What the run told `hipkiln run`.
    pub events: Vec<Event>,
}

impl Record {
    /// The records of a command, newest first.
    pub fn load(cache: &Results, key: &Hash) -> Vec<Record> {
        let stored = cache
            .get(Digest(*key))
            .and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
        stored.unwrap_or_default()
    }

    pub fn store(mut self, cache: &Results, key: &Hash) -> anyhow::Result<()> {
        for (path, state) in &self.outputs {
            if let State::File { hash, .. } = state {
                let content = fs::read(path).with_context(|| path.display().to_string())?;
                let read: Hash = blake3::hash(&content).into();
                ensure!(
                    *hash == Some(read),
                    "another process changed {}",
                    path.display()
                );
                cache.put(Digest(read), &content)?;
            }
        }
        for (stream, text) in self.printed.iter().filter(|(_, text)| !text.is_empty()) {
            let hash = blake3::hash(text).into();
            cache.put(Digest(hash), text)?;
            self.texts.push((*stream, hash));
        }
        let mut records = Record::load(cache, key);
        records.insert(0, self);
        records.truncate(KEPT);
        Ok(cache.put(Digest(*key), &rmp_serde::to_vec(&records)?)?)
    }

    /// Why it cannot be replayed, unless the files are as its run found them and the cache still
    /// has all that it left.
    pub fn obstacle(&self, cache: &Results) -> Option<String> {
        for (path, hash) in &self.listings {
            if state::hash_listing(&state::list(path)) != *hash {
                return Some(format!("the names in {} have changed", path.display()));
            }
        }
        for (path, state) in &self.inputs {
            if State::of(path).ok().as_ref() != Some(state) {
                return Some(format!("{} has changed", path.display()));
            }
        }
        if self
            .texts
            .iter()
            .any(|(_, hash)| cache.get(Digest(*hash)).is_none())
        {
            return Some("the cache no longer has what it printed".into());
        }
        for (path, state) in &self.outputs {
            if self.is_in_the_way(path, state) {
                return Some(format!("{} is no longer a plain file", path.display()));
            }
            let State::File { hash, .. } = state else {
                continue;
            };
            if hash.and_then(|hash| cache.get(Digest(hash))).is_none() {
                return Some(format!("the cache no longer has {}", path.display()));
            }
        }
        None
    }

    /// Whether there is a link, a folder or a device where the run wrote without looking. The run
    /// would follow it or fail, and a replay would remove it.
    fn is_in_the_way(&self, path: &Path, output: &State) -> bool {
        let is_input = self
            .inputs
            .binary_search_by(|(input, _)| input.as_path().cmp(path))
            .is_ok();
        if is_input || state::look(path).is_none_or(|found| found.is_file()) {
            return false;
        }
        State::of(path).ok().as_ref() != Some(output)
    }

    /// Prints what the run printed.
    pub fn print(&self, cache: &Results) -> io::Result<()> {
        for (stream, hash) in &self.texts {
            let evicted = || io::Error::other("it has just been evicted from the cache");
            stream.write(&cache.get(Digest(*hash)).ok_or_else(evicted)?)?;
        }
        Ok(())
    }

    /// Leaves the files as the run left them. Each is written whole or not at all.
    pub fn replay(&self, cache: &Results) -> io::Result<()> {
        for (path, state) in self.outputs.iter().rev() {
            match (state::look(path), state) {
                (Some(found), State::Folder) if found.is_dir() => {}
                (Some(found), _) if found.is_dir() => fs::remove_dir(path)?,
                (None, _) | (_, State::File { .. }) => {}
                _ => fs::remove_file(path)?,
            }
        }
        for (path, state) in &self.outputs {
            match state {
                State::Absent => {}
                State::Folder => fs::create_dir_all(path)?,
                State::Link(target) => symlink(target, path)?,
                State::File { hash, mode } => {
                    let content = hash.and_then(|hash| cache.get(Digest(hash)));
                    write_whole(path, &content.ok_or(io::ErrorKind::NotFound)?, *mode)?;
                }
            }
        }
        Ok(())
    }
}

fn write_whole(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}
