//! Reads sequences from a table, a FASTA file or a list, which it tells apart by their contents.

pub mod table;
mod words;

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use hipkiln::kernels::hamming::Sequences;

use self::table::{self, ShortRows, Wanted};
use self::words::Words;
use crate::files;
use hipkiln_io::input;

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_LINES: usize = 100;
/// The longest line, row or sequence. Without a limit, one that never ends would take all memory.
pub const MOST_RECORD_MIB: u64 = 16;
/// A list can double before it is measured again, and is then copied and sorted.
const MEMORY_FACTOR: usize = 8;
/// What scirpy and pandas take for a missing value. Letter case counts: `NAN` could be a sequence.
const MISSING: [&[u8]; 8] = [
    b"", b"None", b"nan", b"NaN", b"N/A", b"n/a", b"#N/A", b"<NA>",
];
/// What TRUST4 writes for a CDR3 that it cannot translate.
const UNTRANSLATED: [&[u8]; 3] = [b"out_of_frame", b"Out_of_frame", b"partial"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn sequences(path: &Path, wanted: &Wanted) -> anyhow::Result<(Sequences, Option<ShortRows>)> {
    let mut text = PlainEnds {
        text: decoded(path)?,
        after_return: false,
    };
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    ensure!(
        !head.starts_with(b"PK\x03\x04"),
        "it is a workbook or ZIP file: save it as CSV"
    );
    ensure!(
        !head.contains(&0),
        "it is not text: give a table, FASTA, or one sequence a line"
    );
    let lines: Vec<_> = head.split(|&byte| byte == b'\n').take(HEAD_LINES).collect();
    let text = BufReader::new(head.chain(text));

    let is_fasta = lines.iter().any(|line| clean(line).starts_with(b">"));
    if let Some(header) = table::find_header(&lines, wanted).filter(|_| !is_fasta) {
        return table::read(text, header, wanted);
    }
    if !is_fasta {
        table::refuse_other_table(&lines, wanted)?;
    }
    ensure!(
        !wanted.must_be_table,
        "it is no table, so it has no column to name"
    );
    ensure!(
        !wanted.filter.is_set(),
        "it is no table, so it has no locus or productivity"
    );
    let lines = numbered_lines(text);
    Ok((
        if is_fasta {
            fasta(lines)?
        } else {
            list(lines)?
        },
        None,
    ))
}

type Line = io::Result<(u64, Vec<u8>)>;

fn numbered_lines(mut text: impl BufRead) -> impl Iterator<Item = Line> {
    (1..).map_while(move |number| {
        let mut line = Vec::new();
        let mut limited = text.by_ref().take(MOST_RECORD_MIB << 20);
        match limited.read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(_) if limited.limit() == 0 => Some(Err(too_long("line", number))),
            Ok(_) => Some(Ok((number, line))),
            Err(error) => Some(Err(error)),
        }
    })
}

pub fn too_long(what: &str, line: u64) -> io::Error {
    io::Error::other(format!(
        "{what} {line} is over the limit of {MOST_RECORD_MIB} MiB: give a table, FASTA, or one \
         sequence a line"
    ))
}

fn list(lines: impl Iterator<Item = Line>) -> anyhow::Result<Sequences> {
    let mut all = Sequences::new();
    let mut words = Words::default();
    for line in lines {
        let (number, line) = line?;
        let unquoted = clean(&line)
            .strip_prefix(b"\"")
            .and_then(|it| it.strip_suffix(b"\""));
        let value = clean(unquoted.unwrap_or(&line));
        if !is_missing(value) {
            add(&mut all, value, number)?;
            words.note(value, number);
        }
    }
    words.refuse()?;
    Ok(all)
}

fn fasta(lines: impl Iterator<Item = Line>) -> anyhow::Result<Sequences> {
    let (mut all, mut record) = (Sequences::new(), None::<Vec<u8>>);
    let mut last = 0;
    for line in lines {
        let (number, line) = line?;
        match (clean(&line), &mut record) {
            ([] | [b';' | b'#', ..], _) => {}
            ([b'>', ..], _) => {
                add(
                    &mut all,
                    &record.replace(Vec::new()).unwrap_or_default(),
                    last,
                )?;
                last = number;
            }
            (symbols, Some(record)) => {
                // Some programs set the symbols in blocks of ten.
                let start = record.len();
                record.extend(symbols.iter().filter(|&&symbol| symbol != b' '));
                check(&record[start..], number)?;
                if record.len() as u64 > MOST_RECORD_MIB << 20 {
                    return Err(too_long("the sequence after line", last).into());
                }
            }
            (title, None) if title.contains(&b' ') => {}
            (_, None) => bail!("line {number} comes before any `>` line: add one, or remove it"),
        }
    }
    let record = record.unwrap_or_default();
    ensure!(
        !record.is_empty(),
        "it is cut short: no sequence follows line {last}"
    );
    add(&mut all, &record, last).map(|()| all)
}

pub fn is_missing(value: &[u8]) -> bool {
    MISSING.contains(&value) || UNTRANSLATED.contains(&value)
}

/// Adds what is not missing.
pub fn add(all: &mut Sequences, sequence: &[u8], line: u64) -> anyhow::Result<()> {
    if !is_missing(sequence) {
        check(sequence, line)?;
        let before = all.bytes().len() + size_of_val(all.offsets());
        let after = before + sequence.len() + size_of::<u64>();
        if after.ilog2() > before.ilog2() {
            input::ensure_memory(MEMORY_FACTOR * after)?;
        }
        all.push(sequence);
    }
    Ok(())
}

/// What separates or quotes fields is no symbol: it shows that the file was misunderstood.
fn check(sequence: &[u8], line: u64) -> anyhow::Result<()> {
    let is_symbol = |it: &u8| it.is_ascii_graphic() && !matches!(it, b',' | b';' | b'"' | b'>');
    let Some(wrong) = sequence.iter().position(|symbol| !is_symbol(symbol)) else {
        return Ok(());
    };
    let cause = match sequence[wrong] {
        128.. => "is not ASCII".into(),
        other => format!("holds {:?}", char::from(other)),
    };
    bail!(
        "line {line}: `{}` {cause}, so it is no sequence: correct or remove it",
        shown(sequence)
    )
}

/// Without the space around it, or the mark that joining files leaves before it.
pub fn clean(field: &[u8]) -> &[u8] {
    let field = field.strip_prefix(BYTE_ORDER_MARK).unwrap_or(field);
    std::str::from_utf8(field).map_or(field.trim_ascii(), |text| text.trim().as_bytes())
}

pub fn shown(text: &[u8]) -> String {
    format!(
        "{:.60}",
        hipkiln_io::output::printable(&String::from_utf8_lossy(text))
    )
}

/// Drops a byte-order mark, and turns the UTF-16 of Windows into UTF-8.
fn decoded(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    let (mut file, length) = files::open(path)?;
    let mut start = Vec::new();
    file.by_ref().take(3).read_to_end(&mut start)?;
    let unit = match start[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ if start == BYTE_ORDER_MARK => return Ok(file),
        _ => return Ok(Box::new(Cursor::new(start).chain(file))),
    };
    input::read_rest(file, length, &mut start)?;
    input::ensure_memory(4 * start.len())?;
    let units = start[2..]
        .chunks(2)
        .map(|pair| pair.try_into().ok().map(unit));
    let text = units
        .collect::<Option<Vec<_>>>()
        .and_then(|units| String::from_utf16(&units).ok());
    Ok(Box::new(Cursor::new(
        text.context("its UTF-16 is cut short or damaged")?,
    )))
}

/// Turns CR LF and CR into LF.
struct PlainEnds {
    text: Box<dyn Read>,
    after_return: bool,
}

impl Read for PlainEnds {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.text.read(bytes)?, 0);
            if !self.after_return && !bytes[..read].contains(&b'\r') {
                return Ok(read);
            }
            for at in 0..read {
                let byte = bytes[at];
                bytes[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_return && byte == b'\n'));
                self.after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_sequences() {
        let samples = [
            "\u{feff}title\r\nid;\"CDR3\";chain\r\n1;\"CAS\";TRB\r\n2;None;TRA\r\n",
            "sequence_id\tjunction_aa\tproductive\na\tCAT\tT\n",
            ">a b\nCAS\nSF\n\n>c\nCAT\n",
            "CAS\n\"CAT\"\n",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let wanted = Wanted {
                column: None,
                must_be_table: false,
                filter: &Default::default(),
            };
            let Ok((all, _)) = files::read_bytes(bytes, |path| sequences(path, &wanted)) else {
                return false;
            };
            // Each becomes a line of the labels.
            assert!(
                all.iter()
                    .all(|one| !one.is_empty() && one.iter().all(u8::is_ascii_graphic))
            );
            !all.is_empty()
        });
    }
}
