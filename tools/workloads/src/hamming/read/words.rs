//! Finds the words among a file's sequences: a column's name, or a program's mark for a sequence
//! that it lacks. Taken for sequences, such marks would make unrelated receptors equal.
//!
//! Any character may be a symbol, so a value alone does not show that it is a word. What shows it
//! is that only a few different values are written unlike all the others.

use std::collections::HashSet;

use anyhow::bail;

use super::value::shown;

/// More different values than this of one odd spelling are the file's own kind of sequence.
const MOST_WORDS: usize = 10;

/// Whether it is a mark such as `-`, `0` or a spreadsheet's `#NAME?`.
pub fn is_placeholder(value: &[u8]) -> bool {
    value.starts_with(b"#") || !value.iter().any(u8::is_ascii_alphabetic)
}

/// Whether it has small letters that no sequence explains. Programs use those for nucleotides, also
/// amid amino acids, and a whole junction shows by its ends. `aa` and `nt` are too short for one.
fn is_in_small_letters(value: &[u8]) -> bool {
    if let [b'c' | b'C', .., b'f' | b'w' | b'F' | b'W'] = value {
        return false;
    }
    let is_odd = |letter: &u8| value.len() < 3 || !b"acgtun".contains(letter);
    value
        .iter()
        .any(|letter| letter.is_ascii_lowercase() && is_odd(letter))
}

/// The values that are spelled in one odd way.
#[derive(Default)]
struct OddSpelling {
    first: Option<(u64, Vec<u8>)>,
    /// It stops growing once it has more than [`MOST_WORDS`].
    different: HashSet<Vec<u8>>,
}

impl OddSpelling {
    fn add(&mut self, value: &[u8], line: u64) {
        if self.first.is_none() {
            self.first = Some((line, value.into()));
        }
        if self.different.len() <= MOST_WORDS {
            self.different.insert(value.into());
        }
    }

    fn refuse_if_few(&self) -> anyhow::Result<()> {
        match &self.first {
            Some((line, word)) if self.different.len() <= MOST_WORDS => bail!(
                "line {line}: `{}` looks like a word among the sequences. Name it with --column if \
                 it heads them, or else remove it; if it is a sequence, give the file as FASTA",
                shown(word)
            ),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Words {
    /// Whether any value is an ordinary sequence, and whether any of those is in capitals.
    has_plain: bool,
    has_capitals: bool,
    small_letters: OddSpelling,
    other_signs: OddSpelling,
}

impl Words {
    pub fn note(&mut self, value: &[u8], line: u64) {
        if is_placeholder(value) || value.iter().any(u8::is_ascii_digit) {
            self.other_signs.add(value, line);
        } else if is_in_small_letters(value) {
            self.small_letters.add(value, line);
        } else {
            self.has_capitals |= value[0].is_ascii_uppercase();
            self.has_plain = true;
        }
    }

    /// Fails if the values that were noted hold a word.
    pub fn refuse(&self) -> anyhow::Result<()> {
        if self.has_plain || self.small_letters.first.is_some() {
            self.other_signs.refuse_if_few()?;
        }
        if self.has_capitals {
            self.small_letters.refuse_if_few()?;
        }
        Ok(())
    }
}
