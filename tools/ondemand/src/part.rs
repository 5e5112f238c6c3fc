//! Generated code for some kernels of one pass, as `runtime/parts.c` reads it.
//!
//! A part is the magic, the pass's id, three numbers of 8 bytes, the names and a code object. The
//! numbers are the lengths of those two, and a checksum.

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

const MAGIC: &[u8] = b"hipkiln part 1\n\0";
const ID_BYTES: usize = 32;

/// How the names of variables start that keep their first value. One only gives a unit's id a symbol.
/// The other is Tensile's, whose host library never takes from a file the one kernel that sets it.
const UNWRITTEN: [&str; 2] = ["__hip_cuid_", "_ZL27hip_f8_bias_mode_bit_device"];

pub struct Part<'a> {
    pub pass: &'a str,
    /// A line for each kernel. With none, it holds the whole source.
    pub names: &'a str,
    pub code: &'a [u8],
}

impl<'a> Part<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, self.pass.as_bytes()].concat();
        let lengths = [self.names.len() as u64, self.code.len() as u64];
        for number in lengths.into_iter().chain([self.checksum()]) {
            bytes.extend(number.to_le_bytes());
        }
        bytes.extend(self.names.as_bytes());
        bytes.extend(self.code);
        bytes
    }

    /// The parts that stand one after another in `bytes`, up to the first that is damaged.
    pub fn all_in(mut bytes: &'a [u8]) -> Vec<Part<'a>> {
        std::iter::from_fn(|| Part::take(&mut bytes)).collect()
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Part<'a>> {
        let (pass, rest) = bytes.strip_prefix(MAGIC)?.split_at_checked(ID_BYTES)?;
        let (names_bytes, rest) = number(rest)?;
        let (code_bytes, rest) = number(rest)?;
        let (checksum, rest) = number(rest)?;
        let (names, rest) = rest.split_at_checked(names_bytes.try_into().ok()?)?;
        let (code, rest) = rest.split_at_checked(code_bytes.try_into().ok()?)?;
        *bytes = rest;
        let part = Part {
            pass: std::str::from_utf8(pass).ok()?,
            names: std::str::from_utf8(names).ok()?,
            code,
        };
        (part.checksum() == checksum).then_some(part)
    }

    /// FNV-1a, which the C library can afford.
    fn checksum(&self) -> u64 {
        let mut sum = 0xcbf2_9ce4_8422_2325_u64;
        for &byte in self.names.as_bytes().iter().chain(self.code) {
            sum = (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
        sum.wrapping_add(self.names.len() as u64)
    }
}

/// The name of a variable in a code object that kernels can write. Each part would have its own.
pub fn shared_variable(code: &[u8]) -> Option<String> {
    let file = object::File::parse(code).ok()?;
    let writable = [SectionKind::Data, SectionKind::UninitializedData];
    for symbol in file.symbols() {
        let section = symbol.section_index();
        let section = section.and_then(|index| file.section_by_index(index).ok());
        let name = symbol.name().unwrap_or_default();
        let is_used = symbol.size() > 0 && !UNWRITTEN.iter().any(|it| name.starts_with(it));
        if is_used && section.is_some_and(|it| writable.contains(&it.kind())) {
            return Some(name.into());
        }
    }
    None
}

fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (number, rest) = bytes.split_first_chunk()?;
    Some((u64::from_le_bytes(*number), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damaged_part_passes_for_the_sound_one() {
        let pass = &"0".repeat(ID_BYTES);
        let sound = Part {
            pass,
            names: "a\nb\n",
            code: b"code",
        }
        .to_bytes();
        let count = |bytes: &[u8]| {
            Part::all_in(bytes)
                .iter()
                .filter(|it| it.pass == pass)
                .count()
        };
        assert_eq!(count(&sound.repeat(2)), 2);
        for at in 0..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 1;
            assert_eq!((count(&changed), count(&sound[..at])), (0, 0), "{at}");
        }
    }
}
