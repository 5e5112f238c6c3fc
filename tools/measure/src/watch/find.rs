//! Finds the journals of build scripts below a cargo target folder, as they appear.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow};
use hipkiln_engine::Error;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// What a build script's journal is called, before its library's name.
pub const PREFIX: &str = ".hipkiln-journal-";

/// The folder in which cargo runs the build scripts of the package around us.
pub fn cargo_folder() -> anyhow::Result<PathBuf> {
    let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
    let asked = Command::new(cargo)
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output();
    let answer = asked
        .ok()
        .and_then(|output| serde_json::from_slice(&output.stdout).ok());
    let folder = answer.and_then(|answer: serde_json::Value| {
        ["build_directory", "target_directory"]
            .iter()
            .find_map(|key| answer[key].as_str().map(Into::into))
    });
    let cause = "`cargo metadata` finds no package here; run this in the package's folder, or \
                 name its target folder or a journal";
    let named = || std::env::var_os("CARGO_TARGET_DIR").map(Into::into);
    Ok(folder.or_else(named).ok_or(Error::Usage(cause.into()))?)
}

pub struct Finder {
    pub inotify: OwnedFd,
    /// A target folder or one journal. It may not exist yet.
    root: PathBuf,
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

    /// Every journal that is there now.
    pub fn all(&mut self) -> anyhow::Result<Vec<PathBuf>> {
        // From above the root, which `cargo clean` removes and the next build makes again.
        let above = self.root.ancestors().skip(1).find(|folder| folder.is_dir());
        let mut found = Vec::new();
        self.visit(above.unwrap_or(&self.root).to_owned(), &mut found)?;
        Ok(found)
    }

    /// The journals that have been made or written to since the last call.
    pub fn changed(&mut self) -> anyhow::Result<Vec<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let (mut paths, mut lost) = (Vec::new(), false);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            lost |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if event.events().contains(ReadFlags::IGNORED) {
                self.watched.remove(&event.wd());
            } else if let Some(watched) = self.watched.get(&event.wd()) {
                let name = event
                    .file_name()
                    .map(|name| OsStr::from_bytes(name.to_bytes()));
                paths.push(name.map_or(watched.clone(), |name| watched.join(name)));
            }
        }
        let mut found = if lost { self.all()? } else { Vec::new() };
        paths
            .into_iter()
            .try_for_each(|path| self.visit(path, &mut found))?;
        Ok(found)
    }

    fn visit(&mut self, path: PathBuf, found: &mut Vec<PathBuf>) -> anyhow::Result<()> {
        let named = path
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
        if (named && path.starts_with(&self.root) || path == self.root) && path.is_file() {
            // Only journals are watched for writes, so a compiler's output wakes nobody.
            self.watch(&path, WatchFlags::MODIFY)?;
            found.push(path);
        } else if self.may_lead_to_journal(&path) && path.is_dir() {
            // Watched before it is listed, so that nothing falls between the two.
            self.watch(&path, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
            for entry in path.read_dir().into_iter().flatten().flatten() {
                self.visit(entry.path(), found)?;
            }
        }
        Ok(())
    }

    fn watch(&mut self, path: &Path, flags: WatchFlags) -> anyhow::Result<()> {
        match inotify::add_watch(&self.inotify, path, flags) {
            Ok(id) => drop(self.watched.insert(id, path.into())),
            Err(Errno::NOSPC) => {
                return Err(anyhow!(
                    "cannot watch {}; raise fs.inotify.max_user_watches",
                    path.display()
                ));
            }
            // It has gone again, or is not ours to read.
            Err(_) => {}
        }
        Ok(())
    }

    /// Cargo's layout is `[TRIPLE/]PROFILE/build/PACKAGE[/HASH]/out`.
    fn may_lead_to_journal(&self, folder: &Path) -> bool {
        let Ok(below) = folder.strip_prefix(&self.root) else {
            return self.root.starts_with(folder);
        };
        let names: Vec<&OsStr> = below.iter().collect();
        let busy = |name: &&OsStr| {
            ["deps", "incremental", ".fingerprint", "doc"]
                .iter()
                .any(|busy| name == busy)
        };
        match names.iter().rposition(|name| *name == "build") {
            Some(at) => {
                names.len() - at <= 4 && !names[at..names.len() - 1].contains(&"out".as_ref())
            }
            None => names.len() <= 3 && !names.iter().any(busy),
        }
    }
}
