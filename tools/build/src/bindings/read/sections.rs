//! Finds the sections of debug information in an ELF file or in PTX.

use hipkiln_engine::error::AnyError;
use object::{CompressionFormat, Object, ObjectSection};

/// A table of lines that has no rows.
const EMPTY_LINE_TABLE: [u8; 17] = [13, 0, 0, 0, 2, 0, 7, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0];

/// The bytes of a section. One that is missing is empty.
pub(super) fn load(code: &[u8], name: &str) -> Result<Vec<u8>, AnyError> {
    if code.starts_with(b"\x7fELF") {
        from_elf(code, name)
    } else {
        Ok(from_ptx(std::str::from_utf8(code)?, name))
    }
}

fn from_elf(code: &[u8], name: &str) -> Result<Vec<u8>, AnyError> {
    let file = object::File::parse(code)?;
    let Some(section) = file.section_by_name(name) else {
        return Ok(Vec::new());
    };
    let contents = section.compressed_data()?;
    if contents.format != CompressionFormat::None {
        return Err("the linker has compressed it; tell it --compress-debug-sections=none".into());
    }
    Ok(contents.data.to_vec())
}

/// PTX spells a section out as numbers.
fn from_ptx(text: &str, name: &str) -> Vec<u8> {
    // The table of lines is left to NVIDIA's assembler, but gimli wants one.
    if name == ".debug_line" {
        return EMPTY_LINE_TABLE.into();
    }
    let is_start = |line: &str| line.split_whitespace().take(2).eq([".section", name]);
    let mut bytes = Vec::new();
    for line in text.lines().skip_while(|line| !is_start(line)) {
        let line = line.split("//").next().unwrap_or_default().trim();
        if line.ends_with('}') {
            break;
        }
        let (directive, values) = line.split_once(char::is_whitespace).unwrap_or_default();
        let width = match directive {
            ".b8" => 1,
            ".b16" => 2,
            ".b32" => 4,
            ".b64" => 8,
            _ => continue,
        };
        for value in values.split(',') {
            bytes.extend(&evaluate(value).to_le_bytes()[..width]);
        }
    }
    bytes
}

/// A sum of numbers and labels. A label stands for an address of code, or for the start of a
/// section, so zero will do for all of them.
fn evaluate(sum: &str) -> i128 {
    sum.split('+')
        .map(|term| term.trim().parse().unwrap_or(0))
        .sum()
}
