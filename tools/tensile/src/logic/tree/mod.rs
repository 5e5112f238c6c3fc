//! Reads every file below a folder, within the pool's tokens, and writes what is left of each.

pub mod record;
pub mod staging;
mod walk;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use hipkiln_engine::Error;
use hipkiln_io::{input, output};
use hipkiln_jobs::{Event, Needs, Pool, Queue};

use crate::logic::prune::choices::Selection;
use crate::logic::prune::{Content, Pruned, prune};
use crate::logic::yaml::ReadError;

/// The memory that a file takes while it is read, for each of its bytes. Tables take the most.
const MEMORY_PER_BYTE: u64 = 16;

pub struct TreeFile {
    /// Its path below the folder.
    pub name: PathBuf,
    /// What it holds, or why it is copied unread.
    pub logic: Result<Pruned, String>,
    /// The [`record::hash`] of its copy, if one was written.
    pub written: Option<String>,
}

/// The files in order of their names. With `out`, those that stay are also written there.
pub fn read(
    folder: &Path,
    selection: &Selection,
    out: Option<&Path>,
    pool: &Pool,
) -> anyhow::Result<Vec<TreeFile>> {
    let listed = walk::files_below(folder)?;
    let mut files = pool.run(
        |name: &PathBuf, _| read_file(folder, name, selection, out),
        |queue| read_all(queue, listed),
    )?;
    files.sort_by(|first, second| first.name.cmp(&second.name));
    Ok(files)
}

fn read_all(
    queue: &mut Queue<PathBuf, anyhow::Result<TreeFile>>,
    listed: Vec<walk::Listed>,
) -> anyhow::Result<Vec<TreeFile>> {
    for file in listed {
        let mut needs = Needs::default();
        needs.memory = Some(file.bytes.saturating_mul(MEMORY_PER_BYTE));
        queue.push(file.name, needs);
    }
    let mut files = Vec::new();
    while let Some(event) = queue.wait().map_err(Error::from)? {
        match event {
            Event::Finished { result, .. } => files.push(result?),
            Event::Waiting(text) => output::tell(format_args!("hipkiln: {text}")),
            _ => {}
        }
    }
    Ok(files)
}

fn read_file(
    folder: &Path,
    name: &Path,
    selection: &Selection,
    out: Option<&Path>,
) -> anyhow::Result<TreeFile> {
    let path = folder.join(name);
    let (logic, content) = if is_read_by_generators(name) {
        read_logic(&path, selection)?
    } else {
        let cause = "the generators do not read a file of that name";
        (Err(cause.into()), Content::Unchanged)
    };
    let mut written = None;
    if let Some(out) = out {
        written = write_copy(&path, &out.join(name), content)
            .with_context(|| format!("cannot write the copy of {}", path.display()))?;
    }
    Ok(TreeFile {
        name: name.into(),
        logic,
        written,
    })
}

fn is_read_by_generators(name: &Path) -> bool {
    let is_yaml = name
        .extension()
        .is_some_and(|end| end == "yaml" || end == "yml");
    let is_hidden = name
        .iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."));
    is_yaml && !is_hidden
}

/// A file's [`TreeFile::logic`], and what the output has for it.
fn read_logic(
    path: &Path,
    selection: &Selection,
) -> anyhow::Result<(Result<Pruned, String>, Content)> {
    let cannot_read = || format!("cannot read {}", path.display());
    let bytes = input::read(path, |_| Ok(())).with_context(cannot_read)?;
    input::ensure_memory(bytes.len() * MEMORY_PER_BYTE as usize).with_context(cannot_read)?;
    match prune(&bytes, selection) {
        Ok((pruned, content)) => Ok((Ok(pruned), content)),
        Err(ReadError::Unknown(cause)) => Ok((Err(cause), Content::Unchanged)),
        Err(ReadError::Damaged { line, cause }) => bail!(
            "{}:{line}: {}; restore the file from its source, or move it out of the folder",
            path.display(),
            output::printable(&cause)
        ),
    }
}

/// Gives the hash of the copy, unless the file is dropped.
fn write_copy(original: &Path, copy: &Path, content: Content) -> io::Result<Option<String>> {
    match content {
        Content::Dropped => return Ok(None),
        Content::Unchanged => {
            // Unlike `fs::copy`, this does not pass on the permissions of a read-only source.
            io::copy(&mut File::open(original)?, &mut create(copy)?)?;
        }
        Content::Thinned(text) => create(copy)?.write_all(text.as_bytes())?,
    }
    Ok(Some(record::hash(copy)?))
}

fn create(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.with_file_name(""))?;
    File::create(path)
}
