//! Takes out of textual IR what only says where its source was.

use std::collections::HashSet;

/// The same module without the offsets of inline assembly, which only place the back end's messages,
/// and without the folder of its source.
pub fn without_places(text: &[u8]) -> Vec<u8> {
    let offsets = nodes_of_offsets(text);
    let mut plain = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if line.starts_with(b"!") && offsets.contains(node_at(line)) {
            plain.extend([node_at(line), b" = !{i64 0}\n"].concat());
        } else if let Some(path) = line.strip_prefix(b"source_filename = \"") {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            plain.extend([b"source_filename = \"", name].concat());
        } else if !line.starts_with(b"; ModuleID = ") {
            plain.extend_from_slice(line);
        }
    }
    plain
}

/// The name of the metadata that starts a text, such as `!12`.
fn node_at(text: &[u8]) -> &[u8] {
    let digits = text[1..].iter().take_while(|byte| byte.is_ascii_digit());
    &text[..1 + digits.count()]
}

/// Equal metadata is one node, so a node may hold an offset and also something that matters.
fn nodes_of_offsets(text: &[u8]) -> HashSet<&[u8]> {
    let mut offsets = HashSet::new();
    for at in memchr::memmem::find_iter(text, "!srcloc !") {
        offsets.insert(node_at(&text[at + "!srcloc ".len()..]));
    }
    for at in memchr::memchr_iter(b'!', text) {
        let before = &text[..at];
        if !offsets.is_empty() && !before.ends_with(b"!srcloc ") && !before.ends_with(b"\n") {
            offsets.remove(node_at(&text[at..]));
        }
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::without_places;

    #[test]
    fn only_a_node_that_holds_nothing_but_an_offset_is_left_out() {
        let plain = |other_use: &str, first: u32, second: u32| {
            let text = format!(
                "; ModuleID = '{first}.bc'\n  call void asm \"\", \"\"(), !srcloc !1\n  \
                 load ptr, ptr %0, !align {other_use}\n!1 = !{{i64 {first}}}\n!12 = !{{i64 {second}}}\n"
            );
            without_places(text.as_bytes())
        };
        assert_eq!(plain("!12", 8, 4), plain("!12", 16, 4));
        assert_ne!(plain("!12", 8, 4), plain("!12", 8, 2));
        assert_ne!(plain("!1", 8, 4), plain("!1", 16, 4));
    }
}
