//! Finds the files that assembly reads, which no depfile lists.

use super::lexer;

/// A file that assembly reads.
pub struct Directive {
    /// Absent if a macro supplies it.
    pub name: Option<String>,
    pub binary: bool,
}

/// Every `.include` and `.incbin`, in comments too.
pub fn directives(text: &[u8]) -> Vec<Directive> {
    let directive = |dot: usize| {
        let rest = &text[dot..];
        let starts = |word: &&[u8]| {
            rest.get(..word.len())
                .is_some_and(|s| s.eq_ignore_ascii_case(word))
        };
        let word = [&b".include"[..], b".incbin"].into_iter().find(starts)?;
        let operand = &rest[word.len()..];
        operand
            .first()
            .is_none_or(|byte| b" \t\"\\".contains(byte))
            .then_some(())?;
        let quoted = operand.trim_ascii_start().strip_prefix(b"\"");
        let name = quoted.and_then(|rest| Some(&rest[..memchr::memchr(b'"', rest)?]));
        let name = name
            .filter(|name| !name.contains(&b'\\') && !name.contains(&b'$'))
            .map(lexer::string);
        Some(Directive {
            name,
            binary: word == b".incbin",
        })
    };
    memchr::memchr_iter(b'.', text)
        .filter_map(directive)
        .collect()
}
