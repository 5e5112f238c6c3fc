//! Finds the journals of build scripts below a cargo target folder, as they appear.
//!
//! It walks the folders itself, as each must be watched before it is listed, and walkdir does not
//! promise to hand a folder over before it reads it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use hipkiln_engine::Error;
use hipkiln_engine::events::journal::SCRIPT_PREFIX;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Cargo writes much into these folders, and never a journal.
const BUSY_FOLDERS: [&str; 4] = ["deps", "incremental", ".fingerprint", "doc"];

/// The folder in which cargo runs the build scripts of the package around us.
pub fn cargo_folder() -> Result<PathBuf, Error> {
    if let Some(folder) = ask_cargo() {
        return Ok(folder);
    }
    if let Some(folder) = std::env::var_os("CARGO_TARGET_DIR") {
        return Ok(folder.into());
    }
    let cause = "`cargo metadata` finds no package here; run this in the package's folder, or \
                 name its target folder or a journal";
    Err(Error::Usage(cause.into()))
}

fn ask_cargo() -> Option<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let output = cargo.output().ok()?;
    let answer: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
    let build_folder = answer["build_directory"].as_str();
    let folder = build_folder.or(answer["target_directory"].as_str())?;
    Some(folder.into())
}

pub struct Finder {
    inotify: OwnedFd,
    /// A target folder or one journal. It may not exist yet.
    root: PathBuf,
    /// The path of each watch, by its number.
    watched: HashMap<i32, PathBuf>,
}

impl Finder {
    pub fn new(root: &Path) -> anyhow::Result<Finder> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("cannot watch files; raise fs.inotify.max_user_instances")?;
        let root = root.canonicalize().or_else(|_| std::path::absolute(root))?;
        Ok(Finder {
            inotify,
            root,
            watched: HashMap::new(),
        })
    }

    /// It is readable when [`Finder::changed`] may have something.
    pub fn inotify(&self) -> &OwnedFd {
        &self.inotify
    }

    /// Every journal that is there now.
    pub fn all(&mut self) -> anyhow::Result<Vec<PathBuf>> {
        // It starts above the root, which `cargo clean` removes and the next build makes again.
        let above = self.root.ancestors().skip(1).find(|folder| folder.is_dir());
        let mut found = Vec::new();
        self.visit(above.unwrap_or(&self.root).to_owned(), &mut found)?;
        Ok(found)
    }

    /// The journals that have been made or written to since the last call.
    pub fn changed(&mut self) -> anyhow::Result<Vec<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut paths = Vec::new();
        let mut has_lost_events = false;
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            };
            has_lost_events |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if event.events().contains(ReadFlags::IGNORED) {
                self.watched.remove(&event.wd());
            } else if let Some(watched) = self.watched.get(&event.wd()) {
                let mut path = watched.clone();
                if let Some(name) = event.file_name() {
                    path.push(OsStr::from_bytes(name.to_bytes()));
                }
                paths.push(path);
            }
        }

        let mut found = Vec::new();
        if has_lost_events {
            found = self.all()?;
        }
        for path in paths {
            self.visit(path, &mut found)?;
        }
        Ok(found)
    }

    fn visit(&mut self, path: PathBuf, found: &mut Vec<PathBuf>) -> anyhow::Result<()> {
        if self.may_be_journal(&path) && path.is_file() {
            // Only journals are watched for writes, so a compiler's output wakes nobody.
            self.watch(&path, WatchFlags::MODIFY)?;
            found.push(path);
        } else if self.may_lead_to_journal(&path) && path.is_dir() {
            // It is watched before it is listed, so that nothing falls between the two.
            self.watch(&path, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
            if let Ok(entries) = path.read_dir() {
                for entry in entries.flatten() {
                    self.visit(entry.path(), found)?;
                }
            }
        }
        Ok(())
    }

    fn watch(&mut self, path: &Path, flags: WatchFlags) -> anyhow::Result<()> {
        match inotify::add_watch(&self.inotify, path, flags) {
            Ok(number) => {
                self.watched.insert(number, path.into());
            }
            Err(Errno::NOSPC) => {
                let path = path.display();
                bail!("cannot watch {path}; raise fs.inotify.max_user_watches");
            }
            // It has gone again, or is not ours to read.
            Err(_) => {}
        }
        Ok(())
    }

    fn may_be_journal(&self, path: &Path) -> bool {
        if path == self.root {
            return true;
        }
        let name = path.file_name().unwrap_or_default().as_bytes();
        path.starts_with(&self.root) && name.starts_with(SCRIPT_PREFIX.as_bytes())
    }

    /// Cargo's layout is `[TRIPLE/]PROFILE/build/PACKAGE[/HASH]/out`.
    fn may_lead_to_journal(&self, folder: &Path) -> bool {
        let Ok(below) = folder.strip_prefix(&self.root) else {
            return self.root.starts_with(folder);
        };
        let names: Vec<&OsStr> = below.iter().collect();
        let Some(build) = names.iter().rposition(|name| *name == "build") else {
            let is_busy = BUSY_FOLDERS.iter().any(|it| names.contains(&it.as_ref()));
            return names.len() <= 3 && !is_busy;
        };
        let is_inside_out = names[build..names.len() - 1].contains(&"out".as_ref());
        names.len() - build <= 4 && !is_inside_out
    }
}
