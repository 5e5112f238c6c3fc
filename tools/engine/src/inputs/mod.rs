//! Works out what a job depended on, and later whether all of that is still so.

mod dependencies;
pub mod depfile;
mod files;
mod listing;
mod mount;
mod names;
mod node;
mod observed;
mod roots;
mod search;
mod stamp;
pub mod text;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

pub use self::dependencies::Dependencies;
pub use self::files::{Files, Remembered, State};
pub use self::listing::Entries;
pub use self::node::Node;
pub use self::observed::Observed;
pub use self::roots::Roots;
pub use self::search::Search;
pub use self::stamp::{Moment, Stamp};
pub use self::text::Scans;
use self::text::scan::Scan;
use crate::base::digest::{Digest, Key, encode};
pub use crate::base::listing::{FileKind, Listing};
use crate::base::paths::{join, parent};
use crate::error::Result;
use crate::lock;
use crate::store::Store;

/// How many snapshots are kept for the next job with the same headers.
const SNAPSHOTS_KEPT: usize = 256;

/// Why a result that was stored is a miss.
pub const EVICTED: &str = "it is no longer in the cache";

/// What a job read.
#[derive(Default)]
pub struct Snapshot {
    /// What must still be so for its result to hold.
    pub dependencies: Dependencies,
    /// Why the dependencies do not decide the result, so that it must not be cached.
    pub uncacheable: Option<String>,
    /// The files that are missing from the dependencies, as their names are not UTF-8.
    pub raw_names: Vec<Vec<u8>>,
    /// Where the roots were when it was stored, and the blob.
    stored: OnceLock<(Digest, Digest)>,
}

impl Snapshot {
    /// That of a result which these dependencies decide.
    pub fn new(dependencies: Dependencies) -> Arc<Snapshot> {
        Arc::new(Snapshot {
            dependencies,
            ..Snapshot::default()
        })
    }

    /// Keeps the result out of the cache. The first reason is the one that the user hears.
    pub fn refuse(&mut self, why: String) {
        self.uncacheable.get_or_insert(why);
    }

    /// Stores the dependencies as a blob. Many jobs share one, which is stored only once.
    pub fn store(&self, store: &dyn Store, roots: &Roots) -> Result<Digest> {
        let place = roots.place();
        if let Some(&(_, digest)) = self.stored.get().filter(|(then, _)| *then == place) {
            return Ok(digest);
        }
        let bytes = if roots.is_empty() {
            encode(&self.dependencies)
        } else {
            encode(&self.dependencies.moved(|path| roots.hide(path)))
        };
        let digest = Digest::of(&bytes);
        store.put_blob(digest, &bytes)?;
        let _ = self.stored.set((place, digest));
        Ok(digest)
    }
}

/// Stored dependencies that still hold, or else what has changed.
pub type Verdict = std::result::Result<Arc<Snapshot>, String>;

/// What one build knows of the files that its jobs read.
pub struct Inputs {
    /// Their kinds and contents.
    pub files: Files,
    /// What their text says.
    pub scans: Scans,
    snapshots: Mutex<HashMap<Digest, Arc<Snapshot>>>,
    /// By the job's folder, the place of its roots and the blob.
    verdicts: Mutex<HashMap<(String, Digest, Digest), Verdict>>,
}

fn remember<K: Eq + std::hash::Hash, V>(table: &Mutex<HashMap<K, V>>, key: K, value: V) {
    let mut table = lock(table);
    if table.len() == SNAPSHOTS_KEPT {
        table.clear();
    }
    table.insert(key, value);
}

impl Inputs {
    /// Those of a build that has run no job yet.
    pub fn new(files: Files) -> Inputs {
        Inputs {
            files,
            scans: Scans::default(),
            snapshots: Mutex::default(),
            verdicts: Mutex::default(),
        }
    }

    /// What the text of a file says, if it can be read.
    pub fn scan(&self, path: &str) -> Option<Arc<Scan>> {
        self.scans.get(path, self.files.digest(path)?)
    }

    /// Each file that a job in `dir` has read, with its scan.
    pub fn scans<'a>(&self, snapshot: &'a Snapshot, dir: &str) -> Vec<(&'a str, Arc<Scan>)> {
        let mut scans = Vec::new();
        for path in snapshot.dependencies.read_paths() {
            scans.push((path, self.scan(&join(dir, path)).unwrap_or_default()));
        }
        scans
    }

    /// What commands that ran in `dir` have depended on.
    pub fn snapshot(&self, observed: &Observed, dir: &str, roots: &Roots) -> Arc<Snapshot> {
        self.extended_snapshot(observed, dir, roots, Digest::default(), |_| {})
    }

    /// The same, with what `extend` adds. Jobs with equal observations and an equal `extension`
    /// share one snapshot.
    pub fn extended_snapshot(
        &self,
        observed: &Observed,
        dir: &str,
        roots: &Roots,
        extension: Digest,
        extend: impl FnOnce(&mut Snapshot),
    ) -> Arc<Snapshot> {
        let key = Key::new("snapshot").with(observed.digest()).with(dir);
        let key = key.with(roots.place()).with(extension).finish();
        if let Some(snapshot) = lock(&self.snapshots).get(&key) {
            return snapshot.clone();
        }
        let mut snapshot = observed.snapshot(&self.files, dir, roots);
        extend(&mut snapshot);
        let snapshot = Arc::new(snapshot);
        if !observed.has_writes() {
            remember(&self.snapshots, key, snapshot.clone());
        }
        snapshot
    }

    /// Checks the dependencies in this blob against the files, as seen from `dir`.
    pub fn check(&self, store: &dyn Store, blob: Digest, dir: &str, roots: &Roots) -> Verdict {
        let key = (dir.to_owned(), roots.place(), blob);
        if let Some(verdict) = lock(&self.verdicts).get(&key) {
            return verdict.clone();
        }
        let bytes = store.blob(blob).ok_or(EVICTED)?;
        let mut dependencies: Dependencies = rmp_serde::from_slice(&bytes).map_err(|_| EVICTED)?;
        if !roots.is_empty() {
            dependencies = dependencies.moved(|path| roots.reveal(path));
        }
        let verdict = match dependencies.outdated(&self.files, dir) {
            Some(change) => Err(change),
            None => Ok(Snapshot::new(dependencies)),
        };
        remember(&self.verdicts, key, verdict.clone());
        verdict
    }

    /// Looks again at all that a job read, and names a change since the job began at `start`.
    ///
    /// The files were hashed before this looks at them, so no edit can fall between the two.
    pub fn changed_during(
        &self,
        snapshot: &Snapshot,
        others: &[String],
        dir: &str,
        start: Moment,
    ) -> Option<String> {
        let paths = snapshot
            .dependencies
            .paths()
            .chain(others.iter().map(String::as_str));
        let changed = self.changed(paths.map(|path| join(dir, path)), start);
        snapshot.dependencies.refresh_folders(&self.files, dir);
        let changed = changed.or_else(|| snapshot.dependencies.outdated(&self.files, dir));
        if changed.is_some() {
            lock(&self.snapshots).clear();
            lock(&self.verdicts).clear();
        }
        changed
    }

    /// Looks at all these files again, and names one that may have changed since `start`.
    pub fn changed(
        &self,
        paths: impl Iterator<Item = impl AsRef<str>>,
        start: Moment,
    ) -> Option<String> {
        let mut folders = HashSet::new();
        let mut changed = None;
        for path in paths {
            let mut path = path.as_ref();
            if !self.files.refresh(path, start) {
                changed.get_or_insert_with(|| path.to_owned());
            }
            while path.len() > 1 && !folders.contains(parent(path)) {
                path = parent(path);
                folders.insert(path.to_owned());
            }
        }
        if changed.is_none() {
            changed = folders
                .into_iter()
                .find(|folder| stamp::was_swapped(folder, start));
        }
        changed.map(|path| format!("{path} has changed"))
    }
}
