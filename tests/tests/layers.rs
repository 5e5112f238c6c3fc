//! The modules of `hipkiln-build` depend on each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hipkiln_tests::repo;

fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    }
}

/// The first name of each path that starts at the crate's root, outside comments.
fn names_used(text: &str) -> BTreeSet<String> {
    let code: String = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let mut names = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let paths = rest.strip_prefix('{').map_or(vec![rest], |list| {
            list[..list.find('}').unwrap()].split(',').collect()
        });
        for path in paths {
            names.insert(
                path.trim()
                    .chars()
                    .take_while(|c| c.is_alphanumeric() || *c == '_')
                    .collect(),
            );
        }
    }
    names
}

#[test]
fn there_is_no_cycle() {
    let mut uses = BTreeMap::new();
    for entry in std::fs::read_dir(repo().join("tools/build/src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut used = names_used(&sources(&path));
        used.remove(&name);
        // Any other name from the root would hide which module it comes from.
        let hidden = used.iter().find(|used| {
            used.starts_with(char::is_uppercase) && !["Error", "Result"].contains(&used.as_str())
        });
        assert_eq!(hidden, None, "{name}");
        uses.insert(name, used);
    }
    assert!(uses["executor"].contains("graph"));
    while let Some((leaf, _)) = uses
        .iter()
        .find(|(_, used)| used.iter().all(|name| !uses.contains_key(name)))
    {
        uses.remove(&leaf.clone());
    }
    assert!(
        uses.is_empty(),
        "these are in a cycle, or use one: {:?}",
        uses.keys()
    );
}
