//! Works out what a job depended on, and later whether all of that is still so.

pub(crate) mod depfile;
mod facts;
mod files;
mod lexer;
pub(crate) mod scan;
mod search;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

pub(crate) use self::facts::Facts;
pub(crate) use self::files::{Files, Moment, Remembered, Stamp, State};
use self::scan::{Include, Scan};
pub(crate) use self::search::Search;
use crate::cache::{Cache, Outcome};
use crate::digest::{Digest, Key, encode};
use crate::paths::{below, join, parent};
use crate::{Result, lock};

/// How many derived sets are kept for the next job with the same headers.
const SETS_KEPT: usize = 256;

pub(crate) const EVICTED: &str = "it is no longer in the cache";

/// What a compile read, by its depfile or by its text.
pub(crate) struct Reading<'a> {
    pub dir: &'a str,
    pub source: &'a str,
    pub search: &'a Search,
    /// The headers in its depfile. Assembly has none, and is scanned instead.
    pub headers: Option<&'a [String]>,
}

/// The facts behind a result.
#[derive(Default)]
pub(crate) struct Basis {
    pub facts: Facts,
    /// Why the facts are not the whole story, so that the result must not be cached.
    pub doubt: Option<String>,
    stored: OnceLock<Digest>,
}

impl Basis {
    pub fn new(facts: Facts) -> Basis {
        Basis { facts, ..Basis::default() }
    }

    pub fn store(&self, cache: &Cache) -> Result<Digest> {
        if let Some(&digest) = self.stored.get() {
            return Ok(digest);
        }
        let digest = cache.put_blob(&encode(&self.facts))?;
        Ok(*self.stored.get_or_init(|| digest))
    }
}

pub(crate) struct Inputs {
    pub files: Files,
    cache: Arc<Cache>,
    scans: Mutex<HashMap<Digest, Arc<Scan>>>,
    bases: Mutex<HashMap<Digest, Arc<Basis>>>,
    /// By folder and facts: what is broken, if anything.
    verdicts: Mutex<HashMap<(String, Digest), Option<String>>>,
}

impl Inputs {
    pub fn new(cache: Arc<Cache>, remembered: Remembered) -> Inputs {
        let (scans, bases, verdicts) = Default::default();
        Inputs { files: Files::new(Some(cache.clone()), remembered), cache, scans, bases, verdicts }
    }

    pub fn scan(&self, path: &str) -> Option<Arc<Scan>> {
        if let Some(scan) = lock(&self.scans).get(&self.files.digest(path)?) {
            return Some(scan.clone());
        }
        let text = std::fs::read(path).ok()?;
        let scan = Arc::new(scan::scan(&text));
        lock(&self.scans).insert(Digest::of(&text), scan.clone());
        Some(scan)
    }

    pub fn facts(&self, digest: Digest) -> Option<Facts> {
        rmp_serde::from_slice(&self.cache.blob(digest)?).ok()
    }

    /// Why these stored facts do not hold in `dir`, if they do not.
    pub fn broken(&self, facts: Digest, dir: &str) -> Option<String> {
        let key = (dir.to_owned(), facts);
        if let Some(verdict) = lock(&self.verdicts).get(&key) {
            return verdict.clone();
        }
        let Some(facts) = self.facts(facts) else { return Some(EVICTED.into()) };
        let verdict = facts.broken(&self.files, dir);
        lock(&self.verdicts).insert(key, verdict.clone());
        verdict
    }

    /// The cached outcome whose facts hold, or else why the newest one's do not, if there is one.
    pub fn look_up(&self, key: Digest, dir: &str) -> std::result::Result<Outcome, Option<String>> {
        let mut why = None;
        for outcome in self.cache.outcomes(key) {
            match self.broken(outcome.facts, dir) {
                None => return Ok(outcome),
                broken => why = why.or(broken),
            }
        }
        Err(why)
    }

    /// The basis of a compile that began at `start`, or the name of a file that changed under it.
    pub fn basis(
        &self,
        reading: &Reading,
        start: Moment,
    ) -> std::result::Result<Arc<Basis>, String> {
        let source = join(reading.dir, reading.source);
        let basis = match reading.headers {
            Some(headers) => self.of_headers(reading, headers),
            None => Arc::new(self.of_assembly(reading)),
        };
        // Files are read first and looked at afterwards, so that no edit falls between the two.
        let paths = basis.facts.paths().map(|path| join(reading.dir, path)).chain([source]);
        let changed =
            self.changed(paths, start).or_else(|| basis.facts.broken(&self.files, reading.dir));
        if changed.is_some() {
            lock(&self.bases).clear();
            lock(&self.verdicts).clear();
        }
        changed.map_or(Ok(basis), Err)
    }

    /// Looks at all these files again, and names one that may have changed since `start`.
    pub fn changed(
        &self,
        paths: impl Iterator<Item = impl AsRef<str>>,
        start: Moment,
    ) -> Option<String> {
        let (mut folders, mut changed) = (HashSet::new(), None);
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
        let swapped = || folders.into_iter().find(|folder| files::was_swapped(folder, start));
        changed.or_else(swapped).map(|path| format!("{path} has changed"))
    }

    fn of_headers(&self, reading: &Reading, headers: &[String]) -> Arc<Basis> {
        let Reading { dir, source, search, .. } = *reading;
        let own = self.scan(&join(dir, source)).unwrap_or_default();
        let names = own.includes.iter().map(|include| (&include.name, include.quoted));
        let doubt = own.doubt.map(|doubt| (doubt, source));
        let traits = (own.computed, &own.queries_in_macros, doubt);
        let key = Key::new("basis").with(dir).with(parent(source)).with_all(headers);
        let key = key.with_value(&(search, names.collect::<Vec<_>>(), traits)).finish();
        if let Some(basis) = lock(&self.bases).get(&key) {
            return basis.clone();
        }

        let mut basis = Basis::default();
        let mut scans = vec![(source, own)];
        for header in headers {
            basis.facts.add_content(&self.files, dir, header);
            match self.scan(&join(dir, header)) {
                Some(scan) => scans.push((header, scan)),
                None => basis.doubt = Some(format!("{header} cannot be read")),
            }
        }
        // The depfile supplies the names that macros or the command line gave.
        let mut names: BTreeSet<&str> = search.forced.iter().map(String::as_str).collect();
        for folder in search.folders() {
            names.extend(headers.iter().filter_map(|header| below(folder, header)));
        }
        let mut probe =
            |folder: &str, name: &str| basis.facts.add_probe(&self.files, dir, folder, name);
        for (path, scan) in &scans {
            names.extend(scan.includes.iter().map(|include| include.name.as_str()));
            for Include { name, .. } in scan.includes.iter().filter(|include| include.quoted) {
                probe(parent(path), name);
            }
        }
        // A name from a macro may be quoted, and is then sought beside whichever file uses it.
        let mut folders: BTreeSet<&str> = search.folders().collect();
        folders
            .extend(scans.iter().filter(|(_, scan)| scan.computed).map(|(path, _)| parent(path)));
        for (folder, name) in folders.iter().flat_map(|f| names.iter().map(move |n| (f, n))) {
            probe(folder, name);
        }
        for name in scans.iter().flat_map(|(_, scan)| &scan.queries_in_macros) {
            scans.iter().for_each(|(path, _)| _ = probe(parent(path), name));
        }
        search.forced.iter().for_each(|name| _ = probe("", name));
        for (path, scan) in &scans {
            basis.doubt = basis.doubt.or(scan.doubt.map(|doubt| format!("{path} {doubt}")));
        }

        let basis = Arc::new(basis);
        let mut bases = lock(&self.bases);
        if bases.len() == SETS_KEPT {
            bases.clear();
        }
        bases.insert(key, basis.clone());
        basis
    }

    /// The assembler writes no depfile. It tries a name as it stands, then in each `-I` folder.
    fn of_assembly(&self, reading: &Reading) -> Basis {
        let Reading { dir, source, search, .. } = *reading;
        let mut basis = Basis::default();
        let mut unread = vec![source.to_owned()];
        let mut known = BTreeSet::new();
        while let Some(path) = unread.pop() {
            let text = std::fs::read(join(dir, &path)).unwrap_or_default();
            for directive in scan::assembly_directives(&text) {
                let Some(name) = directive.name else {
                    basis.doubt = Some(format!("{path} includes a file that a macro names"));
                    continue;
                };
                let mut folders = [""].into_iter().chain(search.folders());
                let found = folders.find(|f| basis.facts.add_probe(&self.files, dir, f, &name));
                let Some(found) = found.map(|folder| join(folder, &name)) else { continue };
                basis.facts.add_content(&self.files, dir, &found);
                if !directive.binary && known.insert(found.clone()) {
                    unread.push(found);
                }
            }
        }
        basis
    }
}
