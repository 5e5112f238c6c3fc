//! `hipkiln record`: lists the kernels and device variables that a program uses.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use hipkiln_engine::base::paths;
use hipkiln_engine::error::Doing;
use hipkiln_io::environment;
use hipkiln_jobs::Lock;
use tempfile::TempDir;

use crate::list;

const LIBRARY_NAME: &str = env!("LIBRARY_NAME");
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/", env!("LIBRARY_NAME")));

/// A run of a program whose uses are to be added to a list.
pub struct Recording {
    list: PathBuf,
    /// It lies beside the list, where the ranks on other nodes see it too.
    folder: TempDir,
}

/// What a recording has found.
pub struct Recorded {
    pub used: usize,
    /// Those of them that the list did not have.
    pub new: usize,
}

impl Recording {
    /// Makes the command record what it and its descendants use.
    pub fn start(list: &Path, command: &mut Command) -> anyhow::Result<Recording> {
        ensure!(!LIBRARY.is_empty(), "recording needs x86-64");
        let list = std::path::absolute(list)?;
        // A list that cannot be added to should show before a long run.
        open_to_append(&list)?;
        list::read_text(&paths::text(&list)?)?;
        let parent = list.with_file_name("");
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix(".hipkiln-record-").tempdir_in(&parent);
        let folder = folder.doing("make a folder in", &parent)?;

        let library = folder.path().join(LIBRARY_NAME);
        fs::write(&library, LIBRARY).doing("write", &library)?;
        ensure!(
            !library.to_string_lossy().contains([' ', ':', '$']),
            "no library can be preloaded from {}; put the list in a folder with no blank, `:` or \
             `$` in its path",
            parent.display()
        );
        // A profiler's library that came first would call ours as if it were HIP.
        let mut preloaded = OsString::from(library);
        if let Some(others) = environment::get("LD_PRELOAD") {
            preloaded.extend([":".into(), others]);
        }
        command.env("LD_PRELOAD", preloaded);
        command.env("HIPKILN_RECORD", folder.path());
        Ok(Recording { list, folder })
    }

    /// Adds the new names to the end of the list. Several ranks may do so at once.
    pub fn finish(self) -> anyhow::Result<Recorded> {
        let mut used = BTreeSet::new();
        for name in paths::names_in(self.folder.path()) {
            if name.ends_with(".used") {
                let path = self.folder.path().join(name);
                let text = fs::read(&path).doing("read", &path)?;
                used.extend(String::from_utf8_lossy(&text).lines().map(String::from));
            }
        }
        // Where a file system has no locks, a name may be listed twice.
        let _turn = Lock::wait(&self.list, 0);
        let text = list::read_text(&paths::text(&self.list)?)?;
        let listed: HashSet<&str> = list::lines(&text).collect();
        let new: Vec<&String> = used
            .iter()
            .filter(|it| !listed.contains(it.as_str()))
            .collect();
        let mut lines: String = new.iter().flat_map(|name| [name, "\n"]).collect();
        if !new.is_empty() && !text.is_empty() && !text.ends_with('\n') {
            lines.insert(0, '\n');
        }
        let written = open_to_append(&self.list)?.write_all(lines.as_bytes());
        written.with_context(|| format!("cannot write {}", self.list.display()))?;
        Ok(Recorded {
            used: used.len(),
            new: new.len(),
        })
    }
}

fn open_to_append(list: &Path) -> hipkiln_engine::Result<fs::File> {
    let file = OpenOptions::new().create(true).append(true).open(list);
    file.doing("write", list)
}
