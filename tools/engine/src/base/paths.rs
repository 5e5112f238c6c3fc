//! Paths as compilers spell them. They are text, and are never normalised.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::error::{Doing, Error, Result};

pub fn text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        Error::Usage(format!(
            "the path {} is not valid UTF-8: rename it",
            path.display()
        ))
    })
}

pub fn current_dir() -> Result<String> {
    text(&std::env::current_dir().doing("find", "the current folder")?)
}

/// A manifest or a file of flags. A list of 100,000 modules takes a tenth of the limit.
pub fn read_settings(path: &str) -> std::io::Result<String> {
    const MOST_MIB: u64 = 128;
    let mut file = std::fs::File::open(path)?.take(MOST_MIB << 20);
    let text = std::io::read_to_string(&mut file);
    match file.limit() {
        0 => Err(std::io::Error::other(format!(
            "it is over the limit of {MOST_MIB} MiB"
        ))),
        _ => text,
    }
}

/// `name` as seen from `folder`. An empty folder is the current one.
pub fn join(folder: &str, name: &str) -> String {
    if name.starts_with('/') || folder.is_empty() || folder == "." {
        name.to_owned()
    } else {
        [folder.trim_end_matches('/'), name].join("/")
    }
}

pub fn parent(path: &str) -> &str {
    match path.rfind('/') {
        Some(0) => "/",
        Some(slash) => &path[..slash],
        None => "",
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The name by which a search of `folder` finds `path`, if it does.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match without_dot(folder) {
        "" | "." => Some(path).filter(|path| !path.starts_with('/')),
        folder => path
            .strip_prefix(folder.trim_end_matches('/'))?
            .strip_prefix('/'),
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
pub fn without_dot(mut path: &str) -> &str {
    while let Some(rest) = path.strip_prefix("./") {
        path = rest.trim_start_matches('/');
    }
    path
}

pub fn canonical(path: &str) -> Option<String> {
    std::fs::canonicalize(path)
        .ok()?
        .into_os_string()
        .into_string()
        .ok()
}

/// The sorted names in a folder; none if it cannot be read.
pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .map(|e| e.file_name().to_string_lossy().into())
        .collect();
    names.sort();
    names
}

/// Whether a regular file starts with these bytes.
pub fn starts_with(path: &str, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    Path::new(path).is_file()
        && std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
        && start == magic
}

pub fn is_program(path: &str) -> bool {
    std::fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The file that a shell in `dir` would run for `program`, given this `PATH`.
pub fn which(program: &str, path: &str, dir: &str) -> Option<String> {
    let folders = if program.contains('/') { "" } else { path };
    folders
        .split(':')
        .map(|folder| join(dir, &join(folder, program)))
        .find(|file| is_program(file))
}

pub fn contains(haystack: &[u8], needle: &str) -> bool {
    memchr::memmem::find(haystack, needle.as_bytes()).is_some()
}

pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}
