//! Finds the headers that a source includes before anything that could affect them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::closure::{Closure, Resolver};
use super::header::{LeadingInclude, Listing, Macro};
use super::{listed, trial};
use crate::base::paths::{file_name, join, parent};
use crate::clang::recipe::{Unit, WRAPPER};
use crate::inputs::text::leading::Include;
use crate::inputs::text::leading::Leading;
use crate::inputs::{Inputs, Search};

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

pub(super) struct Walk<'a> {
    inputs: &'a Inputs,
    resolver: &'a Resolver<'a>,
    unit: &'a Unit,
    search: &'a Search,
    named: &'a BTreeSet<String>,
    /// The closure of clang's HIP wrapper.
    pub wrapper: Arc<Closure>,
    /// One for each leading include after the wrapper that is listed or named.
    pub positions: Vec<Position>,
    /// Why a named header has no position.
    pub passed_over: Option<String>,
    /// The project's header at which the walk has ended, if the user could name it.
    pub nameable: Option<String>,
    defined: Vec<String>,
    /// Those of them that a precompiled header can define too, and that no position has yet.
    simple: Vec<Macro>,
    entered: Vec<String>,
    /// Those of them whose end has not been reached.
    open: Vec<String>,
    /// Whether a pragma has switched a warning off.
    ignores_warning: bool,
}

impl<'a> Walk<'a> {
    pub fn through_source(resolver: &'a Resolver, named: &'a BTreeSet<String>) -> Walk<'a> {
        let Resolver {
            inputs,
            unit,
            search,
            ..
        } = *resolver;
        let mut walk = Walk {
            inputs,
            resolver,
            unit,
            search,
            named,
            wrapper: resolver.extend(&resolver.empty(), WRAPPER),
            positions: Vec::new(),
            passed_over: None,
            nameable: None,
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
        walk
    }

    /// Follows a file's leading lines, and says whether what comes after the file is leading too.
    fn through(&mut self, path: &str) -> bool {
        let Some(scan) = self.inputs.scan(&join(&self.unit.dir, path)) else {
            return false;
        };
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
                    self.simple
                        .extend(body.clone().map(|body| (name.clone(), body)));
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
        let beside = [parent(from)]
            .into_iter()
            .chain(self.search.quoted.iter().map(|folder| &**folder));
        let Some(path) = quoted
            .then(|| self.find(beside, name))
            .flatten()
            .or(library.clone())
        else {
            return false;
        };
        // What a system header includes counts as the system's too, but would not in ours.
        if self.search.is_system(from) && !self.search.is_system(&path) {
            return false;
        }
        // The name by which the precompiled header opens the very path that a plain compile would.
        let is_found_by_name = library.as_ref() == Some(&path) && !name.contains('>');
        let name = if is_found_by_name { name } else { &path };
        let real = self.resolver.real(&path);
        let is_same = |earlier: &Position| self.resolver.real(&earlier.include.path) == real;
        if self.is_guarded(&path) && self.positions.iter().any(is_same) {
            return true;
        }
        let pipeline = &self.unit.recipe.pipeline;
        match listed::listing(name) {
            Some(listing) if listed::is_listed_file(&self.inputs.files, pipeline, &path) => {
                self.listed_header(name, &path, listing)
            }
            _ => self.other_header(name, &path),
        }
    }

    fn listed_header(&mut self, name: &str, path: &str, listing: Listing) -> bool {
        let first = self.positions.len();
        let closure = self.resolver.extend(self.closure_of(first), name);
        if self.obstacle(path, &closure, first).is_some() {
            return false;
        }
        self.add_position(name, path, listing, closure, 0);
        true
    }

    /// Follows the leading lines of a header that is not listed. If it has more than those, the walk
    /// ends there, unless the user has named it and it can be precompiled whole.
    fn other_header(&mut self, name: &str, path: &str) -> bool {
        let first = self.positions.len();
        let entered = self.entered.len();
        let before = (
            self.defined.clone(),
            self.simple.clone(),
            self.ignores_warning,
        );
        let real = self.resolver.real(path).unwrap_or_default();
        // An earlier header may have read it, and its leading lines then do not happen here.
        if !self.closure_of(first).files.contains(&*real) && self.through(path) {
            return true;
        }
        let is_named = |end: &String| path == end || path.ends_with(&format!("/{end}"));
        if !self.named.iter().any(is_named) {
            // A header that holds this one comes later, and is the better choice.
            if self.is_guarded(path) && trial::check_spelling(path).is_ok() {
                self.nameable = Some(path.into());
            }
            return false;
        }
        (self.defined, self.simple, self.ignores_warning) = before;
        self.entered.truncate(entered);
        let closure = self.resolver.extend(self.closure_of(first), name);
        let obstacle = self.obstacle(path, &closure, first);
        if let Some(why) = obstacle.or_else(|| self.obstacle_to_named(name, path, &closure)) {
            self.passed_over = Some(format!("{} is not precompiled, as {why}", file_name(path)));
            return false;
        }
        self.add_position(
            name,
            path,
            Listing::Named,
            closure,
            self.positions.len() - first,
        );
        true
    }

    /// Why a header cannot follow the first `positions` in a precompiled one.
    fn obstacle(&self, path: &str, closure: &Closure, positions: usize) -> Option<&'static str> {
        if positions >= MOST_INCLUDES {
            Some("too many includes come before it")
        } else if trial::check_spelling(path).is_err() {
            Some("the compiler does not reach it by an absolute path without `.` or `//`")
        } else if self.ignores_warning && !self.search.is_system(path) {
            // The precompiled text is out of the pragma's reach, but a system header is quiet anyway.
            Some("a pragma before it switches a warning off")
        } else if !self.hides_macros_from(closure, positions) {
            Some("it may use a macro that is defined before it")
        } else {
            None
        }
    }

    /// As [`Walk::obstacle`], for what no listed header does.
    fn obstacle_to_named(&self, name: &str, path: &str, closure: &Closure) -> Option<&'static str> {
        let scan = self.inputs.scan(path).unwrap_or_default();
        if !scan.guarded {
            return Some("it has neither an include guard nor `#pragma once`");
        }
        let needs_its_name = self.search.is_system(path)
            || path.contains('>')
            || scan.includes.iter().any(|include| include.is_next);
        if name == path && needs_its_name {
            return Some("its meaning depends on how it is found");
        }
        // A plain compile would skip a file that is still open, and the precompiled header would not.
        for open in &self.open {
            if self
                .resolver
                .real(open)
                .is_some_and(|real| closure.files.contains(&*real))
            {
                return Some("it may include a file that includes it");
            }
        }
        for file in closure
            .added
            .iter()
            .filter(|file| !self.search.is_system(file))
        {
            let is_computed = self.inputs.scan(file).is_some_and(|scan| scan.computed);
            if is_computed && self.open.len() > 1 {
                return Some("it includes a file that a macro names");
            }
        }
        None
    }

    fn is_guarded(&self, path: &str) -> bool {
        self.inputs
            .scan(&join(&self.unit.dir, path))
            .is_some_and(|scan| scan.guarded)
    }

    fn closure_of(&self, positions: usize) -> &Arc<Closure> {
        self.positions[..positions]
            .last()
            .map_or(&self.wrapper, |last| &last.closure)
    }

    /// Whether these files meet no macro of the source's that the header, which extends the first
    /// `positions`, cannot define too.
    fn hides_macros_from(&self, closure: &Closure, positions: usize) -> bool {
        self.defined
            .iter()
            .all(|name| self.is_simple(name, positions) || !self.resolver.mentions(closure, name))
    }

    fn add_position(
        &mut self,
        name: &str,
        path: &str,
        listing: Listing,
        closure: Arc<Closure>,
        holds: usize,
    ) {
        let after = std::mem::take(&mut self.simple);
        let include = LeadingInclude {
            name: name.into(),
            path: path.into(),
            listing,
            after,
            holds,
        };
        self.positions.push(Position {
            include,
            defined: self.defined.clone(),
            closure,
        });
    }

    fn is_simple(&self, name: &str, positions: usize) -> bool {
        let earlier = self.positions[..positions]
            .iter()
            .flat_map(|it| &it.include.after);
        earlier
            .chain(&self.simple)
            .any(|(simple, _)| simple == name)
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
        folders
            .map(|folder| join(folder, name))
            .find(|path| self.resolver.exists(path))
    }
}
