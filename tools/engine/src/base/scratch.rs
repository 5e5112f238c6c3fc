//! Space for what passes between jobs. It is never inside the cache, so neither eviction nor a
//! full cache disk can take a file away from a running build.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use hipkiln_jobs::TemporaryFolder;

use crate::base::paths;
use crate::error::{Doing, Result};

/// How the name of a scratch folder starts.
pub const PREFIX: &str = ".hipkiln-scratch-";

/// A folder that is made when it is first needed, and removed when this is dropped.
pub struct Scratch {
    parent: PathBuf,
    folder: OnceLock<Result<(String, TemporaryFolder)>>,
    /// Its path without links, by which g++ may name a file in it.
    real: OnceLock<Option<String>>,
    numbers: AtomicU64,
}

impl Scratch {
    /// The folder will be made in `parent`.
    pub(crate) fn new(parent: PathBuf) -> Scratch {
        Scratch {
            parent,
            folder: OnceLock::new(),
            real: OnceLock::new(),
            numbers: AtomicU64::new(0),
        }
    }

    /// Its absolute path.
    pub fn folder(&self) -> Result<&str> {
        match self.folder.get_or_init(|| self.create()) {
            Ok((path, _)) => Ok(path),
            Err(error) => Err(error.clone()),
        }
    }

    /// Whether a path is in it.
    pub(crate) fn holds(&self, path: &str) -> bool {
        let Ok(folder) = self.folder() else {
            return false;
        };
        let real = self.real.get_or_init(|| paths::canonical(folder));
        let path = Path::new(path);
        path.starts_with(folder) || real.as_ref().is_some_and(|real| path.starts_with(real))
    }

    fn create(&self) -> Result<(String, TemporaryFolder)> {
        // In an output folder, the next build removes what a killed one has left.
        let folder = if self.parent == std::env::temp_dir() {
            TemporaryFolder::new(PREFIX)
        } else {
            TemporaryFolder::new_in(&self.parent, PREFIX)
        };
        let folder = folder.doing("write to", &self.parent)?;
        Ok((paths::text(folder.path())?, folder))
    }

    /// A number that it gives out only once.
    pub(crate) fn number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// A new, empty set of files in it.
    pub fn files(&self) -> Result<Files> {
        Ok(Files {
            stem: format!("{}/{}", self.folder()?, self.number()),
            given: Vec::new(),
        })
    }
}

/// Some files in the scratch folder, which are removed when this is dropped.
pub struct Files {
    stem: String,
    given: Vec<String>,
}

impl Files {
    /// An absolute path that nothing else uses.
    pub fn path(&mut self, name: &str) -> String {
        let path = format!("{}-{name}", self.stem);
        self.given.push(path.clone());
        path
    }

    /// A path for the output of each of `count` steps.
    pub fn numbered(&mut self, count: usize, suffix: &str) -> Vec<String> {
        (0..count)
            .map(|number| self.path(&format!("{number}.{suffix}")))
            .collect()
    }

    /// Writes a file, and returns its path.
    pub fn write(&mut self, name: &str, bytes: impl AsRef<[u8]>) -> Result<String> {
        let path = self.path(name);
        fs::write(&path, bytes).doing("write", &path)?;
        Ok(path)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        // Whatever cannot be removed now goes with the whole folder.
        for path in &self.given {
            if fs::remove_file(path).is_err_and(|e| e.kind() == io::ErrorKind::IsADirectory) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}
