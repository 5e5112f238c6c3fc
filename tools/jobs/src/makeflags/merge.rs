//! Joins the `MAKEFLAGS` of an outer make with those that offer a jobserver.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

/// Gives a command that has been offered a jobserver the outer make's other flags as well.
pub fn keep_outer_makeflags(command: &mut Command) {
    let outer = env::var_os("MAKEFLAGS").unwrap_or_default();
    if outer.is_empty() {
        return;
    }
    let Some((_, Some(offered))) = command.get_envs().find(|(name, _)| *name == "MAKEFLAGS") else {
        return;
    };
    let merged = merge(outer.as_bytes(), offered.as_bytes());
    command.env("MAKEFLAGS", OsString::from_vec(merged));
}

/// An outer make's options and definitions, with the offered jobserver in place of its own.
fn merge(outer: &[u8], offered: &[u8]) -> Vec<u8> {
    let outer = Words::split(outer);
    let offered = Words::split(offered);

    let mut words = without_jobs(&outer.options);
    // Only the first word may be a group of letters, and make starts with a blank if it has none.
    if words.first().is_none_or(|word| word.starts_with(b"-")) {
        words.insert(0, b"");
    }
    words.extend(offered.options);

    let mut definitions = offered.definitions;
    for word in outer.definitions {
        // An outer run has put its fifo here, where an older make overlooks it.
        if !word.starts_with(b"--jobserver-") {
            definitions.push(word);
        }
    }
    if !definitions.is_empty() {
        words.push(b"--");
        words.extend(definitions);
    }
    words.join(&b' ')
}

/// The options that name neither a number of jobs nor a jobserver.
fn without_jobs<'a>(options: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let mut kept = Vec::new();
    let mut follows_bare_j = false;
    for &word in options {
        let is_count = follows_bare_j && word.iter().all(u8::is_ascii_digit);
        if !is_count && !word.starts_with(b"-j") && !word.starts_with(b"--jobs") {
            kept.push(word);
        }
        follows_bare_j = word == b"-j";
    }
    kept
}

/// The words before `--` and those after it, still escaped.
struct Words<'a> {
    options: Vec<&'a [u8]>,
    definitions: Vec<&'a [u8]>,
}

impl Words<'_> {
    fn split(text: &[u8]) -> Words<'_> {
        let mut is_escaped = false;
        let ends_word = |&byte: &u8| {
            let ends = byte == b' ' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            ends
        };
        let mut words = text.split(ends_word).filter(|word| !word.is_empty());
        let options = words.by_ref().take_while(|word| *word != b"--").collect();
        Words {
            options,
            definitions: words.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    fn merge(outer: &str, offered: &str) -> String {
        String::from_utf8(super::merge(outer.as_bytes(), offered.as_bytes())).unwrap()
    }

    #[test]
    fn an_outer_makes_flags_survive_but_for_its_jobserver() {
        let outer = r"ks -j8 --jobserver-auth=3,4 -- --jobserver-auth=fifo:/o X=a\ -j9";
        assert_eq!(merge(outer, " -j2 A -- B"), r"ks -j2 A -- B X=a\ -j9");
        assert_eq!(merge("-j 8 --warn", " -j2 A"), " --warn -j2 A");
    }
}
