//! The output folder, and the ledger that lets a build see quickly that nothing has changed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use hipkiln_object::{Target, bundle};
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::digest::{Digest, Key};
use crate::engine::Engine;
use crate::error::Doing;
use crate::inputs::{Remembered, Stamp};
use crate::paths::{self, join};
use crate::{Result, atomic};

/// How the name of a scratch folder starts.
const SCRATCH: &str = ".hipkiln-scratch-";

/// The folder, which is this build's alone while this lives. Its scratch folder goes with it.
pub(crate) struct Folder {
    pub path: String,
    pub scratch: String,
    _lock: Option<File>,
}

impl Folder {
    /// Waits for any other build into the same folder, after calling `waiting`.
    pub fn claim(path: String, waiting: impl FnOnce()) -> Result<Folder> {
        fs::create_dir_all(&path).doing("create the output folder", &path)?;
        let lock = File::open(&path).doing("open", &path)?;
        // Some network file systems have no locks. Each file still arrives whole there.
        if flock(&lock, FlockOperation::NonBlockingLockExclusive)
            == Err(rustix::io::Errno::WOULDBLOCK)
        {
            waiting();
            let _ = rustix::io::retry_on_intr(|| flock(&lock, FlockOperation::LockExclusive));
        }
        // The children of a killed build may still be writing to its scratch folder.
        for name in paths::names_in(&path).iter().filter(|name| name.starts_with(SCRATCH)) {
            let _ = fs::remove_dir_all(join(&path, name));
        }
        Folder::with_scratch(path.clone(), path.as_ref(), Some(lock))
    }

    /// For a build that leaves the folder as it is.
    pub fn unclaimed(path: String) -> Result<Folder> {
        Folder::with_scratch(path, &std::env::temp_dir(), None)
    }

    fn with_scratch(path: String, parent: &Path, lock: Option<File>) -> Result<Folder> {
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH)
            .tempdir_in(parent)
            .doing("write to", parent)?;
        let scratch = std::path::absolute(scratch.keep()).doing("find", parent)?;
        Ok(Folder { path, scratch: paths::text(&scratch)?, _lock: lock })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

/// An output file as it was left, and what it was made from.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Line {
    key: Digest,
    facts: Option<Digest>,
    output: Digest,
    stamp: Stamp,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// By a short hash of the file's name. The stamp tells two files of one hash apart.
    lines: HashMap<u64, Line>,
    pub inputs: Remembered,
}

impl Ledger {
    fn key(folder: &Folder) -> Digest {
        Key::new("ledger").with(&folder.path).finish()
    }

    pub fn load(cache: &Cache, folder: &Folder) -> Ledger {
        cache.record(Ledger::key(folder)).unwrap_or_default()
    }
}

pub(crate) struct Outputs<'a> {
    folder: &'a Folder,
    ledger: Ledger,
    changed: bool,
    /// Nothing is written.
    dry: bool,
}

pub(crate) fn code_name(module: &str, target: Target) -> String {
    format!("{module}/{}.co", target.file_stem())
}

fn bundle_name(module: &str) -> String {
    format!("{module}.hipfb")
}

fn line_id(name: &str) -> u64 {
    Digest::of(name.as_bytes()).short()
}

impl<'a> Outputs<'a> {
    pub fn new(folder: &'a Folder, ledger: Ledger, dry: bool) -> Outputs<'a> {
        Outputs { folder, ledger, changed: false, dry }
    }

    fn path(&self, name: &str) -> String {
        join(&self.folder.path, name)
    }

    /// Where a generator's files stay, so that messages about them can be followed.
    pub fn generated(&self, module: &str, target: Target) -> String {
        let root = if self.dry { &self.folder.scratch } else { &self.folder.path };
        format!("{root}/.generated/{module}/{}", target.file_stem())
    }

    /// The hash of a file that was made under `key`, if it and its facts are as they were.
    pub fn current(&self, engine: &Engine, name: &str, key: Digest, dir: &str) -> Option<Digest> {
        let line = self.ledger.lines.get(&line_id(name)).filter(|line| line.key == key)?;
        let intact = fs::metadata(self.path(name)).is_ok_and(|file| Stamp::of(&file) == line.stamp);
        (intact && line.facts.is_none_or(|facts| engine.inputs.broken(facts, dir).is_none()))
            .then_some(line.output)
    }

    /// Writes a code object. `stored` is its key and facts, if those alone may vouch for it.
    pub fn put_code(
        &mut self,
        module: &str,
        target: Target,
        bytes: &[u8],
        stored: Option<(Digest, Digest)>,
    ) -> Result<()> {
        let name = code_name(module, target);
        if self.dry {
            return Ok(());
        }
        if !self.holds(&name, bytes) {
            // However the build ends, the bundle must not be older than its parts.
            self.remove(&bundle_name(module))?;
            self.write(&name, bytes)?;
        }
        self.enter(&name, bytes, stored.map(|(key, facts)| (key, Some(facts))))
    }

    /// Removes what a failed job would otherwise leave looking current.
    pub fn discard(&mut self, module: &str, target: Target) -> Result<()> {
        self.remove(&bundle_name(module))?;
        self.remove(&code_name(module, target))
    }

    /// Bundles a module's code objects, and removes those of targets that it no longer has.
    pub fn complete(
        &mut self,
        engine: &Engine,
        module: &str,
        built: &[(Target, Digest)],
    ) -> Result<()> {
        let name = bundle_name(module);
        let key = built
            .iter()
            .fold(Key::new("bundle"), |key, (target, code)| key.with(target.to_string()).with(code))
            .finish();
        if self.dry || self.current(engine, &name, key, "").is_some() {
            return Ok(());
        }
        for file in paths::names_in(self.path(module)) {
            let target = file.strip_suffix(".co").and_then(|stem| stem.parse::<Target>().ok());
            if target.is_some_and(|target| built.iter().all(|(kept, _)| *kept != target)) {
                self.remove(&join(module, &file))?;
            }
        }
        let mut codes = Vec::new();
        for amd in built.iter().filter_map(|(target, _)| target.amd()) {
            let path = self.path(&code_name(module, amd.into()));
            codes.push((amd, fs::read(&path).doing("read", &path)?));
        }
        if codes.is_empty() {
            return self.remove(&name);
        }
        let bytes = bundle::write(
            &codes.iter().map(|(target, code)| (*target, &code[..])).collect::<Vec<_>>(),
        );
        if !self.holds(&name, &bytes) {
            self.write(&name, &bytes)?;
        }
        self.enter(&name, &[], Some((key, None)))
    }

    /// A file that is right already keeps its time, which spares whatever depends on it.
    fn holds(&self, name: &str, bytes: &[u8]) -> bool {
        fs::read(self.path(name)).is_ok_and(|old| old == bytes)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        atomic::write(
            join(&self.folder.scratch, "output").as_ref(),
            self.path(name).as_ref(),
            &[bytes],
        )
    }

    fn enter(
        &mut self,
        name: &str,
        bytes: &[u8],
        made: Option<(Digest, Option<Digest>)>,
    ) -> Result<()> {
        let path = self.path(name);
        let stamp = Stamp::of(&fs::metadata(&path).doing("read", &path)?);
        let line = made.map(|(key, facts)| Line { key, facts, output: Digest::of(bytes), stamp });
        self.changed |= self.ledger.lines.remove(&line_id(name)).is_some() || line.is_some();
        self.ledger.lines.extend(line.map(|line| (line_id(name), line)));
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        if self.dry {
            return Ok(());
        }
        self.changed |= self.ledger.lines.remove(&line_id(name)).is_some();
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            result => result.doing("remove", self.path(name)),
        }
    }

    pub fn save(mut self, engine: &Engine) {
        let (inputs, news) = engine.inputs.files.to_remember();
        if !self.dry && (self.changed || news) {
            self.ledger.inputs = inputs;
            engine.or_note(engine.cache.put_record(Ledger::key(self.folder), &self.ledger));
        }
    }
}
