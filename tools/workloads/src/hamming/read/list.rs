//! Reads a file with one sequence on each line.

use std::io::BufRead;

use hipkiln::kernels::hamming::Sequences;

use super::text::Lines;
use super::value::{add, clean, is_missing};
use super::words::Words;

pub fn read(mut lines: Lines<impl BufRead>) -> anyhow::Result<Sequences> {
    let mut all = Sequences::new();
    let mut words = Words::default();
    while let Some((number, line)) = lines.read()? {
        let value = match clean(line) {
            [b'"', quoted @ .., b'"'] => clean(quoted),
            plain => plain,
        };
        if !is_missing(value) {
            add(&mut all, value, number)?;
            words.note(value, number);
        }
    }
    words.refuse()?;
    Ok(all)
}
