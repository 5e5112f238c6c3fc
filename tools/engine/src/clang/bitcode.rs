//! What can be told of LLVM bitcode without reading it whole.

use memchr::memmem;

/// Inline assembly carries its offset in the source, as metadata of the kind `srcloc`. Bitcode names
/// a kind only if it is used, at any bit, with each letter as two groups of six bits.
///
/// A wrong answer costs only time, or a miss.
pub fn has_source_offsets(bitcode: &[u8]) -> bool {
    let mut name = 0u128;
    for &letter in b"srcloc".iter().rev() {
        name = name << 12 | u128::from(letter >> 5) << 6 | u128::from(letter & 31 | 32);
    }
    (0..8).any(|shift| memmem::find(bitcode, &(name >> shift).to_le_bytes()[..8]).is_some())
}
