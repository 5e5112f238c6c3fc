//! One field or line of a file: whether it is a sequence, and adding it to a list.

use anyhow::bail;
use hipkiln::kernels::hamming::Sequences;
use hipkiln_io::input;
use hipkiln_io::output::printable;

/// A list can double before it is measured again, and is then copied and sorted.
const MEMORY_FACTOR: usize = 8;
/// What scirpy and pandas take for a missing value. Letter case counts: `NAN` could be a sequence.
const MISSING: [&[u8]; 8] = [
    b"", b"None", b"nan", b"NaN", b"N/A", b"n/a", b"#N/A", b"<NA>",
];
/// What TRUST4 writes for a CDR3 that it cannot translate.
const UNTRANSLATED: [&[u8]; 3] = [b"out_of_frame", b"Out_of_frame", b"partial"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn is_missing(value: &[u8]) -> bool {
    MISSING.contains(&value) || UNTRANSLATED.contains(&value)
}

/// Adds a sequence to a list, unless it is missing.
pub fn add(all: &mut Sequences, sequence: &[u8], line: u64) -> anyhow::Result<()> {
    if is_missing(sequence) {
        return Ok(());
    }
    check_symbols(sequence, line)?;
    let before = all.bytes().len() + size_of_val(all.offsets());
    let after = before + sequence.len() + size_of::<u64>();
    if after.ilog2() > before.ilog2() {
        input::ensure_memory(MEMORY_FACTOR * after)?;
    }
    all.push(sequence);
    Ok(())
}

/// What separates or quotes fields is no symbol: it shows that the file was misunderstood.
pub fn check_symbols(sequence: &[u8], line: u64) -> anyhow::Result<()> {
    let is_symbol = |it: u8| it.is_ascii_graphic() && !matches!(it, b',' | b';' | b'"' | b'>');
    let Some(&wrong) = sequence.iter().find(|&&byte| !is_symbol(byte)) else {
        return Ok(());
    };
    let cause = if wrong.is_ascii() {
        format!("holds {:?}", char::from(wrong))
    } else {
        "is not ASCII".into()
    };
    bail!(
        "line {line}: `{}` {cause}, so it is no sequence: correct or remove it",
        shown(sequence)
    )
}

/// Without the space around it, or the mark that joining files leaves before it.
pub fn clean(field: &[u8]) -> &[u8] {
    let field = field.strip_prefix(BYTE_ORDER_MARK).unwrap_or(field);
    match std::str::from_utf8(field) {
        Ok(text) => text.trim().as_bytes(),
        Err(_) => field.trim_ascii(),
    }
}

/// The start of a value, for a message.
pub fn shown(value: &[u8]) -> String {
    format!("{:.60}", printable(&String::from_utf8_lossy(value)))
}
