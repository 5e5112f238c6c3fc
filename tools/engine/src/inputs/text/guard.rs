//! Recognises an include guard: `#ifndef X`, `#define X` and an `#endif` around the whole file.

use super::lexer::Token::{self, Mark, Word};

#[derive(Default, PartialEq)]
enum State {
    /// No line has been read.
    #[default]
    Unseen,
    /// The first line has tested this macro.
    Tested(Vec<u8>),
    /// The second line has defined it.
    Open,
    /// The last line so far was its `#endif`.
    Closed,
    /// The file has no guard.
    None,
}

#[derive(Default)]
pub(super) struct Guard {
    state: State,
    /// How many conditions are open, counting the guard's own.
    depth: u32,
    /// Whether the first line, which looked like a guard's, has proved to be an ordinary condition.
    pub began_with_condition: bool,
}

impl Guard {
    /// Takes the next line, and says whether it is one of the guard's three.
    pub fn follow(&mut self, directive: &[u8], rest: &[Token]) -> bool {
        match directive {
            b"if" | b"ifdef" | b"ifndef" => self.depth += 1,
            b"endif" => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        let tested = match (directive, rest) {
            (b"ifndef", [Word(name)])
            | (b"if", [Mark(b'!'), Word(b"defined"), Word(name)])
            | (
                b"if",
                [
                    Mark(b'!'),
                    Word(b"defined"),
                    Mark(b'('),
                    Word(name),
                    Mark(b')'),
                ],
            ) => Some(name),
            _ => None,
        };
        let (state, part_of_it) = match (std::mem::take(&mut self.state), tested) {
            (State::Unseen, Some(name)) => (State::Tested(name.to_vec()), true),
            (State::Tested(name), _)
                if directive == b"define" && rest.first() == Some(&Word(&name)) =>
            {
                (State::Open, true)
            }
            (State::Tested(_), _) => {
                self.began_with_condition = true;
                (State::None, false)
            }
            (State::Open, _) if self.depth == 0 => (State::Closed, true),
            (State::Open, _) if self.depth > 1 || !directive.starts_with(b"el") => {
                (State::Open, false)
            }
            _ => (State::None, false),
        };
        self.state = state;
        part_of_it
    }

    /// Whether no condition is open, other than the guard's own.
    pub fn is_unconditional(&self) -> bool {
        self.depth == 0 || self.depth == 1 && self.state == State::Open
    }

    /// Whether the guard encloses all the lines so far.
    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }
}

#[cfg(test)]
mod tests {
    use crate::inputs::text::scan::scan;

    #[test]
    fn guards_must_cover_the_whole_file() {
        let guarded = |text: &str| scan(text.as_bytes()).guarded;
        assert!(guarded("// c\n#pragma once\nint a;"));
        assert!(guarded(
            "#ifndef A\n#define A\n#if B\n#else\n#endif\n#endif\n"
        ));
        assert!(guarded("#if !defined(A)\n#define A 1\n#endif\n"));
        assert!(!guarded("#ifndef A\n#define A\n#endif\nint a;"));
        assert!(!guarded("#ifndef A\n#define A\n#else\nint a;\n#endif"));
        assert!(!guarded("#ifndef A\n#define B\n#endif"));
        assert!(!guarded("#if B\n#pragma once\n#endif"));
    }
}
