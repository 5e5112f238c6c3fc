//! Reads and writes the Make rules in which compilers list the files that they read.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::base::paths::{self, without_dot};
use crate::error::{Doing, Error, Result};

/// The files in a depfile. A missing one is an error, and never means that there were no inputs.
pub fn read(path: &str) -> Result<Vec<String>> {
    let text = std::fs::read(path).doing("read the compiler's list of inputs", path)?;
    let Some(names) = parse(&text) else {
        return Err(Error::Toolchain(
            "the compiler did not list its inputs".into(),
        ));
    };
    let mut paths = Vec::new();
    for name in names {
        paths.push(without_dot(&text_of(name)?).to_owned());
    }
    Ok(paths)
}

fn text_of(name: Vec<u8>) -> Result<String> {
    paths::text(OsString::from_vec(name).as_ref())
}

/// The prerequisites of the first rule, or `None` if there is no rule.
fn parse(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut in_targets = true;
    let mut chars = text.iter().copied().chain([b'\n']).peekable();
    while let Some(mut c) = chars.next() {
        if c == b'\\' {
            let mut slashes = 1;
            while chars.next_if_eq(&b'\\').is_some() {
                slashes += 1;
            }
            // Backslashes are doubled before a space, and stand for themselves elsewhere.
            let (kept, escapes) = match chars.peek() {
                Some(b' ' | b'\t') => (slashes / 2, slashes % 2 == 1),
                Some(b'#' | b'\n') => (slashes - 1, true),
                _ => (slashes, false),
            };
            word.extend(std::iter::repeat_n(b'\\', kept));
            match chars.next_if(|_| escapes) {
                Some(b'\n') => c = b' ',
                escaped => {
                    word.extend(escaped);
                    continue;
                }
            }
        }
        match c {
            b'$' => word.push(chars.next_if_eq(&b'$').unwrap_or(b'$')),
            b' ' | b'\t' | b'\n' => {
                let word = std::mem::take(&mut word);
                if in_targets {
                    in_targets = !word.ends_with(b":");
                } else if !word.is_empty() {
                    words.push(word);
                }
                if c == b'\n' {
                    break;
                }
            }
            _ => word.push(c),
        }
    }
    (!in_targets).then_some(words)
}

/// A name as a rule must spell it.
pub fn escape(name: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in name {
        let slashes = escaped
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count();
        match byte {
            b' ' | b'\t' => escaped.extend(std::iter::repeat_n(b'\\', slashes + 1)),
            b'#' => escaped.push(b'\\'),
            b'$' => escaped.push(b'$'),
            _ => {}
        }
        escaped.push(byte);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(names: &[Vec<u8>]) -> Vec<u8> {
        let mut rule = b"x:".to_vec();
        for name in names {
            rule.extend([b" \\\n  ", &escape(name)[..]].concat());
        }
        rule
    }

    #[test]
    fn escapes_and_continuations_are_undone() {
        let text =
            "out\\ put: a.hip my\\ dir/é.h \\\n  cost$$.h \\#1.h c:d.h back\\slash.h\nb.h:\n";
        let names = [
            "a.hip",
            "my dir/é.h",
            "cost$.h",
            "#1.h",
            "c:d.h",
            "back\\slash.h",
        ];
        let names = names.map(Vec::from);
        assert_eq!(parse(text.as_bytes()).unwrap(), names);
        assert_eq!(parse(&rule(&names)).unwrap(), names);
    }

    #[test]
    fn no_rule_is_not_the_same_as_no_inputs() {
        assert_eq!(parse(b""), None);
        assert_eq!(parse(b"truncat"), None);
        assert_eq!(parse(b"x:\n"), Some(vec![]));
    }

    #[test]
    fn hostile_depfiles() {
        let samples =
            ["a\\ b.o: a.hip my\\ dir/é.h \\\n  cost$$.h \\#1.h c:d.h back\\slash.h\nb.h:\n"];
        hipkiln_hostile::check(&samples, |bytes| {
            let Some(mut names) = parse(bytes) else {
                return false;
            };
            // Make itself has no spelling for a name that ends in a backslash.
            names.retain(|name| !name.ends_with(b"\\"));
            assert_eq!(parse(&rule(&names)), Some(names));
            true
        });
    }
}
