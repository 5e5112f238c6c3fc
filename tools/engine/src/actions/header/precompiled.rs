//! A precompiled header as a compile uses it, and the guards on that compile's result.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::early_functions;
use crate::base::paths::join;
use crate::clang::pch::{Header, macro_stack};
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::graph::{Artifact, Produced};
use crate::inputs::{Dependencies, State, scan};

/// A header that has passed its guards.
pub struct Precompiled {
    pub header: Arc<Header>,
    pub file: Arc<Artifact>,
    /// The precompiled wrapper, to which `file` is chained or which it is.
    pub base: Arc<Artifact>,
    /// The result of checking it against the macros that it must not meet, if there are any.
    pub macro_check: Option<Arc<Artifact>>,
}

impl Precompiled {
    /// The symbols of the [early functions](early_functions).
    pub fn early_functions(&self) -> Vec<&str> {
        self.base.text.lines().collect()
    }

    /// Why `unit`, whose files have just been looked at again, may have seen something else than a
    /// plain compile would. clang itself checks very little of this.
    pub fn mismatch(&self, unit: &Unit, produced: &Produced, context: &Context) -> Option<String> {
        if early_functions::were_seen(&produced.text) {
            return Some("it uses a template that the header has instantiated".into());
        }
        if produced.output.as_deref().is_some_and(names_unnamed_type) {
            return Some("one of its symbols has the number of an unnamed type".into());
        }
        for part in [&self.base, &self.file]
            .into_iter()
            .chain(&self.macro_check)
        {
            let change = part
                .snapshot
                .dependencies
                .outdated(&context.inputs.files, &unit.dir);
            if change.is_some() {
                return change;
            }
        }
        if let Some(path) = self.shadow(unit, context) {
            return Some(format!("it was precompiled without the folder of {path}"));
        }
        if let Some(what) = self.forgotten_push(unit, produced, context) {
            return Some(format!("{what} that the header has pushed"));
        }
        // A pragma of the source's may have been meant to silence it, and cannot reach it there.
        let search = &unit.recipe.pipeline.search;
        let is_warned_of = |path: &&str| {
            let mut lines = produced.text.lines();
            search.is_system(path)
                && lines.any(|line| line.contains(*path) && line.contains("warning: "))
        };
        let mut files = self.file.snapshot.dependencies.read_paths();
        if let Some(path) = files.find(is_warned_of) {
            return Some(format!("there is a warning in {path}"));
        }
        let possible = context.preambles.candidates(&context.inputs, unit).headers;
        let suits = possible
            .get(self.header.includes.len())
            .is_some_and(|wanted| {
                wanted.key() == self.header.key() && wanted.unseen.is_subset(&self.header.unseen)
            });
        (!suits).then(|| format!("{} no longer starts with those includes", unit.source))
    }

    /// What `unit` may have popped from a stack that a precompiled header does not keep.
    fn forgotten_push(
        &self,
        unit: &Unit,
        produced: &Produced,
        context: &Context,
    ) -> Option<String> {
        if produced.text.contains("diagnostic pop could not pop") {
            return Some("it pops the warnings".into());
        }
        let [base, own] =
            [&self.base, &self.file].map(|it| context.inputs.scans(&it.snapshot, &unit.dir));
        // To the wrapper, the rest of a chained header is like the source.
        let abandoned = [macro_stack::abandoned(&base), macro_stack::abandoned(&own)];
        let abandoned: Vec<(&str, &str)> = abandoned.into_iter().flatten().collect();
        if abandoned.is_empty() {
            return None;
        }
        let mut read = context.inputs.scans(&produced.snapshot, &unit.dir);
        read.push((
            &unit.source,
            context.inputs.scan(&unit.path()).unwrap_or_default(),
        ));
        read.extend(
            unit.words()
                .map(|word| ("the command line", Arc::new(scan::scan(word.as_bytes())))),
        );
        abandoned.into_iter().find_map(|(name, pusher)| {
            let (path, _) = read
                .iter()
                .find(|(path, scan)| *path != pusher && macro_stack::may_pop(scan, name))?;
            Some(format!("{path} may pop a macro {name}"))
        })
    }

    /// A file that the header would have found, had it been given all the unit's folders.
    fn shadow(&self, unit: &Unit, context: &Context) -> Option<String> {
        let own = &self.header.search();
        let searched: BTreeSet<&str> = own.folders().collect();
        let mut others: BTreeSet<&str> = unit.recipe.pipeline.search.folders().collect();
        others.retain(|folder| !searched.contains(folder));
        if others.is_empty() {
            return None;
        }
        let headers = self.file.snapshot.dependencies.read_paths();
        let mut names = context.inputs.names_sought(&unit.dir, own, headers);
        names.extend(
            self.header
                .includes
                .iter()
                .map(|include| include.name.clone()),
        );
        names.retain(|name| !name.starts_with('/'));
        let mut found = Dependencies::default();
        let files = &context.inputs.files;
        found.add_searches(files, &unit.dir, &others, &names);
        let is_file = |path: &&str| files.kind(&join(&unit.dir, path)) == State::File;
        found.paths().find(is_file).map(String::from)
    }
}

/// Whether an output has a name such as `3$_0`. clang numbers the types that have no name as it
/// first meets them, and does not meet those of a precompiled header.
fn names_unnamed_type(output: &[u8]) -> bool {
    let is_digit = |at: usize| output.get(at).is_some_and(u8::is_ascii_digit);
    memchr::memmem::find_iter(output, "$_").any(|at| at > 0 && is_digit(at - 1) && is_digit(at + 2))
}
