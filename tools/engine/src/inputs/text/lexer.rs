//! Splits C++ text into the few kinds of token that matter before preprocessing.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// An identifier or a number.
    Word(&'a [u8]),
    /// The inside of a string or character literal.
    Text(&'a [u8]),
    /// The inside of `<…>` where a header's name is expected.
    Angled(&'a [u8]),
    Mark(u8),
}

/// Removes a byte-order mark, and joins the lines that end in a backslash.
pub(super) fn splice(text: &[u8]) -> Cow<'_, [u8]> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let mut joined = Vec::new();
    let mut copied = 0;
    for slash in memchr::memchr_iter(b'\\', text) {
        let blanks = text[slash + 1..]
            .iter()
            .take_while(|byte| b" \t\r".contains(byte))
            .count();
        if text.get(slash + 1 + blanks) == Some(&b'\n') {
            joined.extend_from_slice(&text[copied..slash]);
            copied = slash + blanks + 2;
        }
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    joined.extend_from_slice(&text[copied..]);
    Cow::Owned(joined)
}

/// Calls `visit` with the tokens of each line of spliced text that has any. Comments have none.
pub(super) fn lines<'a>(text: &'a [u8], mut visit: impl FnMut(&[Token<'a>])) {
    let mut line = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        at += match rest {
            [b'\n' | b'\r', ..] => {
                if !line.is_empty() {
                    visit(&line);
                    line.clear();
                }
                1
            }
            [b' ' | b'\t' | b'\x0b' | b'\x0c', ..] => 1,
            [b'/', b'/', ..] => end_of_line(rest),
            [b'/', b'*', body @ ..] => {
                memchr::memmem::find(body, b"*/").map_or(rest.len(), |n| n + 4)
            }
            _ => {
                let (token, length) = token(rest, &line);
                line.push(token);
                length
            }
        };
    }
    if !line.is_empty() {
        visit(&line);
    }
}

fn end_of_line(text: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())
}

fn in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..)
}

/// The token at the start of `text`, and its length.
fn token<'a>(text: &'a [u8], before: &[Token]) -> (Token<'a>, usize) {
    match text[0] {
        quote @ (b'"' | b'\'') => {
            // An apostrophe in `#error` or `#if 0` has no partner: the line ends it.
            let limit = end_of_line(text);
            let mut end = 1;
            while end < limit && text[end] != quote {
                end += if text[end] == b'\\' { 2 } else { 1 };
            }
            (Token::Text(&text[1..end.min(limit)]), (end + 1).min(limit))
        }
        b'<' if expects_header(before) => match memchr::memchr(b'>', &text[..end_of_line(text)]) {
            Some(end) => (Token::Angled(&text[1..end]), end + 1),
            None => (Token::Mark(b'<'), 1),
        },
        b'%' if text.get(1) == Some(&b':') => (Token::Mark(b'#'), 2),
        first if in_word(first) => {
            let mut end = 1;
            while end < text.len()
                && (in_word(text[end]) || text[end] == b'\'' && first.is_ascii_digit())
            {
                end += 1;
            }
            match (&text[..end], text.get(end)) {
                (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", Some(b'"')) => raw_string(text, end + 1),
                _ => None,
            }
            .unwrap_or((Token::Word(&text[..end]), end))
        }
        mark => (Token::Mark(mark), 1),
    }
}

fn raw_string(text: &[u8], start: usize) -> Option<(Token<'_>, usize)> {
    let open = start
        + text[start..]
            .iter()
            .take(17)
            .position(|&byte| byte == b'(')?;
    let close = [b")", &text[start..open], b"\""].concat();
    let end = open + memchr::memmem::find(&text[open..], &close)?;
    Some((Token::Text(&text[open + 1..end]), end + close.len()))
}

pub(super) fn is_include(word: &[u8]) -> bool {
    matches!(word, b"include" | b"include_next" | b"import" | b"embed")
}

pub(super) fn is_query(word: &[u8]) -> bool {
    matches!(
        word,
        b"__has_include" | b"__has_include_next" | b"__has_embed"
    )
}

fn expects_header(before: &[Token]) -> bool {
    match before {
        [Token::Mark(b'#'), Token::Word(word)] => is_include(word),
        [
            Token::Mark(b'#'),
            Token::Word(b"if" | b"elif"),
            ..,
            Token::Mark(b'('),
        ] => true,
        [.., Token::Word(word), Token::Mark(b'(')] => is_query(word),
        _ => false,
    }
}

/// The text of a token.
pub(super) fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
