//! A whole run as the store holds it: what it depended on, and what it left.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_engine::base::digest::{Digest, encode};
use hipkiln_engine::inputs::{Dependencies, EVICTED, Inputs, Node, Roots, Snapshot};
use hipkiln_engine::store::{Entry, Store};
use serde::{Deserialize, Serialize};

use super::printing::Stream;
use crate::hook::tally::Event;

/// A run that has just ended.
pub struct NewRun {
    pub dependencies: Dependencies,
    pub outputs: Vec<(PathBuf, Node)>,
    pub printed: Vec<(Stream, Vec<u8>)>,
    pub events: Vec<Event>,
    pub cpu_seconds: f64,
}

/// The output of a stored run. It names the blobs that hold its files and its text.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// It is sorted, so a folder comes before its contents.
    outputs: Vec<(PathBuf, Node)>,
    printed: Vec<(Stream, Digest)>,
    /// What the run told `hipkiln run`.
    pub events: Vec<Event>,
    pub cpu_seconds: f64,
}

impl NewRun {
    pub fn store(self, store: &dyn Store, key: Digest) -> anyhow::Result<()> {
        let mut blobs = Vec::new();
        let mut put = |bytes: &[u8]| {
            let digest = Digest::of(bytes);
            blobs.push(digest);
            store.put_blob(digest, bytes).map(|()| digest)
        };
        for (path, node) in &self.outputs {
            if let Node::File { content, .. } = node {
                let bytes = fs::read(path).with_context(|| path.display().to_string())?;
                let is_unchanged = *content == Some(put(&bytes)?);
                ensure!(is_unchanged, "another process changed {}", path.display());
            }
        }
        let mut printed = Vec::new();
        for (stream, text) in &self.printed {
            printed.push((*stream, put(text)?));
        }
        let record = Record {
            outputs: self.outputs,
            printed,
            events: self.events,
            cpu_seconds: self.cpu_seconds,
        };
        let entry = Entry {
            output: Some(put(&encode(&record))?),
            dependencies: Snapshot::new(self.dependencies).store(store, Roots::NONE)?,
            ..Entry::default()
        };
        blobs.push(entry.dependencies);
        store.add_entry(key, entry.clone())?;
        store.share(key, Some(entry), &blobs);
        Ok(())
    }
}

impl Record {
    /// The record of an entry, if the files are as its run found them and the store still has all
    /// that it left. The error says why it cannot be replayed.
    pub fn open(store: &dyn Store, inputs: &Inputs, entry: &Entry) -> Result<Record, String> {
        let snapshot = inputs.check(store, entry.dependencies, "/", Roots::NONE)?;
        let bytes = entry
            .output
            .and_then(|output| store.blob(output))
            .ok_or(EVICTED)?;
        let record: Record = rmp_serde::from_slice(&bytes).map_err(|_| EVICTED)?;
        for (_, text) in &record.printed {
            store
                .blob(*text)
                .ok_or("the cache no longer has what it printed")?;
        }
        for (path, node) in &record.outputs {
            if !snapshot.dependencies.has_node(path) && is_in_the_way(path, node) {
                return Err(format!("{} is no longer a plain file", path.display()));
            }
            if let Node::File { content, .. } = node {
                if content.and_then(|content| store.blob(content)).is_none() {
                    return Err(format!("the cache no longer has {}", path.display()));
                }
            }
        }
        Ok(record)
    }

    /// Prints what the run printed.
    pub fn print(&self, store: &dyn Store) -> io::Result<()> {
        for (stream, text) in &self.printed {
            stream.write(&blob(store, Some(*text))?)?;
        }
        Ok(())
    }

    /// Leaves the files as the run left them. Each is written whole or not at all.
    pub fn replay(&self, store: &dyn Store) -> io::Result<()> {
        for (path, node) in self.outputs.iter().rev() {
            let Ok(found) = fs::symlink_metadata(path) else {
                continue;
            };
            match node {
                Node::Folder if found.is_dir() => {}
                _ if found.is_dir() => fs::remove_dir(path)?,
                Node::File { .. } => {}
                _ => fs::remove_file(path)?,
            }
        }
        for (path, node) in &self.outputs {
            match node {
                Node::Absent => {}
                Node::Folder => fs::create_dir_all(path)?,
                Node::Link(target) => symlink(target, path)?,
                Node::File { content, mode } => write_whole(path, &blob(store, *content)?, *mode)?,
            }
        }
        Ok(())
    }
}

/// Whether there is a link, a folder or a device where the run wrote without looking. The run would
/// follow it or fail, and a replay would remove it.
fn is_in_the_way(path: &Path, output: &Node) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) && !output.is_at(path)
}

fn blob(store: &dyn Store, digest: Option<Digest>) -> io::Result<Vec<u8>> {
    let bytes = digest.and_then(|digest| store.blob(digest));
    bytes.ok_or_else(|| io::Error::other("it has just been evicted from the cache"))
}

fn write_whole(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}
