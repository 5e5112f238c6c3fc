//! The record beside a pruned tree, by which a later run knows the files that hipkiln wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use hipkiln_engine::base::digest::Digest;
use serde::Deserialize;

/// What is needed of the record of an earlier run, which is that run's whole summary.
#[derive(Deserialize)]
pub struct Record {
    /// Only hipkiln's records have this.
    #[serde(rename = "hipkiln")]
    _release: String,
    pub files: Vec<String>,
    /// The [`hash`] of each file. Older records have none.
    #[serde(default)]
    pub blake3: BTreeMap<String, String>,
}

impl Record {
    /// The record beside the tree `out`, if there is one.
    pub fn read(out: &Path) -> anyhow::Result<Option<Record>> {
        let path = record_path(out);
        if !path.exists() {
            return Ok(None);
        }
        let shown = path.display();
        let bytes = fs::read(&path).with_context(|| format!("cannot read {shown}"))?;
        let record = serde_json::from_slice(&bytes)
            .with_context(|| format!("{shown} is no record of `hipkiln logic`; move it away"))?;
        Ok(Some(record))
    }
}

pub fn record_path(out: &Path) -> PathBuf {
    let mut path = out.as_os_str().to_owned();
    path.push(".hipkiln.json");
    path.into()
}

/// The BLAKE3 hash of a file's content, as a record has it.
pub fn hash(path: &Path) -> io::Result<String> {
    Ok(Digest::of_file(path)?.to_string())
}
