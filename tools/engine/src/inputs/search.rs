//! Where a compiler looks for headers.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::base::paths;

/// The folders in the order of search, spelled as the compiler spells them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Search {
    /// For `"…"` only.
    pub quoted: Vec<String>,
    pub user: Vec<String>,
    pub system: Vec<String>,
    /// Those of `system` that the compiler chose by itself.
    pub builtin: Vec<String>,
    /// Headers that are included before the source.
    pub forced: Vec<String>,
}

/// The values of these options, in order and without repeats.
fn values(args: &[String], options: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut seen = HashSet::new();
    for (index, arg) in args.iter().enumerate() {
        let value = match options.iter().find_map(|option| arg.strip_prefix(option)) {
            Some("") => args.get(index + 1).map(String::as_str),
            joined => joined,
        };
        values.extend(value.filter(|value| seen.insert(*value)).map(str::to_owned));
    }
    values
}

impl Search {
    /// Reads a `clang -cc1` or `-cc1as` line.
    pub fn of_clang(args: &[String]) -> Search {
        let builtin = values(args, &["-internal-isystem", "-internal-externc-isystem"]);
        let last = values(args, &["-idirafter"]);
        Search {
            quoted: values(args, &["-iquote"]),
            user: values(args, &["-I"]),
            system: [
                values(args, &["-isystem", "-cxx-isystem"]),
                builtin.clone(),
                last,
            ]
            .concat(),
            builtin,
            forced: values(args, &["-include", "-imacros"]),
        }
    }

    /// Reads what `c++ -v -E` prints. Its order does not matter, so all count as `user`.
    pub fn of_listing(text: &str) -> Option<Search> {
        let (before, list) = text.split_once("#include \"...\" search starts here:")?;
        let (list, _) = list.split_once("End of search list.")?;
        let missing = before.lines().filter_map(|line| {
            line.strip_prefix("ignoring nonexistent directory \"")?
                .strip_suffix('"')
        });
        let found = list.lines().filter_map(|line| line.strip_prefix(' '));
        Some(Search {
            user: found.chain(missing).map(str::to_owned).collect(),
            ..Search::default()
        })
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.quoted
            .iter()
            .chain(&self.user)
            .chain(&self.system)
            .map(String::as_str)
    }

    pub fn is_system(&self, path: &str) -> bool {
        self.system
            .iter()
            .any(|folder| paths::below(folder, path).is_some())
    }

    pub fn is_builtin(&self, path: &str) -> bool {
        self.builtin
            .iter()
            .any(|folder| paths::below(folder, path).is_some())
    }
}
