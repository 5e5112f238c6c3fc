//! Lists the headers that could be precompiled for a unit, each with the macros that it may notice.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::closure::{Closure, Memo, Memos, Resolver, memo};
use super::header::{Header, LeadingInclude};
use super::walk::{Position, Walk};
use crate::base::digest::Digest;
use crate::base::paths::without_dot;
use crate::clang::flags::define_name;
use crate::clang::recipe::{Recipe, Unit};
use crate::inputs::Inputs;
use crate::store::cache::LocalState;

/// What has been worked out about the headers that sources start with.
pub struct Preambles {
    /// The headers that the user wants precompiled, each as the end of its path.
    pub named: BTreeSet<String>,
    memos: Memos,
    /// By the whole recipe and the closure.
    front_ends: Memo<(Digest, Digest), Arc<Recipe>>,
}

/// The headers that a unit could use.
pub struct Candidates {
    /// The wrapper alone, and then with ever more includes.
    pub headers: Vec<Header>,
    /// Why a header that the user has named, and that the unit reaches, is not among them.
    pub passed_over: Option<String>,
    /// The project's header that could follow the longest, if the user named it.
    pub nameable: Option<String>,
}

impl Preambles {
    pub fn new(state: LocalState) -> Preambles {
        Preambles {
            named: BTreeSet::new(),
            memos: Memos::new(state),
            front_ends: Memo::default(),
        }
    }

    /// Adds to the named headers those in a list with commas.
    pub fn add_named(&mut self, list: &str) {
        let names = list.split(',').map(|name| without_dot(name.trim()));
        self.named
            .extend(names.filter(|name| !name.is_empty()).map(String::from));
    }

    pub fn candidates(&self, inputs: &Inputs, unit: &Unit) -> Candidates {
        let resolver = Resolver::new(&self.memos, inputs, unit);
        let walk = Walk::through_source(&resolver, &self.named);
        let mut includes = Vec::new();
        let mut headers = vec![self.header(&resolver, &walk.wrapper, Vec::new(), Vec::new())];
        for Position {
            include,
            defined,
            closure,
        } in walk.positions
        {
            includes.push(include);
            headers.push(self.header(&resolver, &closure, includes.clone(), defined));
        }
        Candidates {
            headers,
            passed_over: walk.passed_over,
            nameable: walk.nameable,
        }
    }

    fn header(
        &self,
        resolver: &Resolver,
        closure: &Closure,
        mut includes: Vec<LeadingInclude>,
        mut defined: Vec<String>,
    ) -> Header {
        let unit = resolver.unit;
        defined.retain(|name| !resolver.mentions(closure, name));
        for include in &mut includes {
            include.after.retain(|(name, _)| !defined.contains(name));
        }
        let (defines, dropped) = split_defines(resolver, closure);
        let unseen: BTreeSet<String> = dropped.into_iter().chain(defined).collect();
        // Without the folders that it has no use for, units whose `-I`s differ can share it.
        let front_end = || {
            Arc::new(
                unit.recipe
                    .front_end(|folder| closure.folders.contains(folder)),
            )
        };
        let recipe = memo(&self.front_ends, (unit.recipe.key, closure.id), front_end);
        let dir = unit.dir.clone();
        Header {
            recipe,
            dir,
            defines,
            includes,
            unseen,
        }
    }
}

/// The unit's `-D`s that these headers may notice, and the names of the others.
fn split_defines(resolver: &Resolver, closure: &Closure) -> (Vec<String>, Vec<String>) {
    let unit = resolver.unit;
    let mut kept = Vec::new();
    let mut dropped = Vec::new();
    // A macro that is defined before a name is poisoned may use that name unnoticed.
    let mut bodies: Vec<&str> = unit.recipe.pipeline.steps[0].values_of("-D").collect();
    bodies.extend(
        unit.defines
            .iter()
            .map(|define| &define[define_name(define).len()..]),
    );
    for define in unit.defines.iter() {
        let name = define_name(define);
        let is_noticed = !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            || bodies
                .iter()
                .any(|body| body.contains(name) || body.contains("##"))
            || resolver.mentions(closure, name);
        if is_noticed {
            kept.push(define.clone());
        } else {
            dropped.push(name.to_owned());
        }
    }
    (kept, dropped)
}
