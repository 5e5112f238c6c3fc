//! Response files: the `@file` arguments that stand for further flags.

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
    let (mut expanded, mut files, mut bytes) = (Vec::new(), 0, 0);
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
        (files, bytes) = (files + 1, bytes + text.len());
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
    let mut chars = text.trim_start_matches('\u{feff}').chars();
    std::iter::from_fn(move || {
        let (mut word, mut quote) = (None::<String>, None);
        while let Some(c) = chars.next() {
            match c {
                '\\' => word.get_or_insert_default().extend(chars.next()),
                _ if quote == Some(c) => quote = None,
                '"' | '\'' if quote.is_none() => {
                    quote = Some(c);
                    word.get_or_insert_default();
                }
                _ if quote.is_some() || !c.is_ascii_whitespace() => {
                    word.get_or_insert_default().push(c)
                }
                _ if word.is_some() => break,
                _ => {}
            }
        }
        word
    })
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
}
