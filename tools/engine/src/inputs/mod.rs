//! Works out what a job depended on, and later whether all of that is still so.

pub mod assembly;
mod dependencies;
pub mod depfile;
mod files;
mod guard;
pub mod leading;
mod lexer;
mod listing;
mod mount;
mod names;
mod node;
mod roots;
pub mod scan;
mod scans;
mod search;
mod stamp;
pub mod words;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

pub use self::dependencies::Dependencies;
use self::depfile::Listed;
pub use self::files::{Files, Remembered, State};
use self::leading::Include;
pub use self::listing::{Entries, FileKind, Listing};
pub use self::node::Node;
pub use self::roots::Roots;
use self::scan::Scan;
pub use self::scans::Scans;
pub use self::search::Search;
pub use self::stamp::{Moment, Stamp};
use crate::base::digest::{Digest, Key, encode};
use crate::base::paths::{below, join, parent};
use crate::error::Result;
use crate::lock;
use crate::store::Store;

/// How many snapshots are kept for the next job with the same headers.
const SNAPSHOTS_KEPT: usize = 256;

pub const EVICTED: &str = "it is no longer in the cache";

/// What a job read.
#[derive(Default)]
pub struct Snapshot {
    pub dependencies: Dependencies,
    /// Why the dependencies do not decide the result, so that it must not be cached.
    pub uncacheable: Option<String>,
    /// The headers that are missing from the dependencies, as their names are not UTF-8.
    pub raw_names: Vec<Vec<u8>>,
    /// Where the roots were when it was stored, and the blob.
    stored: OnceLock<(Digest, Digest)>,
}

impl Snapshot {
    pub fn new(dependencies: Dependencies) -> Arc<Snapshot> {
        Arc::new(Snapshot {
            dependencies,
            ..Snapshot::default()
        })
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

pub struct Inputs {
    pub files: Files,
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
    pub fn new(files: Files) -> Inputs {
        Inputs {
            files,
            scans: Default::default(),
            snapshots: Default::default(),
            verdicts: Default::default(),
        }
    }

    pub fn scan(&self, path: &str) -> Option<Arc<Scan>> {
        self.scans.get(path, self.files.digest(path)?)
    }

    /// Each file that a job in `dir` has read, with its scan.
    pub fn scans<'a>(&self, snapshot: &'a Snapshot, dir: &str) -> Vec<(&'a str, Arc<Scan>)> {
        let paths = snapshot.dependencies.read_paths();
        paths
            .map(|path| (path, self.scan(&join(dir, path)).unwrap_or_default()))
            .collect()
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
        let swapped = || {
            folders
                .into_iter()
                .find(|folder| stamp::was_swapped(folder, start))
        };
        changed
            .or_else(swapped)
            .map(|path| format!("{path} has changed"))
    }

    /// What a compile of `source` depended on, given the headers in its depfile.
    pub fn of_headers(
        &self,
        dir: &str,
        source: &str,
        search: &Search,
        listed: Listed,
    ) -> Arc<Snapshot> {
        let own = self.scan(&join(dir, source)).unwrap_or_default();
        let names: Vec<_> = own
            .includes
            .iter()
            .map(|it| (&it.name, it.quoted))
            .collect();
        let traits = (
            own.computed,
            &own.queries_in_macros,
            own.uncacheable.map(|why| (why, source)),
        );
        let key = Key::new("snapshot")
            .with(dir)
            .with(parent(source))
            .with_all(&listed.names);
        let key = key
            .with_all(&listed.raw_names)
            .with_value(&(search, names, traits))
            .finish();
        if let Some(snapshot) = lock(&self.snapshots).get(&key) {
            return snapshot.clone();
        }

        let mut snapshot = Snapshot::default();
        let mut scans = vec![(source, own)];
        for header in &listed.names {
            snapshot.dependencies.add_content(&self.files, dir, header);
            match self.scan(&join(dir, header)) {
                Some(scan) => scans.push((header, scan)),
                None => snapshot.uncacheable = Some(format!("{header} cannot be read")),
            }
        }
        self.add_searches(&mut snapshot.dependencies, dir, search, &scans);
        let mut once = Vec::new();
        for (number, (path, scan)) in scans.iter().enumerate() {
            if let Some(why) = scan.uncacheable {
                snapshot.uncacheable.get_or_insert(format!("{path} {why}"));
            }
            once.extend((scan.once && number > 0).then_some(*path));
        }
        snapshot.dependencies.add_twins(&self.files, dir, &once);
        if let Some(name) = listed.raw_names.first() {
            let name = String::from_utf8_lossy(name);
            snapshot.uncacheable = Some(format!("the name of {name} is not UTF-8"));
        }
        let snapshot = Arc::new(Snapshot {
            raw_names: listed.raw_names,
            ..snapshot
        });
        remember(&self.snapshots, key, snapshot.clone());
        snapshot
    }

    /// Adds every place in which the preprocessor may have looked for a header. `scans` are the
    /// source's and then the headers'.
    fn add_searches(
        &self,
        dependencies: &mut Dependencies,
        dir: &str,
        search: &Search,
        scans: &[(&str, Arc<Scan>)],
    ) {
        let mut look =
            |folder: &str, name: &str| dependencies.add_search(&self.files, dir, folder, name);
        let mut folders: BTreeSet<&str> = search.folders().collect();
        for name in &search.forced {
            look("", name);
        }
        for (path, scan) in scans {
            for Include { name, .. } in scan.includes.iter().filter(|include| include.quoted) {
                look(parent(path), name);
            }
            // A name from a macro may be quoted, and is then sought beside whichever file uses it.
            if scan.computed {
                folders.insert(parent(path));
            }
            for name in &scan.queries_in_macros {
                for (user, _) in scans {
                    look(parent(user), name);
                }
            }
        }
        let mut names =
            self.names_sought(dir, search, scans[1..].iter().map(|(header, _)| *header));
        names.extend(
            scans[0]
                .1
                .includes
                .iter()
                .map(|include| include.name.clone()),
        );
        dependencies.add_searches(&self.files, dir, &folders, &names);
    }

    /// The names that the preprocessor may have sought on the search path as it read these headers.
    pub fn names_sought<'a>(
        &self,
        dir: &str,
        search: &Search,
        headers: impl Iterator<Item = &'a str>,
    ) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = search.forced.iter().cloned().collect();
        for header in headers {
            // The header's own path supplies a name that a macro or the command line gave.
            names.extend(
                search
                    .folders()
                    .filter_map(|folder| below(folder, header))
                    .map(String::from),
            );
            let scan = self.scan(&join(dir, header)).unwrap_or_default();
            let searched = scan.includes.iter().filter(|include| {
                // A macro asks from wherever it is used.
                scan.queries_in_macros.contains(&include.name)
                    || !self.is_beside(&join(dir, header), include)
            });
            names.extend(searched.map(|include| include.name.clone()));
        }
        names
    }

    /// Whether an include of this file finds a neighbour, and so never looks at the search path.
    pub fn is_beside(&self, file: &str, include: &Include) -> bool {
        include.quoted
            && !include.is_next
            && self.files.kind(&join(parent(file), &include.name)) == State::File
    }

    /// The assembler writes no depfile. It tries a name as it stands, then in each `-I` folder.
    pub fn of_assembly(&self, dir: &str, source: &str, search: &Search) -> Arc<Snapshot> {
        let mut snapshot = Snapshot::default();
        let mut unread = vec![source.to_owned()];
        let mut known = BTreeSet::new();
        while let Some(path) = unread.pop() {
            let text = std::fs::read(join(dir, &path)).unwrap_or_default();
            for directive in assembly::directives(&text) {
                let Some(name) = directive.name else {
                    snapshot.uncacheable =
                        Some(format!("{path} includes a file that a macro names"));
                    continue;
                };
                let dependencies = &mut snapshot.dependencies;
                let mut folders = [""].into_iter().chain(search.folders());
                let found =
                    folders.find(|folder| dependencies.add_search(&self.files, dir, folder, &name));
                let Some(found) = found.map(|folder| join(folder, &name)) else {
                    continue;
                };
                dependencies.add_content(&self.files, dir, &found);
                if !directive.binary && known.insert(found.clone()) {
                    unread.push(found);
                }
            }
        }
        Arc::new(snapshot)
    }
}
