//! The depfile that a line asks for.

use std::collections::BTreeSet;

use hipkiln_engine::base::paths;
use hipkiln_engine::clang::recipe::Unit;
use hipkiln_engine::inputs::Snapshot;
use hipkiln_engine::inputs::depfile::escape;

use crate::line::DepfileOptions;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Depfile {
    pub path: String,
    /// As the rule spells them.
    pub targets: Vec<Vec<u8>>,
    system_headers: bool,
    phony: bool,
    /// Those of every pass so far. clang's own list lacks what only a device pass reads.
    headers: BTreeSet<Vec<u8>>,
}

impl Depfile {
    /// What the line does not say follows from the output, as it does for the compiler.
    pub fn new(options: DepfileOptions, output: &str) -> Depfile {
        let path = options.path_for(output);
        let mut targets = options.targets;
        if targets.is_empty() {
            targets.push(escape(output.as_bytes()));
        }
        Depfile {
            path,
            targets,
            system_headers: options.system_headers,
            phony: options.phony,
            headers: BTreeSet::new(),
        }
    }

    /// Adds the headers that a pass has read.
    pub fn add(&mut self, unit: &Unit, snapshot: &Snapshot) {
        for path in snapshot.dependencies.read_paths() {
            if self.system_headers || !is_system_header(path, unit) {
                self.headers.insert(path.into());
            }
        }
        self.headers.extend(snapshot.raw_names.iter().cloned());
    }

    pub fn rule(&self, source: &str) -> Vec<u8> {
        let headers: Vec<Vec<u8>> = self.headers.iter().map(|header| escape(header)).collect();
        let mut rule = self.targets.join(&b' ');
        rule.extend(b": ");
        rule.extend(escape(source.as_bytes()));
        for header in &headers {
            rule.extend(b" \\\n  ");
            rule.extend(header);
        }
        rule.push(b'\n');
        if self.phony {
            for header in &headers {
                rule.extend(header);
                rule.extend(b":\n");
            }
        }
        rule
    }
}

/// A path does not show how it was reached. To list too many is harmless, so a header below one of
/// the user's folders counts as the user's.
fn is_system_header(path: &str, unit: &Unit) -> bool {
    let search = &unit.recipe.pipeline.search;
    if !search.is_builtin(path) || paths::below(paths::parent(&unit.source), path).is_some() {
        return false;
    }
    let mut users_folders = search.user.iter().chain(&search.quoted);
    users_folders.all(|folder| paths::below(folder, path).is_none())
}
