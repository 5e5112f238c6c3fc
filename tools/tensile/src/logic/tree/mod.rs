//! Reads every file below a folder, within the pool's tokens, and writes what is left of each.

pub mod staging;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hipkiln_jobs::{Event, Needs, Pool};

use crate::logic::prune::choices::Selection;
use crate::logic::prune::{Content, Pruned, prune};
use crate::logic::yaml::Unread;
use hipkiln_io::{input, output};

/// The memory that a file takes while it is read, for each of its bytes. Tables take the most.
const MEMORY_PER_BYTE: u64 = 16;

pub struct File {
    /// Its path below the folder.
    pub name: PathBuf,
    /// What it holds, or why it is copied unread.
    pub logic: Result<Pruned, String>,
    /// The [`hash`] of its copy, if one was written.
    pub written: Option<String>,
}

impl File {
    pub fn is_kept(&self) -> bool {
        !self
            .logic
            .as_ref()
            .is_ok_and(|logic| logic.dropped.is_some())
    }
}

/// The files in order of their names. With `out`, those that stay are also written there.
pub fn read(
    folder: &Path,
    selection: &Selection,
    out: Option<&Path>,
    pool: &Pool,
) -> anyhow::Result<Vec<File>> {
    let mut names = Vec::new();
    list(folder, Path::new(""), &mut Vec::new(), &mut names)?;
    let mut files = pool.run(
        |name: &PathBuf, _| read_file(folder, name, selection, out),
        |queue| {
            for (name, bytes) in names {
                let mut needs = Needs::default();
                needs.memory = Some(bytes.saturating_mul(MEMORY_PER_BYTE));
                queue.push(name, needs);
            }
            let mut files = Vec::new();
            while let Some(event) = queue.wait().map_err(hipkiln_engine::Error::from)? {
                match event {
                    Event::Finished { result, .. } => files.push(result?),
                    Event::Waiting(text) => output::tell(format_args!("hipkiln: {text}")),
                    _ => {}
                }
            }
            anyhow::Ok(files)
        },
    )?;
    files.sort_by(|first, second| first.name.cmp(&second.name));
    Ok(files)
}

/// Adds the name and length of each file below `root/name`. It follows links, as the generators do.
pub fn list(
    root: &Path,
    name: &Path,
    above: &mut Vec<PathBuf>,
    names: &mut Vec<(PathBuf, u64)>,
) -> anyhow::Result<()> {
    let folder = root.join(name);
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let real = folder
        .canonicalize()
        .with_context(|| cannot_read(&folder))?;
    ensure!(
        !above.contains(&real),
        "{} links to a folder above it; remove it",
        folder.display()
    );
    above.push(real);
    for entry in fs::read_dir(&folder).with_context(|| cannot_read(&folder))? {
        let entry = entry.with_context(|| cannot_read(&folder))?;
        let (path, name) = (entry.path(), name.join(entry.file_name()));
        let metadata = path.metadata().with_context(|| cannot_read(&path))?;
        if metadata.is_dir() {
            list(root, &name, above, names)?;
        } else {
            ensure!(
                metadata.is_file(),
                "{} is not a plain file; move it away",
                path.display()
            );
            names.push((name, metadata.len()));
        }
    }
    above.pop();
    Ok(())
}

fn read_file(
    folder: &Path,
    name: &Path,
    selection: &Selection,
    out: Option<&Path>,
) -> anyhow::Result<File> {
    let path = folder.join(name);
    let cannot_read = || format!("cannot read {}", path.display());
    let is_yaml = name
        .extension()
        .is_some_and(|end| end == "yaml" || end == "yml");
    let is_hidden = name
        .iter()
        .any(|part| part.as_encoded_bytes().starts_with(b"."));
    let (logic, content) = if is_hidden || !is_yaml {
        (
            Err("the generators do not read a file of that name".into()),
            Content::Unchanged,
        )
    } else {
        let bytes = input::read(&path, |_| Ok(())).with_context(cannot_read)?;
        input::ensure_memory(bytes.len() * MEMORY_PER_BYTE as usize).with_context(cannot_read)?;
        match prune(&bytes, selection) {
            Ok((pruned, content)) => (Ok(pruned), content),
            Err(Unread::Unknown(cause)) => (Err(cause), Content::Unchanged),
            Err(Unread::Damaged { line, cause }) => bail!(
                "{}:{line}: {}; restore the file from its source, or move it out of the folder",
                path.display(),
                output::printable(&cause)
            ),
        }
    };
    let mut file = File {
        name: name.into(),
        logic,
        written: None,
    };
    if let (Some(out), true) = (out, file.is_kept()) {
        let copy = out.join(name);
        let written = write(&path, &copy, content).and_then(|()| hash(&copy));
        let cannot_write = || format!("cannot write the copy of {}", path.display());
        file.written = Some(written.with_context(cannot_write)?);
    }
    Ok(file)
}

/// The BLAKE3 hash of a file's content.
pub fn hash(path: &Path) -> std::io::Result<String> {
    Ok(blake3::Hasher::new()
        .update_reader(fs::File::open(path)?)?
        .finalize()
        .to_string())
}

fn write(original: &Path, path: &Path, content: Content) -> std::io::Result<()> {
    let create =
        || fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::File::create(path));
    match content {
        Content::None => Ok(()),
        // Unlike `fs::copy`, this does not pass on the permissions of a read-only source.
        Content::Unchanged => {
            std::io::copy(&mut fs::File::open(original)?, &mut create()?).map(drop)
        }
        Content::Thinned(text) => std::io::Write::write_all(&mut create()?, text.as_bytes()),
    }
}
