//! What can be told of LLVM bitcode, and changed in it, without reading it whole.
//!
//! Bitcode is a stream of bits, so a text may start at any bit, in one of several encodings.

use memchr::memmem;

/// How a record holds each letter of a text.
#[derive(Clone, Copy)]
enum Encoding {
    SevenBits,
    EightBits,
    /// Groups of five bits, each followed by a bit that says whether another comes.
    Groups,
}

fn bits(text: &str, encoding: Encoding) -> Vec<bool> {
    let mut bits = Vec::new();
    for letter in text.bytes().map(u32::from) {
        let (value, width) = match encoding {
            Encoding::SevenBits => (letter, 7),
            Encoding::EightBits => (letter, 8),
            Encoding::Groups if letter < 32 => (letter, 6),
            Encoding::Groups => (letter >> 5 << 6 | 32 | letter & 31, 12),
        };
        bits.extend((0..width).map(|bit| value >> bit & 1 == 1));
    }
    bits
}

fn bit_at(bitcode: &[u8], at: usize) -> Option<bool> {
    Some(bitcode.get(at / 8)? >> (at % 8) & 1 == 1)
}

/// The bits at which a text starts.
fn find(bitcode: &[u8], text: &str, encoding: Encoding) -> Vec<usize> {
    let wanted = bits(text, encoding);
    let mut places = Vec::new();
    for skipped in 0..wanted.len().min(8) {
        let mut whole_bytes = Vec::new();
        for byte in wanted[skipped..].chunks_exact(8) {
            whole_bytes.push(
                byte.iter()
                    .rfold(0, |value, &bit| value << 1 | u8::from(bit)),
            );
        }
        let finder = memmem::Finder::new(&whole_bytes);
        let mut from = 0;
        while let Some(found) = bitcode.get(from..).and_then(|rest| finder.find(rest)) {
            let start = ((from + found) * 8).checked_sub(skipped);
            let is_whole = |start: &usize| {
                let mut bits = wanted.iter().enumerate();
                bits.all(|(at, &bit)| bit_at(bitcode, start + at) == Some(bit))
            };
            places.extend(start.filter(is_whole));
            from += found + 1;
        }
    }
    places
}

/// Whether it holds this path, in any encoding that has room for a slash.
pub fn holds_path(bitcode: &[u8], path: &str) -> bool {
    let encodings = [Encoding::SevenBits, Encoding::EightBits, Encoding::Groups];
    encodings
        .into_iter()
        .any(|encoding| !find(bitcode, path, encoding).is_empty())
}

/// Inline assembly carries its offset in the source, as metadata of the kind `srcloc`. Bitcode
/// names a kind only if it is used.
///
/// A wrong answer costs only time, or a miss.
pub fn has_source_offsets(bitcode: &[u8]) -> bool {
    !find(bitcode, "srcloc", Encoding::Groups).is_empty()
}

/// The same module with another path of the same length for its source, which moves nothing in it.
///
/// A module has that path in one record and in its table of symbols. If it has it anywhere else,
/// there is no answer.
pub fn with_source(bitcode: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
    if old.len() != new.len() || !old.is_ascii() || !new.is_ascii() {
        return None;
    }
    let mut renamed = bitcode.to_vec();
    for encoding in [Encoding::SevenBits, Encoding::EightBits] {
        let [start] = find(bitcode, old, encoding)[..] else {
            return None;
        };
        for (offset, bit) in bits(new, encoding).into_iter().enumerate() {
            let at = start + offset;
            renamed[at / 8] &= !(1 << (at % 8));
            renamed[at / 8] |= u8::from(bit) << (at % 8);
        }
    }
    Some(renamed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stream with each text after this many bits of padding.
    fn stream(parts: &[(usize, &str, Encoding)]) -> Vec<u8> {
        let mut all = Vec::new();
        for &(padding, text, encoding) in parts {
            all.extend(vec![true; padding]);
            all.extend(bits(text, encoding));
        }
        let byte = |bits: &[bool]| {
            bits.iter()
                .rfold(0, |value, &bit| value << 1 | u8::from(bit))
        };
        all.chunks(8).map(byte).collect()
    }

    #[test]
    fn a_path_is_found_at_any_bit() {
        for encoding in [Encoding::SevenBits, Encoding::EightBits, Encoding::Groups] {
            for padding in 0..17 {
                let bitcode = stream(&[(padding, "/a/b/k.h", encoding)]);
                assert!(holds_path(&bitcode, "/a/b"));
                assert!(!holds_path(&bitcode, "/a/c"));
            }
        }
    }

    #[test]
    fn a_source_that_is_also_a_constant_is_not_renamed() {
        let module = |path| {
            vec![
                (3, path, Encoding::SevenBits),
                (7, path, Encoding::EightBits),
            ]
        };
        let mut parts = module("/one/k.hip");
        let renamed = with_source(&stream(&parts), "/one/k.hip", "/two/k.hip");
        assert_eq!(renamed, Some(stream(&module("/two/k.hip"))));
        parts.push((1, "/one/k.hip", Encoding::SevenBits));
        assert_eq!(
            with_source(&stream(&parts), "/one/k.hip", "/two/k.hip"),
            None
        );
    }
}
