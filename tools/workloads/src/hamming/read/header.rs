//! Finds a table's header, and with it the delimiter, among the first lines of a file.

use std::cmp::Reverse;
use std::io::Read;

use anyhow::{bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::value::{clean, shown};

const DELIMITERS: [u8; 4] = *b"\t,;|";
/// With all that hold `cdr3`, the names of columns of sequences. A list that starts with one is a
/// table of one column.
const OTHER_NAMES: [&str; 4] = ["junction", "junction_aa", "sequence", "sequence_aa"];
/// The most columns that a message lists.
const MOST_SHOWN: usize = 40;

pub struct Header {
    pub lines_above: usize,
    pub delimiter: u8,
    /// Each is [`normalised`].
    pub names: Vec<String>,
}

impl Header {
    /// The widest line that has one of `names`, since a title may have one too.
    pub fn find(lines: &[&[u8]], names: &[&str]) -> Option<Header> {
        widest(Header::candidates(lines).filter(|header| header.has_any(names)))
    }

    /// Each way to read each of these lines as a header.
    fn candidates(lines: &[&[u8]]) -> impl Iterator<Item = Header> {
        lines.iter().enumerate().flat_map(|(lines_above, &line)| {
            let parse = move |delimiter| Header::parse(line, lines_above, delimiter);
            DELIMITERS.into_iter().filter_map(parse)
        })
    }

    fn parse(line: &[u8], lines_above: usize, delimiter: u8) -> Option<Header> {
        let mut records = csv_reader(line, delimiter).into_byte_records();
        let record = records.next()?.ok()?;
        Some(Header {
            lines_above,
            delimiter,
            names: record.iter().map(|name| normalised(clean(name))).collect(),
        })
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name.as_bytes()))
    }

    fn has(&self, name: &[u8]) -> bool {
        self.names.contains(&normalised(name))
    }

    /// Whether a row is a header too, as in files that were joined. If so, this is the place that
    /// it gives to the column at `column`.
    pub fn repeated_in(&self, row: &ByteRecord, column: usize) -> Option<usize> {
        let name = &self.names[column];
        let mut fields = row.iter().map(clean);
        // Comparing the lengths first spares nearly every field the conversion.
        let place = fields.position(|it| it.len() == name.len() && normalised(it) == *name)?;
        if place == column {
            return Some(place);
        }
        // In another column it may be a value, unless most of the row's fields are names too.
        let known = row.iter().filter(|field| self.has(clean(field))).count();
        if 2 * known > row.len() {
            return Some(place);
        }
        None
    }

    /// The place of the first of `names` that it has.
    pub fn place(&self, names: &[&str]) -> anyhow::Result<usize> {
        let line = self.lines_above + 1;
        for name in names {
            let name = normalised(name.as_bytes());
            if let Some(place) = self.names.iter().position(|it| *it == name) {
                ensure!(
                    !self.names[place + 1..].contains(&name),
                    "line {line} has two columns `{name}`: rename one"
                );
                return Ok(place);
            }
        }
        let first = self.names.iter().take(MOST_SHOWN);
        let first: Vec<_> = first.map(|name| shown(name.as_bytes())).collect();
        bail!(
            "it has no column `{}`: line {line} has {}",
            names.join("` or `"),
            first.join(", ")
        )
    }
}

/// Fails if these lines, which have no header with one of `names`, start a table all the same.
pub fn refuse_other_table(lines: &[&[u8]], names: &[&str]) -> anyhow::Result<()> {
    let Some(header) = widest(Header::candidates(lines)) else {
        return Ok(());
    };
    let width = header.names.len();
    let mut below = Header::candidates(&lines[header.lines_above + 1..]);
    let is_regular = width > 1 && below.any(|row| row.names.len() == width);
    if is_regular || header.names.iter().any(|name| is_name_for_sequences(name)) {
        if let Err(error) = header.place(names) {
            bail!("{error}; name one with --column or --column-b");
        }
    }
    Ok(())
}

/// Of equals, the first.
fn widest(headers: impl Iterator<Item = Header>) -> Option<Header> {
    headers.min_by_key(|header| Reverse(header.names.len()))
}

pub fn is_name_for_sequences(name: &str) -> bool {
    name.contains("cdr3") || OTHER_NAMES.contains(&name)
}

/// In lower case, without quotes, and with `_` for a space or a hyphen.
fn normalised(name: &[u8]) -> String {
    String::from_utf8_lossy(name)
        .trim_matches('"')
        .to_lowercase()
        .replace([' ', '-'], "_")
}

/// It takes rows of any length, and none of them for a header.
pub fn csv_reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}
