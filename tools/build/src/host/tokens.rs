//! Splits a preprocessor's output into tokens that can be changed in place, so that every other
//! token keeps its line.

use std::borrow::Cow;

/// A word, a number, a literal or one byte of punctuation.
pub(super) struct Token<'a> {
    /// The spaces, line markers and pragmas before it.
    pub before: &'a [u8],
    pub text: Cow<'a, [u8]>,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text.as_bytes()
    }

    pub fn set(&mut self, text: impl Into<Vec<u8>>) {
        self.text = Cow::Owned(text.into());
    }
}

pub(super) fn split(text: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    loop {
        let (before, after) = rest.split_at(gap(rest));
        let (text, after) = after.split_at(length(after));
        let text = Cow::Borrowed(text);
        tokens.push(Token { before, text });
        if after.is_empty() {
            return tokens;
        }
        rest = after;
    }
}

pub(super) fn join(tokens: &[Token]) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        text.extend_from_slice(token.before);
        text.extend_from_slice(&token.text);
    }
    text
}

/// Empties the tokens, and returns their text on one line.
pub(super) fn take(tokens: &mut [Token]) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        if !token.before.is_empty() {
            text.push(b' ');
        }
        text.extend_from_slice(&std::mem::take(&mut token.text));
    }
    text
}

/// The bytes before the next token. Outside a literal, `#` only starts a directive.
fn gap(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(byte) = text.get(at) {
        match byte {
            b'#' => at = end_of(text, at, b"\n"),
            _ if byte.is_ascii_whitespace() => at += 1,
            _ => break,
        }
    }
    at
}

fn length(text: &[u8]) -> usize {
    let Some(&first) = text.first() else {
        return 0;
    };
    if first == b'"' || first == b'\'' {
        return literal_length(text);
    }
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let separates_digits = byte == b'\'' && first.is_ascii_digit();
        if !byte.is_ascii_alphanumeric() && byte != b'_' && !separates_digits {
            break;
        }
        at += 1;
    }
    let is_raw = matches!(&text[..at], b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
    if is_raw && text.get(at) == Some(&b'"') {
        let body = end_of(text, at, b"(");
        let delimiter = text.get(at + 1..body - 1).unwrap_or_default();
        return end_of(text, body, &[b")", delimiter, b"\""].concat());
    }
    at.max(1)
}

fn literal_length(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] && text[at] != b'\n' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}

/// Where the next `mark` ends, or else the text.
fn end_of(text: &[u8], from: usize, mark: &[u8]) -> usize {
    match text[from..].windows(mark.len()).position(|it| it == mark) {
        Some(at) => from + at + mark.len(),
        None => text.len(),
    }
}
