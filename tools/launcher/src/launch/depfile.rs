//! The depfile that a command line asks for.

use std::collections::BTreeSet;

use hipkiln_engine::base::paths;
use hipkiln_engine::clang::recipe::Unit;
use hipkiln_engine::inputs::Snapshot;
use hipkiln_engine::inputs::depfile::escape;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Depfile {
    pub path: String,
    /// As the rule spells them.
    pub targets: Vec<Vec<u8>>,
    pub system_headers: bool,
    pub phony: bool,
    /// Those of every pass so far. clang's own list lacks what only a device pass reads.
    pub headers: BTreeSet<Vec<u8>>,
}

impl Depfile {
    pub fn add(&mut self, unit: &Unit, snapshot: &Snapshot) {
        let search = &unit.recipe.pipeline.search;
        let mut own: Vec<&str> = search
            .user
            .iter()
            .chain(&search.quoted)
            .map(String::as_str)
            .collect();
        own.push(paths::parent(&unit.source));
        for path in snapshot.dependencies.read_paths() {
            // A path does not show how it was reached, and to list too many is harmless.
            let is_system = || {
                search.is_builtin(path)
                    && own
                        .iter()
                        .all(|folder| paths::below(folder, path).is_none())
            };
            if self.system_headers || !is_system() {
                self.headers.insert(path.into());
            }
        }
        self.headers.extend(snapshot.raw_names.iter().cloned());
    }

    pub fn rule(&self, source: &str) -> Vec<u8> {
        let mut rule = [
            &self.targets.join(&b' ')[..],
            b": ",
            &escape(source.as_bytes()),
        ]
        .concat();
        let headers: Vec<Vec<u8>> = self.headers.iter().map(|header| escape(header)).collect();
        for header in &headers {
            rule.extend([b" \\\n  ", &header[..]].concat());
        }
        rule.push(b'\n');
        for header in headers.iter().filter(|_| self.phony) {
            rule.extend([&header[..], b":\n"].concat());
        }
        rule
    }
}
