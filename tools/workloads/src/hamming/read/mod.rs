//! Reads sequences from a table, a FASTA file or a list, which it tells apart by their contents.

mod fasta;
mod header;
mod list;
mod selection;
mod table;
mod text;
mod value;
mod words;

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::ensure;
use hipkiln::kernels::hamming::Sequences;

use self::header::Header;
pub use self::selection::{Filter, Selection};
pub use self::table::ShortRows;
use self::text::Lines;

/// How much of a file decides its format.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_LINES: usize = 100;

pub fn sequences(
    path: &Path,
    selection: &Selection,
) -> anyhow::Result<(Sequences, Option<ShortRows>)> {
    let mut rest = text::open(path)?;
    let mut head = Vec::new();
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    ensure!(
        !head.starts_with(b"PK\x03\x04"),
        "it is a workbook or ZIP file: save it as CSV"
    );
    ensure!(
        !head.contains(&0),
        "it is not text: give a table, FASTA, or one sequence a line"
    );
    let lines: Vec<_> = head.split(|&byte| byte == b'\n').take(HEAD_LINES).collect();
    let text = BufReader::new(head.chain(rest));

    if lines
        .iter()
        .any(|line| value::clean(line).starts_with(b">"))
    {
        selection.check_needs_no_table()?;
        return Ok((fasta::read(Lines::new(text))?, None));
    }
    if let Some(header) = Header::find(&lines, selection.column_names()) {
        return table::read(text, header, selection);
    }
    header::refuse_other_table(&lines, selection.column_names())?;
    selection.check_needs_no_table()?;
    Ok((list::read(Lines::new(text))?, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    fn read(bytes: &[u8]) -> anyhow::Result<Sequences> {
        let selection = Selection {
            column: None,
            must_be_table: false,
            filter: &Filter::default(),
        };
        let (all, _) = files::read_bytes(bytes, |path| sequences(path, &selection))?;
        Ok(all)
    }

    fn utf16(text: &str, unit_to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit_to_bytes).collect()
    }

    #[test]
    fn utf16_is_read_in_either_byte_order() {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes = utf16("\u{feff}cdr3,note\r\nCAS,ä\r\nCAT,\r\n", order);
            assert_eq!(read(&bytes).unwrap(), Sequences::from_iter(["CAS", "CAT"]));
        }
    }

    #[test]
    fn a_sequence_that_is_cut_within_a_utf16_unit_is_refused() {
        let mut bytes = utf16("\u{feff}CAS\nCAT", u16::to_le_bytes);
        bytes.pop();
        let message = read(&bytes).unwrap_err().to_string();
        assert!(
            message.starts_with("line 2: `CA\u{fffd}` is not ASCII"),
            "{message}"
        );
    }

    #[test]
    fn hostile_sequences() {
        let samples = [
            "\u{feff}title\r\nid;\"CDR3\";chain\r\n1;\"CAS\";TRB\r\n2;None;TRA\r\n",
            "sequence_id\tjunction_aa\tproductive\na\tCAT\tT\n",
            ">a b\nCAS\nSF\n\n>c\nCAT\n",
            "CAS\n\"CAT\"\n",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let Ok(all) = read(bytes) else {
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
