//! A file as UTF-8 with plain line ends, and its lines.

use std::io::{self, BufRead, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::files;

/// The longest line, row or sequence. Without a limit, one that never ends would take all memory.
pub const MOST_RECORD_BYTES: u64 = 16 << 20;

/// A byte-order mark is dropped, and the UTF-16 that one announces becomes UTF-8.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(files::open(path)?.contents);
    Ok(PlainLineEnds {
        text,
        is_after_return: false,
    })
}

/// Turns CR LF and CR into LF.
struct PlainLineEnds<R> {
    text: R,
    is_after_return: bool,
}

impl<R> PlainLineEnds<R> {
    /// Converts in place, and says how many bytes are left.
    fn convert(&mut self, bytes: &mut [u8]) -> usize {
        if !self.is_after_return && !bytes.contains(&b'\r') {
            return bytes.len();
        }
        let mut kept = 0;
        for index in 0..bytes.len() {
            let byte = bytes[index];
            let ends_pair = self.is_after_return && byte == b'\n';
            self.is_after_return = byte == b'\r';
            if !ends_pair {
                bytes[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        kept
    }
}

impl<R: Read> Read for PlainLineEnds<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.text.read(bytes)?;
            let kept = self.convert(&mut bytes[..read]);
            // If all that was read is dropped, returning 0 would announce the end.
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// Reads lines of limited length, and counts them.
pub struct Lines<R> {
    text: R,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(text: R) -> Lines<R> {
        Lines {
            text,
            line: Vec::new(),
            number: 0,
        }
    }

    /// The next line's number, and the line with its end.
    pub fn read(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        self.line.clear();
        self.number += 1;
        let mut limited = self.text.by_ref().take(MOST_RECORD_BYTES);
        if limited.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        if limited.limit() == 0 {
            return Err(too_long("line", self.number));
        }
        Ok(Some((self.number, &self.line)))
    }
}

pub fn too_long(what: &str, line: u64) -> io::Error {
    io::Error::other(format!(
        "{what} {line} is over the limit of {} MiB: give a table, FASTA, or one sequence a line",
        MOST_RECORD_BYTES >> 20
    ))
}
