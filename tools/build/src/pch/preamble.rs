//! Finds the headers that a source includes before anything that could affect them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use super::header::{Header, LeadingInclude, Macro};
use super::proof;
use super::read_files::ReadFiles;
use crate::cache::LocalState;
use crate::digest::{Digest, Key};
use crate::flags::define_name;
use crate::inputs::leading::Leading;
use crate::inputs::scan::{self, Include};
use crate::inputs::{Entries, Inputs, Search, State};
use crate::lock;
use crate::paths::{below, canonical, join, parent};
use crate::recipe::{Recipe, Unit, WRAPPER};

/// Longer runs of includes are cut, which bounds the planner's work.
const MOST_INCLUDES: usize = 24;

/// How far a walk through a source's leading lines had come at one of its includes.
struct Position {
    include: LeadingInclude,
    /// The macros that the source and its own headers have defined by then.
    defined: Vec<String>,
    /// All that the wrapper and the includes so far can read.
    closure: Arc<Closure>,
}

/// Files that some includes may reach, with every condition taken as true.
#[derive(Default)]
struct Closure {
    id: Digest,
    files: HashSet<Path>,
    /// The folders of the search in which any of them is found.
    folders: HashSet<Path>,
    /// Those of the files that a compile is likely to read, and their size.
    likely: HashSet<Path>,
    bytes: u64,
    /// The closure of the includes before the last, and the files that the last one adds.
    base: Option<Arc<Closure>>,
    added: Vec<Path>,
    /// The sorted hashes of the identifiers in the added files.
    words: OnceLock<Vec<u32>>,
}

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

type Memo<K, V> = Mutex<HashMap<K, V>>;

fn memo<K: Eq + Hash, V: Clone>(table: &Memo<K, V>, key: K, make: impl FnOnce() -> V) -> V {
    if let Some(value) = lock(table).get(&key) {
        return value.clone();
    }
    let value = make();
    lock(table).insert(key, value.clone());
    value
}

/// What has been worked out about library headers. It only guides: the compiler has the last word.
#[derive(Default)]
pub(crate) struct Preambles {
    closures: Memo<Digest, Arc<Closure>>,
    children: Memo<(Digest, Path), Arc<[Found]>>,
    indexes: Memo<Digest, Arc<Index>>,
    /// By the whole recipe and the closure.
    front_ends: Memo<(Digest, Digest), Arc<Recipe>>,
    canonical: Memo<String, Option<String>>,
    /// Keeps the closures' words for the next process.
    state: LocalState,
    pub read_files: ReadFiles,
}

struct Walk<'a> {
    inputs: &'a Inputs,
    memos: &'a Preambles,
    unit: &'a Unit,
    search: &'a Search,
    /// Stands for the folders of the search.
    place: Digest,
    wrapper: Arc<Closure>,
    positions: Vec<Position>,
    defined: Vec<String>,
    /// Those of them that a precompiled header can define too, and that no position has yet.
    simple: Vec<Macro>,
    entered: Vec<String>,
    /// Those of them whose end has not been reached.
    open: Vec<String>,
    /// Whether a pragma has switched a warning off.
    ignores_warning: bool,
}

impl Preambles {
    pub fn new(state: LocalState) -> Preambles {
        Preambles { read_files: ReadFiles::new(state.clone()), state, ..Preambles::default() }
    }

    /// The headers that `unit` could use: the wrapper alone, and then with ever more includes.
    pub fn headers(&self, inputs: &Inputs, unit: &Unit) -> Vec<Header> {
        let mut walk = Walk::new(self, inputs, unit);
        walk.wrapper = walk.extend(&walk.wrapper, WRAPPER);
        if walk.search.forced.len() == 1 {
            walk.through(&unit.source);
        }

        let mut includes = Vec::new();
        let mut headers = vec![self.header(inputs, unit, &walk.wrapper, Vec::new(), Vec::new())];
        for Position { include, defined, closure } in walk.positions {
            includes.push(include);
            headers.push(self.header(inputs, unit, &closure, includes.clone(), defined));
        }
        headers
    }

    /// The size of a source, and of the project's headers that it may include.
    pub fn own_bytes(&self, inputs: &Inputs, unit: &Unit) -> u64 {
        let walk = Walk::new(self, inputs, unit);
        let (mut unread, mut found) = (vec![Path::from(unit.path())], HashSet::new());
        while let Some(file) = unread.pop() {
            if found.insert(file.clone()) {
                for (child, folder) in walk.children(&file).iter() {
                    let is_system =
                        |folder: &Path| walk.search.system.iter().any(|it| *it == **folder);
                    unread.extend((!folder.as_ref().is_some_and(is_system)).then(|| child.clone()));
                }
            }
        }
        found.iter().map(|file| inputs.files.size(file)).sum()
    }

    fn header(
        &self,
        inputs: &Inputs,
        unit: &Unit,
        closure: &Closure,
        mut includes: Vec<LeadingInclude>,
        mut defined: Vec<String>,
    ) -> Header {
        defined.retain(|name| !self.mentions(inputs, closure, name));
        for include in &mut includes {
            include.after.retain(|(name, _)| !defined.contains(name));
        }
        let (defines, dropped) = self.split_defines(inputs, unit, closure);
        let unseen: BTreeSet<String> = dropped.into_iter().chain(defined).collect();
        // Without the folders that it has no use for, units whose `-I`s differ can share it.
        let front_end =
            || Arc::new(unit.recipe.front_end(|folder| closure.folders.contains(folder)));
        let (recipe, dir) =
            (memo(&self.front_ends, (unit.recipe.key, closure.id), front_end), unit.dir.clone());
        Header { recipe, dir, defines, includes, unseen, bytes: closure.bytes }
    }

    /// The unit's `-D`s that these headers may notice, and the names of the others.
    fn split_defines(
        &self,
        inputs: &Inputs,
        unit: &Unit,
        closure: &Closure,
    ) -> (Vec<String>, Vec<String>) {
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        // A macro that is defined before a name is poisoned may use that name unnoticed.
        let mut bodies: Vec<&str> = unit.recipe.pipeline.steps[0].values_of("-D").collect();
        bodies.extend(unit.defines.iter().map(|define| &define[define_name(define).len()..]));
        for define in unit.defines.iter() {
            let name = define_name(define);
            let is_noticed = !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                || bodies.iter().any(|body| body.contains(name) || body.contains("##"))
                || self.mentions(inputs, closure, name);
            if is_noticed {
                kept.push(define.clone());
            } else {
                dropped.push(name.to_owned());
            }
        }
        (kept, dropped)
    }

    fn mentions(&self, inputs: &Inputs, closure: &Closure, name: &str) -> bool {
        let words = closure.words.get_or_init(|| self.words(inputs, &closure.added));
        words.binary_search(&scan::word_hash(name.bytes())).is_ok()
            || closure.base.as_ref().is_some_and(|base| self.mentions(inputs, base, name))
    }

    fn words(&self, inputs: &Inputs, files: &[Path]) -> Vec<u32> {
        if files.is_empty() {
            return Vec::new();
        }
        let contents: BTreeSet<Digest> =
            files.iter().filter_map(|file| inputs.files.digest(file)).collect();
        let key = Key::new("words").with_all(contents).finish();
        if let Some(words) = self.state.get(key) {
            return words;
        }
        let mut words = HashSet::new();
        for file in files {
            scan::add_words(&std::fs::read(&**file).unwrap_or_default(), &mut words);
        }
        let mut words = Vec::from_iter(words);
        words.sort_unstable();
        self.state.put(key, &words);
        words
    }
}

/// Whether a header came with the compiler, the system or HIP, rather than with the project.
pub(crate) fn is_toolchains(inputs: &Inputs, search: &Search, path: &str) -> bool {
    let holds_it_and_hip = |folder: &String| {
        below(folder, path).is_some()
            && inputs.files.kind(&join(folder, "hip/hip_runtime.h")) == State::File
    };
    search.is_builtin(path) || search.system.iter().any(holds_it_and_hip)
}

impl<'a> Walk<'a> {
    fn new(memos: &'a Preambles, inputs: &'a Inputs, unit: &'a Unit) -> Walk<'a> {
        let search = &unit.recipe.pipeline.search;
        let place = Key::new("place").with(&*unit.dir).with_all(search.folders()).finish();
        Walk {
            inputs,
            memos,
            unit,
            search,
            place,
            wrapper: Arc::new(Closure { id: place, ..Closure::default() }),
            positions: Vec::new(),
            defined: Vec::new(),
            simple: Vec::new(),
            entered: Vec::new(),
            open: Vec::new(),
            ignores_warning: false,
        }
    }

    /// Follows a file's leading lines, and says whether what comes after the file is leading too.
    fn through(&mut self, path: &str) -> bool {
        let Some(scan) = self.inputs.scan(&join(&self.unit.dir, path)) else { return false };
        if self.entered.iter().any(|other| other == path) {
            return scan.guarded;
        }
        self.entered.push(path.to_owned());
        self.open.push(path.to_owned());
        let followed = scan.leading.iter().all(|leading| match leading {
            // If it is a guard, and defined already, the file's includes never happen.
            Leading::Define(name, body) => {
                let on_line = self.unit.recipe.pipeline.steps[0]
                    .texts()
                    .chain(self.unit.defines.iter().map(|d| &**d));
                let known = on_line.into_iter().any(|text| text.contains(&**name))
                    || self.defined.contains(name);
                self.defined.push(name.clone());
                // A source would not see its macro being used, if that happened in the header.
                let mut texts = self.unit.recipe.pipeline.steps[0].texts();
                if !texts.any(|text| text.ends_with("unused-macros") || text == "-Weverything") {
                    self.simple.extend(body.clone().map(|body| (name.clone(), body)));
                }
                !known
            }
            Leading::IgnoreWarning => {
                self.ignores_warning = true;
                true
            }
            Leading::Include(include) => {
                self.entered.len() < MOST_INCLUDES && self.include(include, path)
            }
        });
        self.open.pop();
        followed && scan.only_leading
    }

    fn include(&mut self, include: &Include, from: &str) -> bool {
        let Include { name, quoted, .. } = include;
        let library = self.find(self.angled(), name);
        let beside =
            [parent(from)].into_iter().chain(self.search.quoted.iter().map(|folder| &**folder));
        let Some(path) = quoted.then(|| self.find(beside, name)).flatten().or(library.clone())
        else {
            return false;
        };
        let system = self.search.is_system(&path);
        if library.as_ref() != Some(&path)
            || !path.starts_with('/')
            || *quoted && !system
            || name.contains('>')
        {
            return self.own_header(&path);
        }
        if self.positions.iter().any(|earlier| earlier.include.path == path) {
            // The source reads `assert.h` again, and would by then have met the headers after it.
            return !proof::is_assert(&path);
        }
        let closure = self.extend(self.closure_of(self.positions.len()), name);
        // The precompiled text is out of such a pragma's reach, but a system header is quiet anyway.
        let usable = (system || !self.ignores_warning)
            && self.positions.len() < MOST_INCLUDES
            && (system && proof::is_assert(&path)
                || self.inputs.scan(&path).is_some_and(|scan| scan.guarded))
            && self.hides_macros_from(&closure, self.positions.len());
        if usable {
            self.add_position(name, path, closure, 0);
        }
        usable
    }

    /// Follows one of the project's headers. If it has more than leading lines, it can only be
    /// precompiled whole, by the very path that a plain compile would open.
    fn own_header(&mut self, path: &str) -> bool {
        let (first, entered) = (self.positions.len(), self.entered.len());
        let before = (self.defined.clone(), self.simple.clone(), self.ignores_warning);
        let real = |path: &str| self.real(path).unwrap_or_default();
        if self.positions.iter().any(|earlier| real(&earlier.include.path) == real(path)) {
            return self.inputs.scan(path).is_some_and(|scan| scan.guarded);
        }
        // An earlier header may have read it, and its leading lines then do not happen here.
        let may_be_read = self.closure_of(first).files.contains(&*real(path));
        let open: Vec<String> = self.open.iter().map(|path| real(path)).collect();
        if !may_be_read && self.through(path) {
            return true;
        }
        let scan = self.inputs.scan(path).unwrap_or_default();
        if proof::check_spelling(path).is_err()
            || path.contains('>')
            || self.search.is_system(path)
            || !scan.guarded
            || scan.includes.iter().any(|include| include.is_next)
            || before.2
            || first >= MOST_INCLUDES
        {
            return false;
        }
        (self.defined, self.simple, self.ignores_warning) = before;
        self.entered.truncate(entered);
        let closure = self.extend(self.closure_of(first), path);
        // A plain compile would skip a file that is still open, and the precompiled header would not.
        let may_reach_open = open.iter().any(|file| closure.files.contains(&**file))
            || closure.added.iter().any(|file| {
                !self.search.is_system(file) && self.inputs.scan(file).is_some_and(|it| it.computed)
            });
        let usable = !may_reach_open && self.hides_macros_from(&closure, first);
        if usable {
            self.add_position(path, path.into(), closure, self.positions.len() - first);
        }
        usable
    }

    fn closure_of(&self, positions: usize) -> &Arc<Closure> {
        self.positions[..positions].last().map_or(&self.wrapper, |last| &last.closure)
    }

    /// Whether these files meet no macro of the source's that the header, which extends the first
    /// `positions`, cannot define too.
    fn hides_macros_from(&self, closure: &Closure, positions: usize) -> bool {
        self.defined.iter().all(|name| {
            self.is_simple(name, positions) || !self.memos.mentions(self.inputs, closure, name)
        })
    }

    fn add_position(&mut self, name: &str, path: String, closure: Arc<Closure>, holds: usize) {
        let is_toolchains = is_toolchains(self.inputs, self.search, &path);
        let after = std::mem::take(&mut self.simple);
        let include = LeadingInclude { name: name.into(), path, is_toolchains, after, holds };
        self.positions.push(Position { include, defined: self.defined.clone(), closure });
    }

    fn real(&self, path: &str) -> Option<String> {
        let path = join(&self.unit.dir, path);
        memo(&self.memos.canonical, path.clone(), || canonical(&path))
    }

    fn is_simple(&self, name: &str, positions: usize) -> bool {
        let earlier = self.positions[..positions].iter().flat_map(|it| &it.include.after);
        earlier.chain(&self.simple).any(|(simple, _)| simple == name)
    }

    /// clang drops an `-I` folder that is also a system folder.
    fn angled(&self) -> impl Iterator<Item = &str> {
        let is_system = move |folder: &str| {
            self.search.system.iter().any(|system| self.real(system) == self.real(folder))
        };
        self.search
            .user
            .iter()
            .filter(move |folder| !is_system(folder))
            .chain(&self.search.system)
            .map(|f| &**f)
    }

    fn find<'f>(&self, folders: impl Iterator<Item = &'f str>, name: &str) -> Option<String> {
        folders.map(|folder| join(folder, name)).find(|path| self.exists(path))
    }

    fn exists(&self, path: &str) -> bool {
        self.inputs.files.kind(&join(&self.unit.dir, path)) == State::File
    }

    fn index(&self) -> Arc<Index> {
        memo(&self.memos.indexes, self.place, || {
            let mut index = Index::default();
            for folder in self.search.folders().map(Path::from) {
                let Some(entries) =
                    self.inputs.files.entries(&join(&self.unit.dir, &folder), false)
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
            let real = self.real(name).filter(|_| self.exists(name));
            return real.map(|real| (real.into(), None)).into_iter().collect();
        }
        let (index, first) = (self.index(), name.split('/').next().unwrap_or(name));
        let mut folders: Vec<&Path> = index.opaque.iter().collect();
        match Entries::hash(first) {
            Some(hash) => folders.extend(index.by_entry.get(&hash).into_iter().flatten()),
            None => folders.extend(&index.all),
        }
        let places = folders.into_iter().map(|folder| (&**folder, Some(folder.clone())));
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
                if self.inputs.is_beside(file, include) {
                    candidates.retain(|(_, folder)| folder.is_none());
                }
                found.extend(candidates);
            }
            found.into()
        })
    }

    fn extend(&self, base: &Arc<Closure>, name: &str) -> Arc<Closure> {
        let id = Key::new("closure").with(base.id).with(name).finish();
        memo(&self.memos.closures, id, || {
            let (mut files, mut folders) = (base.files.clone(), base.folders.clone());
            let (mut unread, mut added) = (self.candidates(name, None), Vec::new());
            while let Some((file, folder)) = unread.pop() {
                folders.extend(folder);
                if files.insert(file.clone()) {
                    unread.extend(self.children(&file).iter().cloned());
                    added.push(file);
                }
            }
            let likely = self.likely(base.likely.clone(), name);
            let bytes = likely.iter().map(|file| self.inputs.files.size(file)).sum();
            let (base, words) = (Some(base.clone()), OnceLock::new());
            Arc::new(Closure { id, files, folders, likely, bytes, base, added, words })
        })
    }

    /// Adds what an include is likely to read. For one that no compile has read, that is all.
    fn likely(&self, mut files: HashSet<Path>, name: &str) -> HashSet<Path> {
        let was_read = |file: &Path| {
            self.inputs.files.digest(file).is_some_and(|it| self.memos.read_files.contains(it))
        };
        let mut unread = self.candidates(name, None);
        let is_known = unread.iter().any(|(file, _)| was_read(file));
        // A project's header is new after every edit, but its libraries are still known.
        let is_edited = !is_known && name.starts_with('/') && files.iter().any(was_read);
        let is_guessed = |file: &Path| !(is_known || is_edited && self.search.is_system(file));
        while let Some((file, _)) = unread.pop() {
            if !files.contains(&file) && (is_guessed(&file) || was_read(&file)) {
                unread.extend(self.children(&file).iter().cloned());
                files.insert(file);
            }
        }
        files
    }
}
