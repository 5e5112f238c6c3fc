//! The output folder, which appears whole or not at all, and the record beside it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hipkiln_engine::Error;
use hipkiln_io::destination::Destination;
use hipkiln_jobs::TemporaryFolder;
use serde::Serialize;

use super::record::{Record, hash, record_path};
use super::walk;

const CURE: &str = "remove the folder, or name another";

pub struct Staging {
    input: PathBuf,
    out: PathBuf,
    /// Beside `out`, so that a rename can put the tree in place.
    temporary: TemporaryFolder,
}

impl Staging {
    /// Fails now, rather than after the work, if `out` cannot take a tree. `input` is a real path.
    pub fn new(input: &Path, out: &Path) -> anyhow::Result<Staging> {
        let cannot_write = || format!("cannot write {}", out.display());
        let real = real_path(out).with_context(cannot_write)?;
        if real.starts_with(input) || input.starts_with(&real) {
            let out = out.display();
            let input = input.display();
            let cause = format!("{out} overlaps the input {input}; name a folder outside it");
            return Err(Error::Usage(cause).into());
        }
        files_to_compare(&real).with_context(cannot_write)?;
        Destination::check(&record_path(&real))?;
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let path = real.with_file_name(format!(".hipkiln-logic-{name}"));
        let temporary = TemporaryFolder::at(&path).with_context(|| {
            format!(
                "cannot make {}; if it is there and no run uses it, remove it",
                path.display()
            )
        })?;
        let staging = Staging {
            input: input.into(),
            out: real,
            temporary,
        };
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
    pub fn finish(self, record: &impl Serialize) -> anyhow::Result<()> {
        self.replace(record)
            .with_context(|| format!("cannot write {}", self.out.display()))
    }

    fn replace(&self, record: &impl Serialize) -> anyhow::Result<()> {
        let new_record = self.temporary.path().join("record");
        fs::write(&new_record, serde_json::to_string_pretty(record)? + "\n")?;
        for name in files_to_compare(&self.out)? {
            self.check_has_copy(&name)?;
        }
        if self.out.exists() {
            fs::rename(&self.out, self.temporary.path().join("old"))?;
        }
        fs::rename(&new_record, record_path(&self.out))?;
        fs::rename(self.folder(), &self.out)?;
        Ok(())
    }

    /// Fails unless the new tree or the input has the same file, so that nothing is lost with it.
    fn check_has_copy(&self, name: &Path) -> anyhow::Result<()> {
        let old = hash(&self.out.join(name))?;
        for folder in [&self.folder(), &self.input] {
            if hash(&folder.join(name)).is_ok_and(|hash| hash == old) {
                return Ok(());
            }
        }
        bail!(
            "its record has no hash to show that {} was not edited; {CURE}",
            name.display()
        )
    }
}

/// A path with its links resolved, though its last parts need not exist yet.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
        (result, ..) => result,
    }
}

/// Fails unless `out` holds only what hipkiln wrote there, as it wrote it. The result is the files
/// that its record names, but without a hash.
fn files_to_compare(out: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let record = Record::read(out)?;
    let mut unsure = Vec::new();
    if !out.exists() {
        return Ok(unsure);
    }
    ensure!(out.is_dir(), "it is a file; name a folder");
    for file in walk::files_below(out)? {
        let name = file.name;
        let path = out.join(&name);
        let text = name.display().to_string();
        let is_linked = path.canonicalize()? != path;
        let record = match &record {
            Some(record) if record.files.contains(&text) && !is_linked => record,
            _ => bail!("it holds {text}, which `hipkiln logic` did not write; {CURE}"),
        };
        match record.blake3.get(&text) {
            Some(written) => ensure!(
                *written == hash(&path)?,
                "{text} has been edited since `hipkiln logic` wrote it; save the edit and {CURE}"
            ),
            None => unsure.push(name),
        }
    }
    Ok(unsure)
}
