//! A precompiled header as a compile uses it, and the guards on that compile's result.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::early_functions;
use crate::base::paths::{below, parent};
use crate::clang::bitcode::has_source_offsets;
use crate::clang::pch::{Header, macro_stack};
use crate::clang::recipe::Unit;
use crate::context::Context;
use crate::graph::{Artifact, Produced};
use crate::inputs::text::scan;
use crate::inputs::{Dependencies, Files, State};
use crate::store::cache::Table;

/// The headers, by their keys, whose users' bitcode has had inline assembly. That holds offsets in
/// the source, which a precompiled header shifts. Later users would most likely compile twice too.
pub(super) const UNSUITED: Table<()> = Table::new("unsuited header");

/// A header that has passed its guards.
pub struct Precompiled {
    pub header: Arc<Header>,
    pub file: Arc<Artifact>,
    /// The precompiled wrapper, to which `file` is chained or which it is.
    pub base: Arc<Artifact>,
    /// The result of checking it against the macros that it must not meet, if there are any.
    pub macro_check: Option<Arc<Artifact>>,
}

/// What a precompiled header's users must know of it. It is the text of its job.
pub(super) struct Notes {
    /// The CPU time of precompiling it.
    pub seconds: f64,
    /// The symbols of the [early functions](early_functions).
    pub early_functions: Vec<String>,
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.3}\n{}",
            self.seconds,
            self.early_functions.join("\n")
        )
    }
}

/// The share of a header's making that each user saves. The rest went into writing it.
const SAVED_SHARE: f64 = 0.75;

impl Precompiled {
    /// The symbols of the [early functions](early_functions).
    pub fn early_functions(&self) -> Vec<&str> {
        self.base.text.lines().skip(1).collect()
    }

    /// An estimate of the CPU time that it saves a compile.
    pub fn saved_seconds(&self) -> f64 {
        let seconds = |made: &Artifact| made.text.lines().next().and_then(|line| line.parse().ok());
        let mut making: f64 = seconds(&self.base).unwrap_or_default();
        if !self.header.includes.is_empty() {
            making += seconds(&self.file).unwrap_or(0.0);
        }
        making * SAVED_SHARE
    }

    /// Adds what a plain compile of `unit` would have read and looked for within the header.
    pub fn pass_on_dependencies(
        &self,
        unit: &Unit,
        files: &Files,
        dependencies: &mut Dependencies,
    ) {
        dependencies.extend(&self.file.snapshot.dependencies);
        self.search_other_folders(unit, files, dependencies);
        dependencies.add_twins(files, &unit.dir);
    }

    /// The header was made without some of the unit's folders. This looks in those for all that the
    /// header has looked for in its own, and returns a path that it would have found.
    fn search_other_folders(
        &self,
        unit: &Unit,
        files: &Files,
        dependencies: &mut Dependencies,
    ) -> Option<String> {
        let own: BTreeSet<&str> = self.header.recipe.pipeline.search.folders().collect();
        let mut others: Vec<&str> = unit.recipe.pipeline.search.folders().collect();
        others.retain(|folder| !own.contains(folder));
        if others.is_empty() {
            return None;
        }
        let sought = self.file.snapshot.dependencies.sought();
        let mut names = BTreeSet::new();
        let mut subfolders = BTreeSet::new();
        for (path, state) in &sought {
            for name in own.iter().filter_map(|folder| below(folder, path)) {
                names.insert(name);
                match state {
                    State::Absent => {}
                    State::Folder => _ = subfolders.insert(name),
                    _ => _ = subfolders.insert(parent(name)),
                }
            }
        }
        // Where it found such a folder, it went on to look for whole names, which are in the list.
        let names: Vec<&str> = names.difference(&subfolders).copied().collect();
        let found = dependencies.add_search(files, &unit.dir, &others, &names);
        found.into_iter().next().map(|(path, _)| path)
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
        if unit.recipe.pipeline.keeps_bitcode()
            && produced.output.as_deref().is_some_and(has_source_offsets)
        {
            context.state.put(&UNSUITED, self.header.key(), &());
            return Some("its bitcode has the offsets of inline assembly".into());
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
        let files = &context.inputs.files;
        if let Some(path) = self.search_other_folders(unit, files, &mut Dependencies::default()) {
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
}

/// Whether an output has a name such as `3$_0`. clang numbers the types that have no name as it
/// first meets them, and does not meet those of a precompiled header.
fn names_unnamed_type(output: &[u8]) -> bool {
    let is_digit = |at: usize| output.get(at).is_some_and(u8::is_ascii_digit);
    memchr::memmem::find_iter(output, "$_").any(|at| at > 0 && is_digit(at - 1) && is_digit(at + 2))
}
