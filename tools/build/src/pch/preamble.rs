//! Finds the library headers that a source includes before anything that could affect them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use super::Header;
use crate::digest::{Digest, Key};
use crate::engine::{Engine, Unit};
use crate::flags::define_name;
use crate::inputs::scan::{self, Include, Leading};
use crate::inputs::{Search, State};
use crate::lock;
use crate::paths::{below, canonical, join, parent};
use crate::recipe::WRAPPER;

/// Longer runs of includes are cut, which bounds the planner's work.
const MOST_LINKS: usize = 24;

/// One `#include` of a precompiled header.
#[derive(Clone)]
pub(super) struct Link {
    pub name: String,
    /// The file that it finds.
    pub path: String,
    pub is_toolchains: bool,
    /// The macros that the source and its own headers have defined by then.
    defined: Vec<String>,
    /// All that the wrapper and the includes so far can read.
    pub closure: Arc<Closure>,
}

/// Files that some includes may reach, with every condition taken as true.
pub(super) struct Closure {
    id: Digest,
    files: HashSet<Path>,
    pub bytes: u64,
    mentions: Mutex<HashMap<String, bool>>,
}

/// Canonical.
type Path = Arc<str>;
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
    children: Memo<(Digest, Path), Arc<[Path]>>,
    words: Memo<Path, Arc<[u32]>>,
    canonical: Memo<String, Option<String>>,
}

struct Walk<'a> {
    engine: &'a Engine<'a>,
    unit: &'a Unit,
    search: &'a Search,
    /// Stands for the folders of the search.
    place: Digest,
    wrapper: Arc<Closure>,
    links: Vec<Link>,
    defined: Vec<String>,
    entered: Vec<String>,
}

impl Preambles {
    /// The wrapper's closure, and the includes that `unit` could take from a precompiled header.
    pub(super) fn of(&self, engine: &Engine, unit: &Unit) -> (Arc<Closure>, Vec<Link>) {
        let search = &unit.recipe.script.search;
        let place = Key::new("place")
            .with_all(search.folders().map(|folder| join(&unit.dir, folder)))
            .finish();
        let wrapper = Arc::new(Closure {
            id: place,
            files: HashSet::new(),
            bytes: 0,
            mentions: Memo::default(),
        });
        let (links, defined, entered) = Default::default();
        let mut walk = Walk { engine, unit, search, place, wrapper, links, defined, entered };
        walk.wrapper = walk.extend(&walk.wrapper, WRAPPER);
        if search.forced.len() == 1 {
            walk.through(&unit.source);
        }
        (walk.wrapper, walk.links)
    }

    /// The header that holds the first `depth` of those includes, if there are that many.
    pub(super) fn header_for(&self, engine: &Engine, unit: &Unit, depth: usize) -> Option<Header> {
        let (wrapper, links) = self.of(engine, unit);
        (depth <= links.len()).then(|| self.header(unit, &wrapper, &links, depth))
    }

    pub(super) fn header(
        &self,
        unit: &Unit,
        wrapper: &Closure,
        links: &[Link],
        depth: usize,
    ) -> Header {
        let includes = links[..depth].to_vec();
        let (defines, dropped) =
            self.split_defines(unit, includes.last().map_or(wrapper, |link| &link.closure));
        let defined = includes.last().into_iter().flat_map(|link| link.defined.clone());
        let unseen: BTreeSet<String> = dropped.into_iter().chain(defined).collect();
        Header { recipe: unit.recipe.clone(), dir: unit.dir.clone(), defines, includes, unseen }
    }

    /// The unit's `-D`s that these headers may notice, and the names of the others.
    pub(super) fn split_defines(
        &self,
        unit: &Unit,
        closure: &Closure,
    ) -> (Vec<String>, Vec<String>) {
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        // A macro defined before a name is poisoned may use it unnoticed.
        let fixed = unit.recipe.script.steps[0].texts().collect::<Vec<_>>();
        let fixed = fixed.windows(2).filter(|pair| pair[0] == "-D").map(|pair| pair[1]);
        let bodies: Vec<&str> =
            fixed.chain(unit.defines.iter().map(|d| &d[define_name(d).len()..])).collect();
        let noticed = |define: &&String| {
            let name = define_name(define);
            !is_name(name)
                || bodies.iter().any(|body| body.contains(name) || body.contains("##"))
                || self.mentions(closure, name)
        };
        let (kept, dropped): (Vec<&String>, Vec<&String>) = unit.defines.iter().partition(noticed);
        (
            kept.into_iter().cloned().collect(),
            dropped.into_iter().map(|define| define_name(define).into()).collect(),
        )
    }

    fn mentions(&self, closure: &Closure, name: &str) -> bool {
        memo(&closure.mentions, name.to_owned(), || {
            closure.files.iter().any(|file| {
                let words = || scan::words(&std::fs::read(&**file).unwrap_or_default()).into();
                memo(&self.words, file.clone(), words)
                    .binary_search(&scan::word_hash(name.as_bytes()))
                    .is_ok()
            })
        })
    }
}

/// Whether a header came with the compiler, the system or HIP, rather than with the project.
pub(super) fn is_toolchains(engine: &Engine, search: &Search, path: &str) -> bool {
    let holds_it_and_hip = |folder: &String| {
        below(folder, path).is_some()
            && engine.inputs.files.kind(&join(folder, "hip/hip_runtime.h")) == State::File
    };
    search.is_builtin(path) || search.system.iter().any(holds_it_and_hip)
}

impl Walk<'_> {
    /// Follows a file's leading lines, and says whether what comes after the file is leading too.
    fn through(&mut self, path: &str) -> bool {
        let Some(scan) = self.engine.inputs.scan(&join(&self.unit.dir, path)) else { return false };
        if self.entered.iter().any(|other| other == path) {
            return scan.guarded;
        }
        self.entered.push(path.to_owned());
        let followed = scan.leading.iter().all(|leading| match leading {
            // If it is a guard, and defined already, the file's includes never happen.
            Leading::Define(name) => {
                let on_line = self.unit.recipe.script.steps[0]
                    .texts()
                    .chain(self.unit.defines.iter().map(|d| &**d));
                let known = on_line.into_iter().any(|text| text.contains(&**name))
                    || self.defined.contains(name);
                self.defined.push(name.clone());
                !known
            }
            Leading::Include(include) => {
                self.entered.len() < MOST_LINKS && self.include(include, path)
            }
        });
        followed && scan.only_leading
    }

    fn include(&mut self, include: &Include, from: &str) -> bool {
        let Include { name, quoted } = include;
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
            return self.through(&path);
        }
        if self.links.iter().any(|link| link.path == path) {
            return true;
        }
        let closure =
            self.extend(self.links.last().map_or(&self.wrapper, |link| &link.closure), name);
        let usable = self.links.len() < MOST_LINKS
            && self.engine.inputs.scan(&path).is_some_and(|scan| scan.guarded)
            && !self.defined.iter().any(|name| self.engine.preambles.mentions(&closure, name));
        if usable {
            self.links.push(Link {
                name: name.clone(),
                is_toolchains: is_toolchains(self.engine, self.search, &path),
                path,
                defined: self.defined.clone(),
                closure,
            });
        }
        usable
    }

    /// clang drops an `-I` folder that is also a system folder.
    fn angled(&self) -> impl Iterator<Item = &str> {
        let real = |folder: &str| {
            let path = join(&self.unit.dir, folder);
            memo(&self.engine.preambles.canonical, path.clone(), || canonical(&path))
        };
        let is_system = move |folder: &str| {
            self.search.system.iter().any(|system| real(system) == real(folder))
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
        self.engine.inputs.files.kind(&join(&self.unit.dir, path)) == State::File
    }

    /// Every file of that name, which covers `#include_next`. Each has one spelling, or loops
    /// through `..` would never end.
    fn candidates(&self, name: &str, beside: Option<&str>) -> Vec<Path> {
        let paths =
            beside.into_iter().chain(self.search.folders()).map(|folder| join(folder, name));
        let paths = paths.filter(|path| self.exists(path)).map(|path| join(&self.unit.dir, &path));
        let real = |path: String| {
            memo(&self.engine.preambles.canonical, path.clone(), || canonical(&path))
        };
        paths.filter_map(real).map(Into::into).collect()
    }

    fn extend(&self, base: &Closure, name: &str) -> Arc<Closure> {
        let (id, memos) =
            (Key::new("closure").with(base.id).with(name).finish(), &self.engine.preambles);
        memo(&memos.closures, id, || {
            let (mut files, mut bytes) = (base.files.clone(), base.bytes);
            let mut unread = self.candidates(name, None);
            while let Some(file) = unread.pop() {
                if files.insert(file.clone()) {
                    bytes += self.engine.inputs.files.size(&file);
                    let children = memo(&memos.children, (self.place, file.clone()), || {
                        let scan = self.engine.inputs.scan(&file).unwrap_or_default();
                        let found = |include: &Include| {
                            self.candidates(&include.name, include.quoted.then(|| parent(&file)))
                        };
                        scan.includes.iter().flat_map(found).collect()
                    });
                    unread.extend(children.iter().cloned());
                }
            }
            Arc::new(Closure { id, files, bytes, mentions: Memo::default() })
        })
    }
}
