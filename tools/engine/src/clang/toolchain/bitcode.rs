//! Reads which LLVM wrote a bitcode file.

use std::fs::File;
use std::io::Read;

/// The characters of the format's 6-bit encoding.
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// The major version in the file's identification block, which says `LLVM19.0.0git` or the like.
pub fn llvm_version(path: &str) -> Option<u32> {
    let mut header = [0; 96];
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    // The text starts at any bit, in 6-bit or 7-bit characters.
    for start in 0..header.len() * 8 {
        for width in [6, 7] {
            if let Some(version) = version_at(&header, start, width) {
                return Some(version);
            }
        }
    }
    None
}

/// The version, if characters of `width` bits spell `LLVM` and a number from the bit `start` on.
fn version_at(header: &[u8], start: usize, width: usize) -> Option<u32> {
    let mut text = String::new();
    for index in 0.."LLVM19.".len() {
        let mut code = read_bits(header, start + index * width, width)?;
        if width == 6 {
            code = CHAR6[usize::from(code)];
        }
        text.push(char::from(code));
    }
    let major = text.strip_prefix("LLVM")?.split('.').next()?;
    major.parse().ok()
}

/// The lowest bit comes first.
fn read_bits(bytes: &[u8], start: usize, width: usize) -> Option<u8> {
    let mut value = 0;
    for index in 0..width {
        let at = start + index;
        let bit = (bytes.get(at / 8)? >> (at % 8)) & 1;
        value |= bit << index;
    }
    Some(value)
}
