//! In every crate, the modules of one folder depend on each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hipkiln_tests::repo;

/// A module or an item, by its names from the crate's root.
type ItemPath = Vec<String>;

/// Each module of a crate, and the paths within the crate that its code names.
struct Crate(BTreeMap<ItemPath, Vec<ItemPath>>);

impl Crate {
    fn read(source_folder: &Path) -> Crate {
        let mut modules = Crate(BTreeMap::new());
        modules.add_folder(source_folder, &[]);
        modules
    }

    fn add_folder(&mut self, folder: &Path, parent: &[String]) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let mut module = parent.to_vec();
            if !["mod", "lib", "main"].contains(&stem) {
                module.push(stem.into());
            }
            if path.is_dir() {
                self.add_folder(&path, &module);
            } else if path.extension().is_some_and(|it| it == "rs") && stem != "tests" {
                let paths = paths_in(&fs::read_to_string(&path).unwrap(), &module);
                self.0.insert(module, paths);
            }
        }
    }

    /// The module that defines what a path names. A parent may only have passed it on.
    fn owner(&self, path: &[String]) -> ItemPath {
        let mut length = path.len();
        while !self.0.contains_key(&path[..length]) {
            length -= 1;
        }
        let module = &path[..length];
        for other in &self.0[module] {
            let is_below = other.len() > length + 1 && other.starts_with(module);
            if is_below && other.last() == path.get(length) {
                return self.owner(other);
            }
        }
        module.to_vec()
    }

    /// For each module or folder, the ones beside it that it uses.
    fn uses(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (module, paths) in &self.0 {
            for path in paths {
                let owner = self.owner(path);
                if let Some(at) = module.iter().zip(&owner).position(|(a, b)| a != b) {
                    let used = uses.entry(module[..=at].join("::")).or_default();
                    used.insert(owner[..=at].join("::"));
                }
            }
        }
        uses
    }
}

/// The paths in a module's code, but for its comments and its tests, from the crate's root.
fn paths_in(text: &str, module: &[String]) -> Vec<ItemPath> {
    let mut code = String::new();
    for line in text
        .split("#[cfg(test)]\nmod tests {")
        .next()
        .unwrap()
        .lines()
    {
        code += line.split("//").next().unwrap();
        code += " ";
    }
    let mut paths = Vec::new();
    for start in [
        "crate::",
        "super::",
        "self::",
        "pub use ",
        "pub(crate) use ",
    ] {
        for (at, _) in code.match_indices(start) {
            if !code[..at].ends_with([':', '$']) {
                let tree = &code[at..];
                let tree = tree.strip_prefix("pub use ").unwrap_or(tree);
                let mut tree = tree.strip_prefix("pub(crate) use ").unwrap_or(tree);
                read_tree(&mut tree, module.to_vec(), &mut paths);
            }
        }
    }
    paths
}

/// Takes a path such as `a::{b, c::d}` from the start of `text`.
fn read_tree(text: &mut &str, mut path: ItemPath, paths: &mut Vec<ItemPath>) {
    loop {
        if let Some(list) = text.strip_prefix('{') {
            *text = list.trim_start();
            while !text.starts_with('}') {
                read_tree(text, path.clone(), paths);
                *text = text[text.find([',', '}']).unwrap()..].trim_start_matches([',', ' ']);
            }
            *text = &text[1..];
            return;
        }
        let end = text
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap();
        match &text[..end] {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            name => path.push(name.into()),
        }
        *text = &text[end..];
        match text.strip_prefix("::") {
            Some(rest) => *text = rest,
            None => return paths.push(path),
        }
    }
}

/// The modules that lie on a cycle, or between two.
fn cycles(mut uses: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let before = uses.clone();
        for (module, used) in &mut uses {
            let is_used = before.values().any(|others| others.contains(module));
            used.retain(|other| is_used && before.contains_key(other));
        }
        uses.retain(|_, used| !used.is_empty());
        if uses == before {
            return uses;
        }
    }
}

fn source_folders() -> Vec<PathBuf> {
    let mut folders = vec![repo().join("src")];
    for entry in fs::read_dir(repo().join("tools")).unwrap() {
        folders.push(entry.unwrap().path().join("src"));
    }
    folders.retain(|folder| folder.is_dir());
    folders
}

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let mut found = BTreeMap::new();
    for folder in source_folders() {
        let cycles = cycles(Crate::read(&folder).uses());
        if !cycles.is_empty() {
            found.insert(folder, cycles);
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_cycle_is_seen_through_a_parent() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("lib.rs", "pub use a::{A, Other};");
    write("a.rs", "use super::{b::{self, B}, c};");
    write("b.rs", "fn f(_: crate::A) {}");
    write("c.rs", "");
    let found = cycles(Crate::read(folder.path()).uses());
    assert_eq!(Vec::from_iter(found.into_keys()), ["a", "b"]);
}

#[test]
fn the_executor_knows_nothing_of_compiles() {
    let uses = Crate::read(&repo().join("tools/engine/src")).uses();
    for module in ["executor", "graph"] {
        assert!(uses[module].contains("context"));
        assert!(!uses[module].contains("actions") && !uses[module].contains("clang"));
    }
}
