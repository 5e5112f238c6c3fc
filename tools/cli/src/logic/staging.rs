//! The output folder, which appears whole or not at all, and the record beside it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_build::Error;
use tempfile::TempDir;

use super::summary::Summary;
use super::tree;
use crate::destination::Destination;

pub struct Staging {
    out: PathBuf,
    /// Beside `out`, so that a rename can put the tree in place.
    temporary: TempDir,
}

impl Staging {
    /// Fails now, rather than after the work, if `out` cannot take a tree. `input` is a real path.
    pub fn new(input: &Path, out: &Path) -> anyhow::Result<Staging> {
        let cannot_write = || format!("cannot write {}", out.display());
        let real = real_path(out).with_context(cannot_write)?;
        if real.starts_with(input) || input.starts_with(&real) {
            let (out, input) = (out.display(), input.display());
            let cause = format!("{out} overlaps the input {input}; name a folder outside it");
            return Err(Error::Usage(cause).into());
        }
        check_replaceable(&real).with_context(cannot_write)?;
        Destination::check(&record_path(&real))?;
        let temporary = tempfile::Builder::new()
            .prefix(".hipkiln-logic-")
            .tempdir_in(real.with_file_name(""))
            .with_context(cannot_write)?;
        let staging = Staging { out: real, temporary };
        fs::create_dir(staging.folder()).with_context(cannot_write)?;
        Ok(staging)
    }

    /// Where the files are written until the tree is whole.
    pub fn folder(&self) -> PathBuf {
        self.temporary.path().join("new")
    }

    pub fn out(&self) -> &Path {
        &self.out
    }

    /// Puts the tree in place of any earlier one. No record is ever left beside another's tree.
    pub fn finish(self, summary: &Summary) -> anyhow::Result<()> {
        let (record, new_record) = (record_path(&self.out), self.temporary.path().join("record"));
        let replace = || {
            fs::write(&new_record, serde_json::to_string_pretty(summary)? + "\n")?;
            check_replaceable(&self.out)?;
            if self.out.exists() {
                fs::rename(&self.out, self.temporary.path().join("old"))?;
            }
            fs::rename(&new_record, &record)?;
            anyhow::Ok(fs::rename(self.folder(), &self.out)?)
        };
        replace().with_context(|| format!("cannot write {}", self.out.display()))
    }
}

pub fn record_path(out: &Path) -> PathBuf {
    let mut path = out.as_os_str().to_owned();
    path.push(".hipkiln.json");
    path.into()
}

/// A path with its links resolved, though its last parts need not exist yet.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
        (result, ..) => result,
    }
}

/// Only a folder in which hipkiln wrote every file is replaced.
fn check_replaceable(out: &Path) -> anyhow::Result<()> {
    if !out.exists() {
        return Ok(());
    }
    ensure!(out.is_dir(), "it is a file; name a folder");
    let record = fs::read(record_path(out)).unwrap_or_default();
    let record: serde_json::Value = serde_json::from_slice(&record).unwrap_or_default();
    let written = record["files"].as_array().map_or(&[][..], Vec::as_slice);
    let mut names = Vec::new();
    tree::list(out, Path::new(""), &mut Vec::new(), &mut names)?;
    for (name, _) in names {
        let name = name.to_string_lossy();
        ensure!(
            written.iter().any(|written| *written == *name),
            "it holds {name}, which `hipkiln logic` did not write; remove the folder, or name another"
        );
    }
    Ok(())
}
