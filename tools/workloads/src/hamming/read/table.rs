//! Reads a column of an AIRR or 10x table, however a spreadsheet has saved it.

use std::io::{self, BufRead, Read};

use anyhow::{bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};
use hipkiln::kernels::hamming::Sequences;

use super::{MOST_RECORD_MIB, add, clean, is_missing, shown, too_long};
use super::words::{Words, is_placeholder};

const DELIMITERS: [u8; 4] = *b"\t,;|";
/// AIRR's name and 10x's. AIRR has a `cdr3` too, but of nucleotides.
const AMINO_ACIDS: [&str; 2] = ["junction_aa", "cdr3"];
const ONLY_IN_AIRR: [&str; 3] = ["junction", "sequence_id", "v_call"];
/// With all that hold `cdr3`, the names of columns of sequences. A list that starts with one is a
/// table of one column.
const OTHER_NAMES: [&str; 4] = ["junction", "junction_aa", "sequence", "sequence_aa"];
/// What R and databases write into an empty cell. Outside a table, these could be sequences.
const EMPTY_CELLS: [&[u8]; 3] = [b"NA", b"NULL", b"null"];

#[derive(Default, clap::Args)]
pub struct Filter {
    /// Take only a table's rows of these loci (10x: chains), such as TRB
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    locus: Vec<String>,
    /// Take only a table's productive rows
    #[arg(long)]
    productive: bool,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        self.productive || !self.locus.is_empty()
    }
}

pub struct Wanted<'a> {
    pub column: Option<&'a str>,
    pub must_be_table: bool,
    pub filter: &'a Filter,
}

impl Wanted<'_> {
    fn names(&self) -> &[&str] {
        if self.column.is_some() {
            self.column.as_slice()
        } else {
            &AMINO_ACIDS
        }
    }
}

pub struct Header {
    lines_above: usize,
    delimiter: u8,
    /// In lower case, with `_` for a space or a hyphen.
    names: Vec<String>,
}

impl Header {
    /// Each way to read each of these lines as a header.
    fn candidates(lines: &[&[u8]]) -> impl Iterator<Item = Header> {
        lines.iter().enumerate().flat_map(|(lines_above, &line)| {
            DELIMITERS.into_iter().filter_map(move |delimiter| {
                let record = reader(line, delimiter).into_byte_records().next()?.ok()?;
                let names = record.iter().map(|name| plain(clean(name))).collect();
                Some(Header {
                    lines_above,
                    delimiter,
                    names,
                })
            })
        })
    }

    fn has(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.names.contains(&plain(name.as_bytes())))
    }

    /// Whether a row is a header too, as in files that were joined. If so, this is the place that
    /// it gives to the column at `column`.
    fn repeated_in(&self, row: &ByteRecord, column: usize) -> Option<usize> {
        let name = &self.names[column];
        let mut fields = row.iter().map(clean);
        let place = fields.position(|field| field.len() == name.len() && plain(field) == *name)?;
        let known = row
            .iter()
            .filter(|field| self.names.contains(&plain(clean(field))))
            .count();
        (place == column || 2 * known > row.len()).then_some(place)
    }

    /// The place of the first of `names` that it has.
    fn place(&self, names: &[&str]) -> anyhow::Result<usize> {
        let line = self.lines_above + 1;
        for name in names.iter().map(|name| plain(name.as_bytes())) {
            let mut places = (0..self.names.len()).filter(|&at| self.names[at] == name);
            if let Some(place) = places.next() {
                ensure!(
                    places.next().is_none(),
                    "line {line} has two columns `{name}`: rename one"
                );
                return Ok(place);
            }
        }
        let all: Vec<_> = self
            .names
            .iter()
            .take(40)
            .map(|name| shown(name.as_bytes()))
            .collect();
        bail!(
            "it has no column `{}`: line {line} has {}",
            names.join("` or `"),
            all.join(", ")
        )
    }
}

fn names_sequences(name: &str) -> bool {
    name.contains("cdr3") || OTHER_NAMES.contains(&name)
}

fn plain(name: &[u8]) -> String {
    String::from_utf8_lossy(name)
        .trim_matches('"')
        .to_lowercase()
        .replace([' ', '-'], "_")
}

fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}

/// The widest line that names the column: a title may name it too. What is above it is skipped.
pub fn find_header(lines: &[&[u8]], wanted: &Wanted) -> Option<Header> {
    let naming = Header::candidates(lines).filter(|header| header.has(wanted.names()));
    naming.min_by_key(|header| std::cmp::Reverse(header.names.len()))
}

/// Fails if these lines, which have no header with the wanted column, start a table all the same.
pub fn refuse_other_table(lines: &[&[u8]], wanted: &Wanted) -> anyhow::Result<()> {
    let widest = Header::candidates(lines).min_by_key(|it| std::cmp::Reverse(it.names.len()));
    let Some(header) = widest else { return Ok(()) };
    let (above, width) = (header.lines_above, header.names.len());
    let below = Header::candidates(&lines[above + 1..]);
    let is_regular = width > 1 && below.into_iter().any(|row| row.names.len() == width);
    if is_regular || header.names.iter().any(|name| names_sequences(name)) {
        if let Err(error) = header.place(wanted.names()) {
            bail!("{error}; name one with --column or --column-b");
        }
    }
    Ok(())
}

/// The rows that end before the header does. Editors strip the tabs of trailing empty fields, and
/// AIRR's own reader and pandas take those fields as empty.
pub struct ShortRows {
    pub count: u64,
    pub first_line: u64,
}

pub fn read(
    mut text: impl BufRead,
    header: Header,
    wanted: &Wanted,
) -> anyhow::Result<(Sequences, Option<ShortRows>)> {
    let Filter {
        locus: loci,
        productive,
    } = wanted.filter;
    if wanted.column.is_none() && !header.has(&AMINO_ACIDS[..1]) && header.has(&ONLY_IN_AIRR) {
        bail!("it has no `junction_aa`, and AIRR's `cdr3` holds nucleotides: choose with --column");
    }
    let column = header.place(wanted.names())?;
    let locus = (!loci.is_empty())
        .then(|| header.place(&["locus", "chain"]))
        .transpose()?;
    let productive = productive
        .then(|| header.place(&["productive"]))
        .transpose()?;
    let width = header
        .names
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let name = &header.names[column];
    let holds_letters = names_sequences(name);

    (0..=header.lines_above).try_for_each(|_| text.skip_until(b'\n').map(drop))?;
    let text = Counted { text, bytes: 0 };
    // The reader would close a quote that the file leaves open. This line then goes missing.
    let mut rows = reader(
        text.chain(&b"\n\0"[..]).take(MOST_RECORD_MIB << 20),
        header.delimiter,
    );
    let (mut all, mut row) = (Sequences::new(), ByteRecord::new());
    let mut short_rows: Option<ShortRows> = None;
    let mut words = Words::default();
    while rows.read_byte_record(&mut row)? && row.as_slice() != b"\0" {
        // The reader has passed the row's end, and counts from 1 below the header.
        let inner_ends = row.as_slice().iter().filter(|&&byte| byte == b'\n').count();
        let is_open = row.as_slice().ends_with(b"\n\0");
        let line = rows.position().line() + (header.lines_above + usize::from(is_open)) as u64;
        let line = line - inner_ends as u64;
        if rows.get_ref().limit() == 0 {
            // It was cut off, so the reader has passed no end of its own.
            return Err(too_long("the row at line", line + 1).into());
        }
        rows.get_mut().set_limit(MOST_RECORD_MIB << 20);
        ensure!(!is_open, "line {line} opens a quote that is never closed");
        let field = |place: usize| clean(row.get(place).unwrap_or_default());
        let Some(last) = (0..row.len()).rfind(|&place| !field(place).is_empty()) else {
            continue;
        };
        let (is_short, is_long) = (row.len() < width, last >= header.names.len());
        if (is_short || is_long) && field(0).starts_with(b"#") {
            continue;
        }
        ensure!(
            !is_long,
            "line {line} has {} fields, but the header has {width}",
            row.len()
        );
        match header.repeated_in(&row, column) {
            Some(place) if place == column => continue,
            Some(_) => bail!("line {line} is a header with other columns: give one table a file"),
            None => {}
        }
        if is_short {
            // Where no earlier row is short, a short one with no line end shows a truncated file.
            let (file, _) = rows.get_ref().get_ref().get_ref();
            let lacks_end = rows.position().byte() > file.bytes;
            ensure!(
                !lacks_end || short_rows.is_some(),
                "it seems cut short: line {line} has {} of {width} fields and no line end. If it \
                 is whole, end that line",
                row.len()
            );
            short_rows
                .get_or_insert(ShortRows {
                    count: 0,
                    first_line: line,
                })
                .count += 1;
        }
        let is_named = |place| {
            loci.iter()
                .any(|it| it.as_bytes().eq_ignore_ascii_case(field(place)))
        };
        let is_productive = productive.map_or(Ok(true), |place| is_true(field(place), line))?;
        let value = field(column);
        let is_empty = is_missing(value) || EMPTY_CELLS.contains(&value);
        if is_productive && locus.is_none_or(is_named) && !is_empty {
            ensure!(
                !(holds_letters && is_placeholder(value)),
                "line {line}: `{name}` is `{}`, which is no sequence: correct it or leave it empty",
                shown(value)
            );
            add(&mut all, value, line)?;
            words.note(value, line);
        }
    }
    if rows.get_ref().limit() == 0 {
        let line = rows.position().line() + header.lines_above as u64;
        return Err(too_long("the run of empty lines up to line", line).into());
    }
    words.refuse()?;
    Ok((all, short_rows))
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
