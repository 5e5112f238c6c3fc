//! Hashes of identifiers, for asking cheaply whether a text may mention a name.

use std::collections::HashSet;

use super::lexer::{self, Token::Word};

/// Adds the hashes of all identifiers outside comments and literals.
pub fn add_words(text: &[u8], words: &mut HashSet<u32>) {
    lexer::lines(&lexer::splice(text), |line| {
        for token in line {
            if let Word(word) = token {
                words.insert(word_hash(word.iter().copied()));
            }
        }
    });
}

/// FNV-1a. A collision makes a name look used, which is the safe side.
pub fn word_hash(word: impl Iterator<Item = u8>) -> u32 {
    word.fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}
