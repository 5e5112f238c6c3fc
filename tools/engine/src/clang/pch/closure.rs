//! Works out from their text which files some includes may reach.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use crate::base::digest::{Digest, Key};
use crate::base::paths::{canonical, join, parent};
use crate::clang::recipe::Unit;
use crate::inputs::text::words;
use crate::inputs::{Entries, Inputs, Search, State};
use crate::lock;
use crate::store::cache::{LocalState, Table};

/// The sorted hashes of the identifiers in some files, by the content of those.
const WORDS: Table<Vec<u32>> = Table::new("words");

/// Files that some includes may reach, with every condition taken as true.
#[derive(Default)]
pub(super) struct Closure {
    pub id: Digest,
    pub files: HashSet<Path>,
    /// The folders of the search in which any of them is found.
    pub folders: HashSet<Path>,
    /// The closure of the includes before the last, and the files that the last one adds.
    base: Option<Arc<Closure>>,
    pub added: Vec<Path>,
    /// The sorted hashes of the identifiers in the added files.
    words: OnceLock<Vec<u32>>,
}

/// Many closures hold the same paths.
type Path = Arc<str>;

/// A file by its canonical path, and the folder of the search in which it was found.
type Found = (Path, Option<Path>);

/// The folders of a search, by the hash of the first component of the names that they may hold.
#[derive(Default)]
struct Index {
    by_entry: HashMap<u32, Vec<Path>>,
    /// Those that cannot be listed.
    opaque: Vec<Path>,
    all: Vec<Path>,
}

pub(super) type Memo<K, V> = Mutex<HashMap<K, V>>;

pub(super) fn memo<K: Eq + Hash, V: Clone>(
    table: &Memo<K, V>,
    key: K,
    make: impl FnOnce() -> V,
) -> V {
    if let Some(value) = lock(table).get(&key) {
        return value.clone();
    }
    let value = make();
    lock(table).insert(key, value.clone());
    value
}

/// What the resolvers of one build have worked out so far.
#[derive(Default)]
pub(super) struct Memos {
    closures: Memo<Digest, Arc<Closure>>,
    children: Memo<(Digest, Path), Arc<[Found]>>,
    indexes: Memo<Digest, Arc<Index>>,
    canonical: Memo<String, Option<String>>,
    /// Keeps the closures' words for the next process.
    state: LocalState,
}

impl Memos {
    pub fn new(state: LocalState) -> Memos {
        Memos {
            state,
            ..Memos::default()
        }
    }
}

/// Follows includes along the search path of one unit.
pub(super) struct Resolver<'a> {
    pub inputs: &'a Inputs,
    pub unit: &'a Unit,
    pub search: &'a Search,
    memos: &'a Memos,
    /// Stands for the folders of the search.
    place: Digest,
}

impl<'a> Resolver<'a> {
    pub fn new(memos: &'a Memos, inputs: &'a Inputs, unit: &'a Unit) -> Resolver<'a> {
        let search = &unit.recipe.pipeline.search;
        let place = Key::new("place")
            .with(&*unit.dir)
            .with_all(search.folders())
            .finish();
        Resolver {
            inputs,
            unit,
            search,
            memos,
            place,
        }
    }

    /// The closure of no include at all.
    pub fn empty(&self) -> Arc<Closure> {
        Arc::new(Closure {
            id: self.place,
            ..Closure::default()
        })
    }

    /// Whether any file of the closure may have this identifier.
    pub fn mentions(&self, closure: &Closure, name: &str) -> bool {
        let words = closure.words.get_or_init(|| self.words(&closure.added));
        words.binary_search(&words::word_hash(name.bytes())).is_ok()
            || closure
                .base
                .as_ref()
                .is_some_and(|base| self.mentions(base, name))
    }

    fn words(&self, files: &[Path]) -> Vec<u32> {
        if files.is_empty() {
            return Vec::new();
        }
        let contents: BTreeSet<Digest> = files
            .iter()
            .filter_map(|file| self.inputs.files.digest(file))
            .collect();
        let key = Key::new("words").with_all(contents).finish();
        if let Some(words) = self.memos.state.get(&WORDS, key) {
            return words;
        }
        let mut words = HashSet::new();
        for file in files {
            words::add_words(&std::fs::read(&**file).unwrap_or_default(), &mut words);
        }
        let mut words = Vec::from_iter(words);
        words.sort_unstable();
        self.memos.state.put(&WORDS, key, &words);
        words
    }

    pub fn real(&self, path: &str) -> Option<String> {
        let path = join(&self.unit.dir, path);
        memo(&self.memos.canonical, path.clone(), || canonical(&path))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.inputs.files.kind(&join(&self.unit.dir, path)) == State::File
    }

    fn index(&self) -> Arc<Index> {
        memo(&self.memos.indexes, self.place, || {
            let mut index = Index::default();
            for folder in self.search.folders().map(Path::from) {
                let Some(entries) = self
                    .inputs
                    .files
                    .entries(&join(&self.unit.dir, &folder), false)
                else {
                    continue;
                };
                match entries.hashes() {
                    Some(hashes) => {
                        for &hash in hashes {
                            index.by_entry.entry(hash).or_default().push(folder.clone());
                        }
                    }
                    None => index.opaque.push(folder.clone()),
                }
                index.all.push(folder);
            }
            Arc::new(index)
        })
    }

    /// Every file of that name, which covers `#include_next`. Each has one spelling, or loops
    /// through `..` would never end.
    fn candidates(&self, name: &str, beside: Option<&str>) -> Vec<Found> {
        if name.starts_with('/') {
            return match self.real(name) {
                Some(real) if self.exists(name) => vec![(real.into(), None)],
                _ => Vec::new(),
            };
        }
        let index = self.index();
        let first = name.split('/').next().unwrap_or(name);
        let mut folders: Vec<&Path> = index.opaque.iter().collect();
        match Entries::hash(first) {
            Some(hash) => folders.extend(index.by_entry.get(&hash).into_iter().flatten()),
            None => folders.extend(&index.all),
        }
        let places = folders
            .into_iter()
            .map(|folder| (&**folder, Some(folder.clone())));
        let mut found = Vec::new();
        for (folder, searched) in places.chain(beside.map(|folder| (folder, None))) {
            let path = join(&self.unit.dir, &join(folder, name));
            if self.exists(&path) {
                found.extend(self.real(&path).map(|real| (real.into(), searched)));
            }
        }
        found
    }

    /// What the includes of one file find.
    fn children(&self, file: &Path) -> Arc<[Found]> {
        memo(&self.memos.children, (self.place, file.clone()), || {
            let mut found = Vec::new();
            for include in &self.inputs.scan(file).unwrap_or_default().includes {
                let mut candidates =
                    self.candidates(&include.name, include.quoted.then(|| parent(file)));
                // A neighbour is found before the search path is looked at.
                let is_beside = self.exists(&join(parent(file), &include.name));
                if include.quoted && !include.is_next && is_beside {
                    candidates.retain(|(_, folder)| folder.is_none());
                }
                found.extend(candidates);
            }
            found.into()
        })
    }

    /// The closure of `base` and one more include.
    pub fn extend(&self, base: &Arc<Closure>, name: &str) -> Arc<Closure> {
        let id = Key::new("closure").with(base.id).with(name).finish();
        memo(&self.memos.closures, id, || {
            let mut files = base.files.clone();
            let mut folders = base.folders.clone();
            let mut unread = self.candidates(name, None);
            let mut added = Vec::new();
            while let Some((file, folder)) = unread.pop() {
                folders.extend(folder);
                if files.insert(file.clone()) {
                    unread.extend(self.children(&file).iter().cloned());
                    added.push(file);
                }
            }
            let base = Some(base.clone());
            Arc::new(Closure {
                id,
                files,
                folders,
                base,
                added,
                words: OnceLock::new(),
            })
        })
    }
}
