//! Writes the library that `hipkiln::include_library!` embeds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hipkiln_jobs::format_size;
use hipkiln_object::Target;
use hipkiln_object::library::{Contents, Label, write_shelf};
use tempfile::NamedTempFile;

/// One module, built for one target.
pub(crate) struct Part {
    pub module: String,
    pub target: Target,
    pub path: PathBuf,
}

/// Writes `NAME.hipkiln` in `out_dir`, and returns warnings for the user.
///
/// Above `limit` compressed bytes, the code goes into the folder `NAME.kernels` beside it.
pub(crate) fn write(
    out_dir: &Path,
    name: &str,
    parts: &[Part],
    limit: u64,
) -> io::Result<Vec<String>> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for part in parts {
        by_target.entry(part.target).or_default().push(part);
    }
    let shelves = by_target
        .into_iter()
        .map(|(target, parts)| shelf(out_dir, target, parts));
    let (shelves, files): (Vec<_>, Vec<_>) = shelves.collect::<io::Result<_>>()?;
    let total: u64 = shelves.iter().map(|label| label.len).sum();
    let folder = std::path::absolute(out_dir.join(format!("{name}.kernels")))?;

    let mut contents = Contents {
        folder: String::new(),
        shelves,
    };
    let mut library = temporary(out_dir)?;
    let mut warnings = Vec::new();
    if total <= limit {
        library.write_all(&contents.to_bytes())?;
        for mut file in files {
            file.rewind()?;
            io::copy(&mut file, &mut library)?;
        }
    } else {
        contents.folder = folder.to_string_lossy().into();
        library.write_all(&contents.to_bytes())?;
        fs::create_dir_all(&folder)?;
        for (label, file) in contents.shelves.iter().zip(files) {
            replace(file, &folder.join(&label.file))?;
        }
        let size = |label: &Label| format!("{} {}", label.target, format_size(label.len));
        let sizes = hipkiln_engine::clang::targets::join(contents.shelves.iter().map(size));
        warnings.push(format!(
            "library `{name}` takes {total} bytes ({sizes}), over the {limit} that can be \
             embedded, so the program loads it from {}: install that folder beside the \
             executable, or name fewer targets",
            folder.display()
        ));
    }
    replace(library, &out_dir.join(format!("{name}.hipkiln")))?;
    remove_unused(&folder, &contents)?;
    Ok(warnings)
}

fn shelf(dir: &Path, target: Target, mut parts: Vec<&Part>) -> io::Result<(Label, NamedTempFile)> {
    parts.sort_by_key(|part| &part.module);
    let mut file = temporary(dir)?;
    let mut out = BufWriter::new(&mut file);
    write_shelf(
        &mut out,
        parts
            .iter()
            .map(|part| Ok((&*part.module, fs::read(&part.path)?))),
    )?;
    out.into_inner()?;
    let name = format!("{}{}", target.file_stem(), ending(file.path())?);
    Ok((
        Label {
            target,
            len: file.as_file().metadata()?.len(),
            file: name,
        },
        file,
    ))
}

/// How the name of a shelf with this file's content ends.
fn ending(path: &Path) -> io::Result<String> {
    Ok(format!("-{}.shelf", &hash(path)?.to_hex()[..32]))
}

/// A file that others may read, as it may be installed.
fn temporary(dir: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(dir)
}

fn hash(path: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new()
        .update_reader(File::open(path)?)?
        .finalize())
}

/// An unchanged file keeps its time, so that nothing is compiled again for it.
fn replace(new: NamedTempFile, path: &Path) -> io::Result<()> {
    if hash(path).ok() != Some(hash(new.path())?) {
        new.persist(path)?;
    }
    Ok(())
}

/// Removes the shelves of earlier builds.
fn remove_unused(folder: &Path, contents: &Contents) -> io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    let is_embedded = contents.folder.is_empty();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_used = !is_embedded && contents.shelves.iter().any(|label| name == *label.file);
        if !is_used && is_shelf(&entry.path()) {
            fs::remove_file(entry.path())?;
        }
    }
    if is_embedded {
        // It stays if it holds anything else.
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

fn is_shelf(path: &Path) -> bool {
    path.is_file() && ending(path).is_ok_and(|end| path.to_string_lossy().ends_with(&end))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use hipkiln_object::library::Shelf;

    use super::*;

    fn build(dir: &Path, code: &str, limit: u64) -> (Vec<String>, Vec<u8>) {
        let path = dir.join("code");
        fs::write(&path, code).unwrap();
        let part = |module: &str| Part {
            module: module.into(),
            target: Target::Host,
            path: path.clone(),
        };
        let warnings = write(dir, "lib", &[part("b"), part("a")], limit).unwrap();
        (warnings, fs::read(dir.join("lib.hipkiln")).unwrap())
    }

    #[test]
    fn a_library_is_replaced_only_when_it_changes() {
        let dir = tempfile::tempdir().unwrap();
        let inode = || fs::metadata(dir.path().join("lib.hipkiln")).unwrap().ino();
        build(dir.path(), "old", u64::MAX);
        let first = inode();
        build(dir.path(), "old", u64::MAX);
        assert_eq!(inode(), first);
        let (warnings, library) = build(dir.path(), "new", u64::MAX);
        let shelf = Shelf::parse(Contents::parse(&library).unwrap().1).unwrap();
        assert_eq!(
            (warnings, shelf.module("a").unwrap()),
            (vec![], Some(b"new".to_vec()))
        );
    }

    #[test]
    fn a_large_library_goes_into_a_folder_that_holds_only_the_latest_build() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("lib.kernels");
        build(dir.path(), "old", 10);
        let (warnings, library) = build(dir.path(), "new", 10);
        assert!(
            warnings[0].contains(folder.to_str().unwrap()),
            "{warnings:?}"
        );
        let (contents, embedded) = Contents::parse(&library).unwrap();
        assert_eq!(
            (embedded.len(), fs::read_dir(&folder).unwrap().count()),
            (0, 1)
        );
        let shelf = fs::read(folder.join(&contents.shelves[0].file)).unwrap();
        assert!(
            warnings[0].contains(&format!("(host {} B)", shelf.len())),
            "{warnings:?}"
        );
        assert_eq!(
            Shelf::parse(&shelf).unwrap().module("b").unwrap().unwrap(),
            b"new"
        );
        build(dir.path(), "new", u64::MAX);
        assert!(!folder.exists());
    }

    #[test]
    fn another_file_among_the_shelves_stays() {
        let dir = tempfile::tempdir().unwrap();
        let theirs = dir.path().join("lib.kernels/tuned.shelf");
        build(dir.path(), "old", 10);
        fs::write(&theirs, "theirs").unwrap();
        build(dir.path(), "new", 10);
        build(dir.path(), "new", u64::MAX);
        assert!(theirs.exists());
    }
}
