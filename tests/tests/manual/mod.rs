//! The manual says what the product does: its tutorials run, its links lead somewhere, and its list
//! of variables is that of the source.

mod links;
mod variables;

mod full {
    mod tutorials;
}

use std::path::{Path, PathBuf};

/// All the files below a folder that have one of these extensions.
fn files(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, extensions));
        } else if path
            .extension()
            .is_some_and(|end| extensions.iter().any(|it| end == *it))
        {
            found.push(path);
        }
    }
    found
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
