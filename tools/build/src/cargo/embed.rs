//! Writes the library that `hipkiln::include_library!` embeds. It has an archive for each target.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use hipkiln_engine::base::atomic::temporary_in;
use hipkiln_engine::base::digest::Digest;
use hipkiln_jobs::format_size;
use hipkiln_object::Target;
use hipkiln_object::library::{ArchiveEntry, Contents, Limit, write_archive, write_limits};
use tempfile::NamedTempFile;

use crate::request::module::Module;

/// One module, built for one target.
pub(super) struct Part<'a> {
    pub module: &'a str,
    pub target: Target,
    pub path: PathBuf,
}

/// The code of all modules for one target, in a temporary file.
struct Archive {
    target: Target,
    file: NamedTempFile,
    bytes: u64,
    /// Its name outside the library, which holds a hash of its content.
    name: String,
}

/// Writes `NAME.hipkiln` in `out_dir`.
///
/// Above `limit` compressed bytes, the code goes into the folder `NAME.kernels` beside it, and a
/// warning for the user is returned.
pub(super) fn write(
    out_dir: &Path,
    name: &str,
    parts: &[Part],
    modules: &[Module],
    limit: u64,
) -> io::Result<Option<String>> {
    let limits = write_limits(&limits_of(modules));
    let archives = pack_all(out_dir, parts)?;
    let path = out_dir.join(format!("{name}.hipkiln"));
    let folder = std::path::absolute(out_dir.join(format!("{name}.kernels")))?;
    let mut library = temporary_in(out_dir)?;

    let total: u64 = archives.iter().map(|archive| archive.bytes).sum();
    if total <= limit {
        library.write_all(&table_of_contents(&archives, ""))?;
        for mut archive in archives {
            archive.file.rewind()?;
            io::copy(&mut archive.file, &mut library)?;
        }
        library.write_all(&limits)?;
        replace(library, &path)?;
        remove_archives(&folder, &[])?;
        // It stays if it holds anything else.
        let _ = fs::remove_dir(folder);
        return Ok(None);
    }

    library.write_all(&table_of_contents(&archives, &folder.to_string_lossy()))?;
    library.write_all(&limits)?;
    fs::create_dir_all(&folder)?;
    let mut sizes = Vec::new();
    let mut names = Vec::new();
    for archive in archives {
        replace(archive.file, &folder.join(&archive.name))?;
        sizes.push(format!("{} {}", archive.target, format_size(archive.bytes)));
        names.push(archive.name);
    }
    replace(library, &path)?;
    remove_archives(&folder, &names)?;
    Ok(Some(format!(
        "library `{name}` takes {total} bytes ({}), over the {limit} that can be embedded, so the \
         program loads it from {}: install that folder beside the executable, or name fewer \
         targets",
        sizes.join(", "),
        folder.display()
    )))
}

/// The variants of a module are neighbours, and share its patterns.
fn limits_of(modules: &[Module]) -> Vec<Limit<'_>> {
    let mut limits = Vec::new();
    for group in modules.chunk_by(|a, b| a.settings.only == b.settings.only) {
        if let Some(patterns) = &group[0].settings.only {
            let modules = group.iter().map(|module| &*module.name).collect();
            limits.push(Limit { patterns, modules });
        }
    }
    limits
}

fn pack_all(dir: &Path, parts: &[Part]) -> io::Result<Vec<Archive>> {
    let mut by_target: BTreeMap<Target, Vec<&Part>> = BTreeMap::new();
    for part in parts {
        by_target.entry(part.target).or_default().push(part);
    }
    let mut archives = Vec::new();
    for (target, mut parts) in by_target {
        parts.sort_by_key(|part| part.module);
        archives.push(pack(dir, target, &parts)?);
    }
    Ok(archives)
}

fn pack(dir: &Path, target: Target, parts: &[&Part]) -> io::Result<Archive> {
    let mut file = temporary_in(dir)?;
    let mut out = BufWriter::new(&mut file);
    let modules = parts
        .iter()
        .map(|part| Ok((part.module, fs::read(&part.path)?)));
    write_archive(&mut out, modules)?;
    out.into_inner()?;
    Ok(Archive {
        target,
        bytes: file.as_file().metadata()?.len(),
        name: target.file_stem() + &name_ending(file.path())?,
        file,
    })
}

/// The start of the library. `folder` is empty if the archives follow it.
fn table_of_contents(archives: &[Archive], folder: &str) -> Vec<u8> {
    let labels = archives.iter().map(|archive| ArchiveEntry {
        target: archive.target,
        len: archive.bytes,
        file: archive.name.clone(),
    });
    let contents = Contents {
        folder: folder.into(),
        archives: labels.collect(),
    };
    contents.to_bytes()
}

/// How the name of an archive with this file's content ends.
fn name_ending(path: &Path) -> io::Result<String> {
    Ok(format!("-{:.32}.shelf", Digest::of_file(path)?))
}

/// An unchanged file keeps its time, so that nothing is compiled again for it.
fn replace(new: NamedTempFile, path: &Path) -> io::Result<()> {
    if Digest::of_file(path).ok() != Some(Digest::of_file(new.path())?) {
        new.persist(path)?;
    }
    Ok(())
}

/// Removes the archives of earlier builds, which are all but those with these names.
fn remove_archives(folder: &Path, kept: &[String]) -> io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_kept = kept.iter().any(|name| entry.file_name() == name.as_str());
        if !is_kept && is_archive(&entry.path()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Only a file of ours has the hash of its content in its name.
fn is_archive(path: &Path) -> bool {
    path.is_file() && name_ending(path).is_ok_and(|end| path.to_string_lossy().ends_with(&end))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use hipkiln_object::library::Archive;

    use super::*;

    /// The warning, and the library.
    fn build(dir: &Path, code: &str, limit: u64) -> (Option<String>, Vec<u8>) {
        let path = dir.join("code");
        fs::write(&path, code).unwrap();
        let part = |module| Part {
            module,
            target: Target::Host,
            path: path.clone(),
        };
        let warning = write(dir, "lib", &[part("b"), part("a")], &[], limit).unwrap();
        (warning, fs::read(dir.join("lib.hipkiln")).unwrap())
    }

    fn code_in(archive: &[u8], module: &str) -> Vec<u8> {
        let archive = Archive::parse(archive).unwrap();
        archive.module(module).unwrap().unwrap()
    }

    #[test]
    fn a_library_is_replaced_only_when_it_changes() {
        let dir = tempfile::tempdir().unwrap();
        let inode = || fs::metadata(dir.path().join("lib.hipkiln")).unwrap().ino();
        build(dir.path(), "old", u64::MAX);
        let first = inode();
        build(dir.path(), "old", u64::MAX);
        assert_eq!(inode(), first);

        let (warning, library) = build(dir.path(), "new", u64::MAX);
        let (contents, rest) = Contents::parse(&library).unwrap();
        let (embedded, _) = contents.split(rest).unwrap();
        assert_eq!(warning, None);
        assert_eq!(code_in(embedded[0], "a"), b"new");
    }

    #[test]
    fn a_large_library_goes_into_a_folder_that_holds_only_the_latest_build() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("lib.kernels");
        build(dir.path(), "old", 10);
        let (warning, library) = build(dir.path(), "new", 10);
        let (contents, rest) = Contents::parse(&library).unwrap();
        assert_eq!(rest, write_limits(&[]));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let archive = fs::read(folder.join(&contents.archives[0].file)).unwrap();
        assert_eq!(code_in(&archive, "b"), b"new");
        let warning = warning.unwrap();
        let size = format!("(host {} B)", archive.len());
        assert!(warning.contains(folder.to_str().unwrap()), "{warning}");
        assert!(warning.contains(&size), "{warning}");

        build(dir.path(), "new", u64::MAX);
        assert!(!folder.exists());
    }

    #[test]
    fn another_file_among_the_archives_stays() {
        let dir = tempfile::tempdir().unwrap();
        let theirs = dir.path().join("lib.kernels/tuned.shelf");
        build(dir.path(), "old", 10);
        fs::write(&theirs, "theirs").unwrap();
        build(dir.path(), "new", 10);
        build(dir.path(), "new", u64::MAX);
        assert!(theirs.exists());
    }
}
