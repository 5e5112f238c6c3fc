//! Finds the lines of a source whose mistakes a comment waives.

use std::collections::BTreeSet;

const WAIVER: &str = "hipkiln: allow";

/// The numbers of the lines, from 1.
pub(super) fn lines(source: &[u8]) -> BTreeSet<u32> {
    let mut waived = BTreeSet::new();
    // A compiler takes a carriage return by itself for the end of a line.
    let text = String::from_utf8_lossy(source).replace("\r\n", "\n");
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let Some((before, after)) = line.rsplit_once(WAIVER) else {
            continue;
        };
        let is_comment = before.contains("//") || before.contains("/*");
        if is_comment && !after.starts_with(char::is_alphanumeric) {
            waived.insert(number);
        }
    }
    waived
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_comment_with_the_words_waives_its_line() {
        let source = b"\xef\xbb\xbfa; // hipkiln: allow\r\n\
            puts(\"hipkiln: allow\");\r\
            b; /* caf\xe9; hipkiln: allow, as any will do */ \\\n\
            c; // hipkiln: allowed\n\
            d; //hipkiln: allow";
        assert_eq!(Vec::from_iter(super::lines(source)), [1, 3, 5]);
    }
}
