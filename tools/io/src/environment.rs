//! Reads the environment.

use std::ffi::OsString;
use std::path::PathBuf;

/// An empty variable counts as unset.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The first file of this name in a folder of `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&get("PATH")?)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
}
