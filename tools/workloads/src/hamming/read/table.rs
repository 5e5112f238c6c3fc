//! Reads a column of an AIRR or 10x table, however a spreadsheet has saved it.

use std::io::{self, BufRead, Chain, Read, Take};

use anyhow::{bail, ensure};
use csv::{ByteRecord, Reader};
use hipkiln::kernels::hamming::Sequences;

use super::header::{Header, csv_reader, is_name_for_sequences};
use super::selection::Selection;
use super::text::{MOST_RECORD_BYTES, too_long};
use super::value::{add, clean, is_missing, shown};
use super::words::{Words, is_placeholder};

const ONLY_IN_AIRR: [&str; 3] = ["junction", "sequence_id", "v_call"];
/// What R and databases write into an empty cell. Outside a table, these could be sequences.
const EMPTY_CELLS: [&[u8]; 3] = [b"NA", b"NULL", b"null"];
/// A line that is read after the file. The CSV reader would close a quote that the file leaves
/// open, which shows in that this becomes a part of the last field.
const SENTINEL: &[u8] = b"\n\0";

/// The rows that end before the header does. Editors strip the tabs of trailing empty fields, and
/// AIRR's own reader and pandas take those fields as empty.
pub struct ShortRows {
    pub count: u64,
    pub first_line: u64,
}

pub fn read(
    text: impl BufRead,
    header: Header,
    selection: &Selection,
) -> anyhow::Result<(Sequences, Option<ShortRows>)> {
    let columns = Columns::find(&header, selection)?;
    let mut rows = Rows::below(&header, text)?;
    let mut row = ByteRecord::new();
    let mut all = Sequences::new();
    let mut words = Words::default();
    let mut short_rows: Option<ShortRows> = None;
    while let Some(line) = rows.read(&mut row)? {
        if !columns.is_data(&row, line)? {
            continue;
        }
        if row.len() < columns.width {
            // Where no earlier row is short, a short one with no line end shows a truncated file.
            if short_rows.is_none() && rows.lacks_line_end() {
                bail!(
                    "it seems cut short: line {line} has {} of {} fields and no line end. If it \
                     is whole, end that line",
                    row.len(),
                    columns.width
                );
            }
            let first = ShortRows {
                count: 0,
                first_line: line,
            };
            short_rows.get_or_insert(first).count += 1;
        }
        if let Some(sequence) = columns.sequence(&row, line)? {
            add(&mut all, sequence, line)?;
            words.note(sequence, line);
        }
    }
    words.refuse()?;
    Ok((all, short_rows))
}

/// Where a row has the fields that matter.
struct Columns<'a> {
    header: &'a Header,
    /// The header's fields, up to the last that has a name.
    width: usize,
    sequence: usize,
    /// Whether that column's name shows that it holds letters.
    holds_letters: bool,
    /// These two are present if rows are chosen by them.
    locus: Option<usize>,
    productive: Option<usize>,
    wanted_loci: &'a [String],
}

impl<'a> Columns<'a> {
    fn find(header: &'a Header, selection: &Selection<'a>) -> anyhow::Result<Columns<'a>> {
        let is_airr = header.has_any(&ONLY_IN_AIRR);
        if is_airr && selection.column.is_none() && !header.has_any(&["junction_aa"]) {
            bail!(
                "it has no `junction_aa`, and AIRR's `cdr3` holds nucleotides: choose with --column"
            );
        }
        let sequence = header.place(selection.column_names())?;
        let last_named = header.names.iter().rposition(|name| !name.is_empty());
        let mut columns = Columns {
            header,
            width: last_named.map_or(0, |last| last + 1),
            sequence,
            holds_letters: is_name_for_sequences(&header.names[sequence]),
            locus: None,
            productive: None,
            wanted_loci: &selection.filter.locus,
        };
        if !columns.wanted_loci.is_empty() {
            columns.locus = Some(header.place(&["locus", "chain"])?);
        }
        if selection.filter.productive {
            columns.productive = Some(header.place(&["productive"])?);
        }
        Ok(columns)
    }

    /// Whether a row is neither empty, nor a comment, nor the header again.
    fn is_data(&self, row: &ByteRecord, line: u64) -> anyhow::Result<bool> {
        let last_filled = (0..row.len()).rfind(|&place| !field(row, place).is_empty());
        let Some(last_filled) = last_filled else {
            return Ok(false);
        };
        let is_short = row.len() < self.width;
        let is_long = last_filled >= self.header.names.len();
        if (is_short || is_long) && field(row, 0).starts_with(b"#") {
            return Ok(false);
        }
        ensure!(
            !is_long,
            "line {line} has {} fields, but the header has {}",
            row.len(),
            self.width
        );
        match self.header.repeated_in(row, self.sequence) {
            None => Ok(true),
            Some(place) if place == self.sequence => Ok(false),
            Some(_) => bail!("line {line} is a header with other columns: give one table a file"),
        }
    }

    /// A row's sequence, if it has one and the user wants it.
    fn sequence<'r>(&self, row: &'r ByteRecord, line: u64) -> anyhow::Result<Option<&'r [u8]>> {
        if let Some(place) = self.productive {
            if !is_true(field(row, place), line)? {
                return Ok(None);
            }
        }
        if let Some(place) = self.locus {
            let locus = field(row, place);
            let mut wanted = self.wanted_loci.iter();
            if !wanted.any(|it| it.as_bytes().eq_ignore_ascii_case(locus)) {
                return Ok(None);
            }
        }
        let value = field(row, self.sequence);
        if is_missing(value) || EMPTY_CELLS.contains(&value) {
            return Ok(None);
        }
        if self.holds_letters && is_placeholder(value) {
            bail!(
                "line {line}: `{}` is `{}`, which is no sequence: correct it or leave it empty",
                self.header.names[self.sequence],
                shown(value)
            );
        }
        Ok(Some(value))
    }
}

/// A field that a short row lacks is empty.
fn field(row: &ByteRecord, place: usize) -> &[u8] {
    clean(row.get(place).unwrap_or_default())
}

fn is_true(field: &[u8], line: u64) -> anyhow::Result<bool> {
    match &*field.to_ascii_lowercase() {
        b"t" | b"true" | b"1" | b"yes" => Ok(true),
        b"f" | b"false" | b"0" | b"no" | b"none" | b"nan" | b"na" | b"null" => Ok(false),
        _ if is_missing(field) => Ok(false),
        _ => bail!(
            "line {line}: `productive` is `{}`, but must be T or F",
            shown(field)
        ),
    }
}

/// The rows below a header, each of limited length.
struct Rows<R> {
    /// The limit is set anew after each row.
    reader: Reader<Take<Chain<Counted<R>, &'static [u8]>>>,
    lines_above_header: u64,
}

impl<R: BufRead> Rows<R> {
    fn below(header: &Header, mut text: R) -> io::Result<Rows<R>> {
        for _ in 0..=header.lines_above {
            text.skip_until(b'\n')?;
        }
        let text = Counted { text, bytes: 0 };
        let limited = text.chain(SENTINEL).take(MOST_RECORD_BYTES);
        Ok(Rows {
            reader: csv_reader(limited, header.delimiter),
            lines_above_header: header.lines_above as u64,
        })
    }

    /// Reads the next row, and gives the number of the line on which it starts.
    fn read(&mut self, row: &mut ByteRecord) -> anyhow::Result<Option<u64>> {
        let has_row = self.reader.read_byte_record(row)? && row.as_slice() != &SENTINEL[1..];
        let is_over_limit = self.reader.get_ref().limit() == 0;
        // The reader counts from 1 below the header, and has passed the row's end.
        let last_line = self.reader.position().line() + self.lines_above_header;
        if !has_row {
            if is_over_limit {
                return Err(too_long("the run of empty lines up to line", last_line).into());
            }
            return Ok(None);
        }
        let inner_ends = row.as_slice().iter().filter(|&&byte| byte == b'\n').count();
        let is_open = row.as_slice().ends_with(SENTINEL);
        let line = last_line + u64::from(is_open) - inner_ends as u64;
        if is_over_limit {
            // It was cut off, so the reader has passed no end of its own.
            return Err(too_long("the row at line", line + 1).into());
        }
        ensure!(!is_open, "line {line} opens a quote that is never closed");
        self.reader.get_mut().set_limit(MOST_RECORD_BYTES);
        Ok(Some(line))
    }

    /// Whether the last row was ended by the sentinel, and not by the file.
    fn lacks_line_end(&self) -> bool {
        let (file, _) = self.reader.get_ref().get_ref().get_ref();
        self.reader.position().byte() > file.bytes
    }
}

/// Counts the bytes that are read through it.
struct Counted<R> {
    text: R,
    bytes: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.text.read(buffer)?;
        self.bytes += len as u64;
        Ok(len)
    }
}
