//! The paths that commands have used, and what was at each when they first did.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Access, Location, Observer, Use};

/// Which of a command's calls are observed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    /// All of them.
    Everything,
    /// All but those with which the dynamic loader starts a program.
    AfterLoading,
}

/// What commands in one folder have done to files.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    /// A path is relative if a program has given it relative to the commands' folder.
    pub paths: HashMap<String, Sighting>,
    /// The files whose paths are not UTF-8, and whether each was there.
    pub raw_paths: Vec<(Vec<u8>, bool)>,
    /// Why some of their calls are missing.
    pub gap: Option<String>,
}

/// How one path was used.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sighting {
    /// What it led to before its first use.
    pub found: Found,
    /// How many calls have named it.
    pub uses: u32,
    /// Whether what it leads to was used, and not only a link at its end.
    pub is_followed: bool,
    /// The target of that link, if a program has asked.
    pub link: Option<PathBuf>,
    /// Whether it was opened only to be read or run.
    pub is_read: bool,
    /// Whether it was listed as a folder.
    pub is_listed: bool,
    /// Whether a program has asked to change it.
    pub is_written: bool,
}

/// What a path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Found {
    /// Nothing, or nothing that can be reached.
    Nothing,
    /// A folder.
    Folder,
    /// A plain file.
    File,
    /// A device, a pipe or a socket.
    Special,
}

impl Found {
    /// What is there now.
    pub fn at(path: &Path) -> Found {
        match fs::metadata(path) {
            Err(_) => Found::Nothing,
            Ok(found) if found.is_dir() => Found::Folder,
            Ok(found) if found.is_file() => Found::File,
            Ok(_) => Found::Special,
        }
    }
}

impl Observation {
    /// Adds what a later command has done.
    pub fn extend(&mut self, later: Observation) {
        for (path, new) in later.paths {
            match self.paths.entry(path) {
                Entry::Vacant(vacant) => _ = vacant.insert(new),
                Entry::Occupied(occupied) => {
                    let old = occupied.into_mut();
                    old.uses += new.uses;
                    old.is_followed |= new.is_followed;
                    old.is_read |= new.is_read;
                    old.is_listed |= new.is_listed;
                    old.is_written |= new.is_written;
                    old.link = old.link.take().or(new.link);
                }
            }
        }
        self.raw_paths.extend(later.raw_paths);
        self.gap = self.gap.take().or(later.gap);
    }
}

/// Makes the observation of one command.
pub(crate) struct Recorder {
    scope: Scope,
    /// The real path of the command's folder.
    folder: PathBuf,
    pub observation: Observation,
}

impl Recorder {
    pub fn new(scope: Scope, folder: Option<&Path>) -> io::Result<Recorder> {
        Ok(Recorder {
            scope,
            folder: fs::canonicalize(folder.unwrap_or(".".as_ref()))?,
            observation: Observation::default(),
        })
    }

    fn add(&mut self, location: Location, how: Use, follows: bool) {
        let full = location.path();
        // What a process learns of itself means something else here.
        if full.starts_with("/proc") && !follows {
            return;
        }
        let mut path = full.clone();
        if location.folder == self.folder {
            path = location
                .name
                .strip_prefix(".")
                .unwrap_or(&location.name)
                .into();
        }
        if path.as_os_str().is_empty() {
            path.push(".");
        }
        let path = match path.into_os_string().into_string() {
            Ok(path) => path,
            Err(raw) => {
                return self
                    .observation
                    .raw_paths
                    .push((raw.into_vec(), full.is_file()));
            }
        };
        let sighting = self
            .observation
            .paths
            .entry(path)
            .or_insert_with(|| Sighting {
                found: Found::at(&full),
                uses: 0,
                is_followed: false,
                link: None,
                is_read: false,
                is_listed: false,
                is_written: false,
            });
        sighting.uses += 1;
        sighting.is_followed |= follows || how == Use::Read;
        sighting.is_read |= how == Use::Read;
        sighting.is_listed |= how == Use::List;
        sighting.is_written |= how.writes();
        if !follows && !sighting.is_written {
            sighting.link = fs::read_link(&full).ok();
        }
    }
}

impl Observer for Recorder {
    fn note(&mut self, _thread: i32, access: Access) -> io::Result<()> {
        match access {
            Access::Path {
                location,
                how,
                follows,
            } => self.add(location, how, follows),
            Access::Rename { from, to, .. } => {
                self.add(from, Use::Remove, false);
                self.add(to, Use::Replace, false);
            }
            Access::Descriptor(_) => {}
        }
        Ok(())
    }

    fn scope(&self) -> Scope {
        self.scope
    }
}
