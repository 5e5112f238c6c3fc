//! Reads FASTA: records of a `>` line and the lines of symbols below it.

use std::io::BufRead;

use anyhow::{bail, ensure};
use hipkiln::kernels::hamming::Sequences;

use super::text::{Lines, MOST_RECORD_BYTES, too_long};
use super::value::{add, check_symbols, clean};

#[derive(Default)]
struct Record {
    /// The number of its `>` line.
    line: u64,
    symbols: Vec<u8>,
}

pub fn read(mut lines: Lines<impl BufRead>) -> anyhow::Result<Sequences> {
    let mut all = Sequences::new();
    let mut current: Option<Record> = None;
    while let Some((number, line)) = lines.read()? {
        let line = clean(line);
        if matches!(line, [] | [b';' | b'#', ..]) {
            continue;
        }
        if line.starts_with(b">") {
            if let Some(record) = current {
                add(&mut all, &record.symbols, record.line)?;
            }
            current = Some(Record {
                line: number,
                symbols: Vec::new(),
            });
        } else if let Some(record) = &mut current {
            record.extend(line, number)?;
        } else if !line.contains(&b' ') {
            // Several words above the first record are a title, but one could be a sequence.
            bail!("line {number} comes before any `>` line: add one, or remove it");
        }
    }
    let last = current.unwrap_or_default();
    ensure!(
        !last.symbols.is_empty(),
        "it is cut short: no sequence follows line {}",
        last.line
    );
    add(&mut all, &last.symbols, last.line)?;
    Ok(all)
}

impl Record {
    fn extend(&mut self, line: &[u8], number: u64) -> anyhow::Result<()> {
        let start = self.symbols.len();
        // Some programs set the symbols in blocks of ten.
        self.symbols.extend(line.iter().filter(|&&it| it != b' '));
        check_symbols(&self.symbols[start..], number)?;
        if self.symbols.len() as u64 > MOST_RECORD_BYTES {
            return Err(too_long("the sequence after line", self.line).into());
        }
        Ok(())
    }
}
