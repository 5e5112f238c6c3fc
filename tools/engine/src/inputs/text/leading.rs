//! The lines at the top of a file, up to the first that could change what a later include means.

use serde::{Deserialize, Serialize};

use super::lexer::Token::{self, Mark, Word};

/// Macros that name the compiler or the system. No header defines one, so a condition on them has
/// the same value before and after a precompiled header.
const PREDEFINED: &str = "_WIN32 _WIN64 _MSC_VER __linux__ __APPLE__ __clang__ __clang_major__ \
                          __GNUC__ __NVCC__ __CUDACC__ __HIP__ __HIPCC__ __cplusplus";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Include {
    pub name: String,
    pub quoted: bool,
    /// Whether it is an `#include_next`, or the query for one.
    pub is_next: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Leading {
    Include(Include),
    /// A macro's name, and its body if that is empty or one number and the macro is no guard.
    Define(String, Option<String>),
    /// A pragma that may switch a warning off, also within the headers that follow.
    IgnoreWarning,
}

#[derive(Default)]
pub(super) struct Preamble {
    pub lines: Vec<Leading>,
    pub has_ended: bool,
    /// How many conditions are open, not counting the file's guard.
    depth: u32,
}

impl Preamble {
    pub fn add(&mut self, line: Leading) {
        self.has_ended |= self.depth > 0 && line != Leading::IgnoreWarning;
        if !self.has_ended {
            self.lines.push(line);
        }
    }

    /// Takes a line that is neither an include, a definition nor a part of the guard.
    pub fn add_other(&mut self, directive: &[u8], rest: &[Token]) {
        match (directive, rest) {
            _ if self.has_ended => {}
            (b"if" | b"ifdef" | b"ifndef", _) if is_predefined(rest) => self.depth += 1,
            (b"elif" | b"else", _) if self.depth > 0 && is_predefined(rest) => {}
            (b"endif", _) if self.depth > 0 => self.depth -= 1,
            // These are for nvcc and MSVC.
            (
                b"pragma",
                [
                    Word(b"nv_diag_suppress" | b"diag_suppress" | b"warning"),
                    ..,
                ],
            ) => {}
            (
                b"pragma",
                [
                    Word(b"clang" | b"GCC"),
                    Word(b"diagnostic"),
                    Word(b"ignored"),
                    ..,
                ],
            ) => self.add(Leading::IgnoreWarning),
            _ => self.has_ended = true,
        }
    }
}

fn is_predefined(condition: &[Token]) -> bool {
    condition.iter().all(|token| match token {
        Word(b"defined") | Mark(_) => true,
        Word(word) => {
            word[0].is_ascii_digit() || PREDEFINED.split(' ').any(|name| name.as_bytes() == *word)
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use crate::inputs::text::scan::scan;

    #[test]
    fn leading_lines_end_at_code_conditions_and_pragmas() {
        let count = |text: &str| scan(text.as_bytes()).leading.len();
        assert_eq!(
            count("#define N 1\n#include <a>\n#include \"b\"\nint x;\n#include <c>"),
            3
        );
        assert_eq!(count("#ifndef G\n#define G\n#include <a>\n#endif"), 2);
        assert_eq!(count("#ifndef G\n#include <a>\n#endif"), 0);
        assert_eq!(count("#pragma clang fp contract(off)\n#include <a>"), 0);
        assert_eq!(count("#undef X\n#include <a>"), 0);
    }

    #[test]
    fn leading_lines_go_on_past_what_only_silences_some_compiler() {
        let count = |text: &str| {
            scan(format!("{text}\n#include <z>").as_bytes())
                .leading
                .len()
        };
        assert_eq!(
            count("#if defined(_WIN32) && __NVCC__\n#pragma nv_diag_suppress 1\n#endif"),
            1
        );
        assert_eq!(
            count("#ifdef __clang__\n#pragma GCC diagnostic ignored \"-Wa\"\n#else\n#endif"),
            2
        );
        for text in [
            "#ifdef __clang__\n#include <a>\n#endif",
            "#ifdef __clang__\n#define A\n#endif",
            "#ifdef __clang__\n#elif EOF\n#endif",
            "#ifdef EOF\n#endif",
            "#pragma clang diagnostic error \"-Wa\"",
        ] {
            assert_eq!(count(text), 0, "{text}");
        }
    }
}
