//! Response files: the `@file` arguments that stand for further flags.
//!
//! The crates that split words follow the shell, in which `#` starts a comment and a backslash
//! between single quotes stays; clang does neither, so the splitting is our own.

use std::iter::Peekable;
use std::str::Chars;
use std::{fs, io};

use crate::base::paths::{join, read_settings};
use crate::error::{Error, Result};

const MOST_DEPTH: u32 = 16;
/// Files that name each other several times multiply, so all that one line reads is limited.
const MOST_FILES: usize = 10_000;
const MOST_WORDS: usize = 1_000_000;
const MOST_BYTES: usize = 128 << 20;

/// Replaces each `@file` by its words, and adds the file to `read`.
pub fn expand(flags: &[String], dir: &str, read: &mut Vec<String>) -> Result<Vec<String>> {
    expand_with(flags, dir, |path| {
        read.push(path.into());
        read_settings(path)
    })
}

/// As [`expand`], for a line that a compiler may yet read itself. A pipe can be read only once, so
/// it is not even opened.
pub fn expand_for_compiler(flags: &[String], dir: &str) -> Result<Vec<String>> {
    expand_with(flags, dir, |path| {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        read_settings(path)
    })
}

fn expand_with(
    flags: &[String],
    dir: &str,
    mut read: impl FnMut(&str) -> io::Result<String>,
) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    let mut files = 0;
    let mut bytes = 0;
    // The next word is the last, and each has the depth of the file that it came from.
    let mut unread: Vec<(String, u32)> = flags.iter().rev().map(|flag| (flag.clone(), 0)).collect();
    while let Some((flag, depth)) = unread.pop() {
        let Some(name) = flag.strip_prefix('@') else {
            expanded.push(flag);
            continue;
        };
        let path = join(dir, name);
        let refuse =
            |cause: &str| Error::Usage(format!("cannot read the flags in {path}: {cause}"));
        if depth == MOST_DEPTH {
            return Err(refuse("it includes itself"));
        }
        let text = read(&path).map_err(|error| refuse(&error.to_string()))?;
        let inner: Vec<String> = words(&text).take(MOST_WORDS + 1).collect();
        files += 1;
        bytes += text.len();
        let count = expanded.len() + unread.len() + inner.len();
        if files > MOST_FILES || count > MOST_WORDS || bytes > MOST_BYTES {
            return Err(refuse(&format!(
                "the @files come to more than {MOST_FILES} files, {MOST_WORDS} flags or {} MiB; \
                 name each only once",
                MOST_BYTES >> 20
            )));
        }
        unread.extend(inner.into_iter().rev().map(|flag| (flag, depth + 1)));
    }
    Ok(expanded)
}

/// Splits as clang and GCC split a response file, which also undoes the quoting of `clang -###`.
pub fn split(text: &str) -> Vec<String> {
    words(text).collect()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let mut chars = text.trim_start_matches('\u{feff}').chars().peekable();
    std::iter::from_fn(move || next_word(&mut chars))
}

fn next_word(chars: &mut Peekable<Chars>) -> Option<String> {
    while chars.peek()?.is_ascii_whitespace() {
        chars.next();
    }
    let mut word = String::new();
    let mut open_quote = None;
    while let Some(c) = chars.next() {
        match (c, open_quote) {
            ('\\', _) => word.extend(chars.next()),
            (_, Some(quote)) if c == quote => open_quote = None,
            ('"' | '\'', None) => open_quote = Some(c),
            (_, None) if c.is_ascii_whitespace() => break,
            _ => word.push(c),
        }
    }
    Some(word)
}

/// The text of a response file that holds these words.
pub fn quote(words: &[String]) -> String {
    let mut text = String::new();
    for word in words {
        text += &format!("\"{}\"\n", word.replace('\\', "\\\\").replace('"', "\\\""));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_are_undone() {
        let words = split(r#" "a b" c\ d 'e"f' "" "\$\\" #g"#);
        assert_eq!(words, ["a b", "c d", "e\"f", "", "$\\", "#g"]);
        assert_eq!(split(&quote(&words)), words);
    }

    #[test]
    fn a_backslash_escapes_between_single_quotes_too() {
        assert_eq!(split(r"'a\b\'c'"), ["ab'c"]);
    }
}
