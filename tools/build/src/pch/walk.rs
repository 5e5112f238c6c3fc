//! Finds the headers that a source includes before anything that could affect them.

use std::sync::Arc;

use super::closure::{Closure, Resolver};
use super::header::{LeadingInclude, Macro};
use super::proof;
use crate::inputs::leading::Leading;
use crate::inputs::scan::Include;
use crate::inputs::{Inputs, Search, State};
use crate::paths::{below, join, parent};
use crate::recipe::{Unit, WRAPPER};

/// Longer runs of includes are cut, which bounds the planner's work.
const MOST_INCLUDES: usize = 24;

/// How far a walk through a source's leading lines had come at one of its includes.
pub(super) struct Position {
    pub include: LeadingInclude,
    /// The macros that the source and its own headers have defined by then.
    pub defined: Vec<String>,
    /// All that the wrapper and the includes so far can read.
    pub closure: Arc<Closure>,
}

struct Walk<'a> {
    inputs: &'a Inputs,
    resolver: &'a Resolver<'a>,
    unit: &'a Unit,
    search: &'a Search,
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

/// The closure of clang's HIP wrapper, and a position for each leading include after it.
pub(super) fn leading_includes(resolver: &Resolver) -> (Arc<Closure>, Vec<Position>) {
    let Resolver { inputs, unit, search, .. } = *resolver;
    let mut walk = Walk {
        inputs,
        resolver,
        unit,
        search,
        wrapper: resolver.extend(&resolver.empty(), WRAPPER),
        positions: Vec::new(),
        defined: Vec::new(),
        simple: Vec::new(),
        entered: Vec::new(),
        open: Vec::new(),
        ignores_warning: false,
    };
    // Any other forced header comes before the source's includes, and could affect them.
    if search.forced.len() == 1 {
        walk.through(&unit.source);
    }
    (walk.wrapper, walk.positions)
}

/// Whether a header came with the compiler, the system or HIP, rather than with the project.
pub(crate) fn is_from_toolchain(inputs: &Inputs, search: &Search, path: &str) -> bool {
    let holds_it_and_hip = |folder: &String| {
        below(folder, path).is_some()
            && inputs.files.kind(&join(folder, "hip/hip_runtime.h")) == State::File
    };
    search.is_builtin(path) || search.system.iter().any(holds_it_and_hip)
}

impl Walk<'_> {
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
                let known = self.unit.words().any(|text| text.contains(&**name))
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
        let closure = self.resolver.extend(self.closure_of(self.positions.len()), name);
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
        let real = |path: &str| self.resolver.real(path).unwrap_or_default();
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
        let closure = self.resolver.extend(self.closure_of(first), path);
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
        self.defined
            .iter()
            .all(|name| self.is_simple(name, positions) || !self.resolver.mentions(closure, name))
    }

    fn add_position(&mut self, name: &str, path: String, closure: Arc<Closure>, holds: usize) {
        let is_from_toolchain = is_from_toolchain(self.inputs, self.search, &path);
        let after = std::mem::take(&mut self.simple);
        let include = LeadingInclude { name: name.into(), path, is_from_toolchain, after, holds };
        self.positions.push(Position { include, defined: self.defined.clone(), closure });
    }

    fn is_simple(&self, name: &str, positions: usize) -> bool {
        let earlier = self.positions[..positions].iter().flat_map(|it| &it.include.after);
        earlier.chain(&self.simple).any(|(simple, _)| simple == name)
    }

    /// clang drops an `-I` folder that is also a system folder.
    fn angled(&self) -> impl Iterator<Item = &str> {
        let is_system = move |folder: &str| {
            self.search
                .system
                .iter()
                .any(|system| self.resolver.real(system) == self.resolver.real(folder))
        };
        self.search
            .user
            .iter()
            .filter(move |folder| !is_system(folder))
            .chain(&self.search.system)
            .map(|f| &**f)
    }

    fn find<'f>(&self, folders: impl Iterator<Item = &'f str>, name: &str) -> Option<String> {
        folders.map(|folder| join(folder, name)).find(|path| self.resolver.exists(path))
    }
}
