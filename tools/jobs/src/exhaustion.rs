//! Tells from what a failed command printed whether it ran out of memory.
//!
//! Most of that text is the user's: quoted source, and messages such as `#error`'s. So only a whole
//! line in the form that a runtime or a driver prints will do, and only if it is no quotation.

/// From LLVM, libstdc++, libc++, GCC and Python.
const LAST_WORDS: [&str; 6] = [
    "LLVM ERROR: out of memory",
    "terminate called after throwing an instance of 'std::bad_alloc'",
    "libc++abi: terminating due to uncaught exception of type std::bad_alloc",
    "libc++abi: terminating with uncaught exception of type std::bad_alloc",
    "virtual memory exhausted",
    "MemoryError",
];

/// What a driver or a compiler prints after its own name. A diagnostic has a place there instead.
const AFTER_A_NAME: [&str; 3] = [
    "error: unable to execute command: Killed",
    "fatal error: Killed signal terminated program ",
    "out of memory allocating ",
];

pub(crate) fn is_reported_in(text: &str) -> bool {
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let is_quoted = lines.peek().is_some_and(|next| points_at_source(next));
        if !is_quoted && is_report(line) {
            return true;
        }
    }
    false
}

fn is_report(line: &str) -> bool {
    for words in LAST_WORDS {
        if line
            .strip_prefix(words)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(": "))
        {
            return true;
        }
    }
    let Some((name, message)) = line.split_once(": ") else {
        return false;
    };
    !name.contains([':', ' ']) && AFTER_A_NAME.iter().any(|words| message.starts_with(words))
}

fn points_at_source(line: &str) -> bool {
    line.contains('^') && line.chars().all(|letter| " \t^~".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::is_reported_in;

    #[test]
    fn a_tools_own_report_counts() {
        for text in [
            "LLVM ERROR: out of memory\nAllocation failed\n",
            "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n",
            "clang++-19: error: unable to execute command: Killed\n",
            "g++: fatal error: Killed signal terminated program cc1plus\ncompilation terminated.\n",
            "\ncc1plus: out of memory allocating 65536 bytes after a total of 1 bytes\n",
            "Traceback (most recent call last):\n    bytes(n)\n    ^^^^^^^^\nMemoryError\n",
            "MemoryError: std::bad_alloc\n",
        ] {
            assert!(is_reported_in(text), "{text}");
        }
    }

    #[test]
    fn the_users_text_does_not_count() {
        for text in [
            "k.hip:1:9: error: expected ';'\n    1 | int x y // throws std::bad_alloc\n      |       ^\n",
            "k.hip:1:2: error: unable to execute command: Killed\n",
            "k.s:1:1: error: invalid instruction\nMemoryError\n^\n",
            "MemoryErrorHandler is not defined\n",
            "g++: internal compiler error: Segmentation fault signal terminated program cc1plus\n",
        ] {
            assert!(!is_reported_in(text), "{text}");
        }
    }
}
