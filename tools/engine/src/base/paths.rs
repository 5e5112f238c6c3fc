//! Paths as compilers spell them. They are text, and are never normalised.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::error::{Doing, Error, Result};

/// A path as text. It is an error if it is not UTF-8.
pub fn text(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => Err(Error::Usage(format!(
            "the path {} is not valid UTF-8: rename it",
            path.display()
        ))),
    }
}

/// The absolute path of the current folder.
pub fn current_dir() -> Result<String> {
    text(&std::env::current_dir().doing("find", "the current folder")?)
}

/// Reads a manifest or a file of flags. A list of 100,000 modules takes a tenth of the limit.
pub fn read_settings(path: &str) -> io::Result<String> {
    const MOST_MIB: u64 = 128;
    let mut file = File::open(path)?.take(MOST_MIB << 20);
    let text = io::read_to_string(&mut file);
    if file.limit() == 0 {
        let cause = format!("it is over the limit of {MOST_MIB} MiB");
        return Err(io::Error::other(cause));
    }
    text
}

/// `name` as seen from `folder`. An empty folder is the current one.
pub fn join(folder: &str, name: &str) -> String {
    if name.starts_with('/') || folder.is_empty() || folder == "." {
        name.to_owned()
    } else {
        [folder.trim_end_matches('/'), name].join("/")
    }
}

/// The folder of a path. It is empty for a bare name.
pub fn parent(path: &str) -> &str {
    match path.rfind('/') {
        Some(0) => "/",
        Some(slash) => &path[..slash],
        None => "",
    }
}

/// What follows the last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The file's name without its last extension.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// The name by which a search of `folder` finds `path`, if it does.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match without_dot(folder) {
        "" | "." if path.starts_with('/') => None,
        "" | "." => Some(path),
        folder => {
            let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
            rest.strip_prefix('/')
        }
    }
}

/// The relative path that leads from `folder` to `file`.
pub fn path_from(folder: &Path, file: &Path) -> PathBuf {
    let pairs = folder.components().zip(file.components());
    let shared = pairs.take_while(|(a, b)| a == b).count();
    let mut path = PathBuf::new();
    for _ in folder.components().skip(shared) {
        path.push(Component::ParentDir);
    }
    path.extend(file.components().skip(shared));
    path
}

/// The name of the folder `real` that a shell or a driver goes by: `pwd`, if that is one of them.
pub fn logical<'a>(real: &'a str, pwd: Option<&'a str>) -> &'a str {
    match pwd {
        Some(pwd) if pwd.starts_with('/') && canonical(pwd).as_deref() == Some(real) => pwd,
        _ => real,
    }
}

/// Compilers leave a leading `./` out of depfiles.
pub(crate) fn without_dot(mut path: &str) -> &str {
    while let Some(rest) = path.strip_prefix("./") {
        path = rest.trim_start_matches('/');
    }
    path
}

/// The absolute path without links, if the file exists and that path is UTF-8.
pub fn canonical(path: &str) -> Option<String> {
    let real = fs::canonicalize(path).ok()?;
    real.into_os_string().into_string().ok()
}

/// The sorted names in a folder; none if it cannot be read.
pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for entry in entries.flatten() {
        names.push(entry.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    names
}

/// Whether a regular file starts with these bytes.
pub fn starts_with(path: &str, magic: &[u8]) -> bool {
    if !Path::new(path).is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else {
        return false;
    };
    let mut start = vec![0; magic.len()];
    file.read_exact(&mut start).is_ok() && start == magic
}

/// Whether it is a regular file that someone may execute.
pub(crate) fn is_program(path: &str) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The file that a shell in `dir` would run for `program`, given this `PATH`.
pub fn which(program: &str, path: &str, dir: &str) -> Option<String> {
    let folders = if program.contains('/') { "" } else { path };
    folders
        .split(':')
        .map(|folder| join(dir, &join(folder, program)))
        .find(|file| is_program(file))
}

/// Whether these bytes hold a text, such as a path.
pub fn contains(haystack: &[u8], needle: &str) -> bool {
    memchr::memmem::find(haystack, needle.as_bytes()).is_some()
}
