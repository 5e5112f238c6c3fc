//! `docs/reference/variables.md` against the source. Only hipkiln's own variables can be told by
//! their names.

use std::collections::BTreeSet;

use hipkiln_tests::repo;

use super::{files, read};

/// The names in the source that look like variables, but are macros for the compiler.
const MACROS: [&str; 3] = ["HIPKILN_CUDA", "HIPKILN_DEFINES", "HIPKILN_HOST"];

/// The names with hipkiln's prefix that stand alone between two of this quote.
fn quoted(text: &str, quote: char) -> BTreeSet<String> {
    let is_name = |word: &&str| {
        let rest = word.strip_prefix("HIPKILN_").unwrap_or_default();
        !rest.is_empty() && rest.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    };
    text.split(quote)
        .filter(is_name)
        .filter(|name| !MACROS.contains(name))
        .map(Into::into)
        .collect()
}

fn named_in(folders: &[&str]) -> BTreeSet<String> {
    let sources = folders
        .iter()
        .flat_map(|folder| files(&repo().join(folder), &["rs", "py", "c"]));
    sources
        .flat_map(|source| quoted(&read(&source), '"'))
        .collect()
}

#[test]
fn the_list_has_just_the_variables_of_the_source() {
    let listed = quoted(&read(&repo().join("docs/reference/variables.md")), '`');
    let product = named_in(&["src", "tools"]);
    assert!(product.contains("HIPKILN_CACHE"));

    let missing: Vec<_> = product.difference(&listed).collect();
    assert!(
        missing.is_empty(),
        "add {missing:?} to docs/reference/variables.md, or to MACROS"
    );
    let tests = named_in(&["tests"]);
    let stale: Vec<_> = listed
        .difference(&product)
        .filter(|name| !tests.contains(*name))
        .collect();
    assert!(
        stale.is_empty(),
        "docs/reference/variables.md has {stale:?}, which nothing reads"
    );
}
