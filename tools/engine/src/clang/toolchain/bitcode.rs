//! Reads which LLVM wrote a bitcode file.

use std::io::Read;

/// The major version in the file's identification block, which says `LLVM19.0.0git` or the like.
pub fn llvm_version(path: &str) -> Option<u32> {
    let mut start = [0; 96];
    std::fs::File::open(path)
        .ok()?
        .read_exact(&mut start)
        .ok()?;
    let bits = |at: usize, width: usize| {
        (0..width).try_fold(0, |value, bit| {
            Some(value | (start.get((at + bit) / 8)? >> ((at + bit) % 8) & 1) << bit)
        })
    };
    // The text starts at any bit, in 6-bit or 7-bit characters.
    let six = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    let text = |at: usize, width: usize| -> Option<String> {
        let letter = |code: u8| {
            char::from(if width == 6 {
                six[usize::from(code)]
            } else {
                code
            })
        };
        (0..7)
            .map(|index| bits(at + index * width, width).map(letter))
            .collect()
    };
    (0..start.len() * 8)
        .flat_map(|at| [text(at, 6), text(at, 7)])
        .flatten()
        .find_map(|text| text.strip_prefix("LLVM")?.split('.').next()?.parse().ok())
}
