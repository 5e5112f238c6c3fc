//! What a source or header could do, read from its text alone.
//!
//! Conditions are not evaluated, so every answer errs towards "it might".

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::guard::Guard;
use super::leading::{Include, Leading, Preamble};
use super::lexer::{self, Token, Token::*, string};

/// Scans are kept in the cache, so a change to what they find needs a new cache format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    /// Every header that is named, whether to include it or to ask if it exists.
    pub includes: Vec<Include>,
    /// It has an `#include` whose name comes from a macro.
    pub computed: bool,
    /// Something in it that acts otherwise in a precompiled header, and that no trial can show.
    #[serde(skip)]
    pub unportable: Option<&'static str>,
    /// The names in its `#pragma push_macro` lines.
    pub pushed_macros: Vec<String>,
    /// The names in its `#pragma pop_macro` lines.
    pub popped_macros: Vec<String>,
    /// It may pop a macro from within another.
    pub hides_pop: bool,
    /// Including it again does nothing.
    pub guarded: bool,
    pub leading: Vec<Leading>,
    /// It holds nothing but its guard and the leading lines.
    pub only_leading: bool,
}

impl Scan {
    /// The reason is lost in storing, so the few files that have one are scanned every time.
    pub fn can_be_stored(&self) -> bool {
        self.unportable.is_none()
    }
}

pub fn scan(text: &[u8]) -> Scan {
    let text = lexer::splice(text);
    let mut reader = Reader::default();
    lexer::lines(&text, |line| reader.line(line));
    reader.finish()
}

/// The macros that a text defines or undefines, on any condition.
pub fn changed_macros(text: &[u8]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    lexer::lines(&lexer::splice(text), |line| {
        if let [Mark(b'#'), Word(b"define" | b"undef"), Word(name), ..] = line {
            names.insert(string(name));
        }
    });
    names
}

/// The words in all the conditions of a text, if `word` stands under any of them.
pub fn conditions_if_around(text: &[u8], word: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut depth = 0usize;
    let mut is_conditional = false;
    lexer::lines(&lexer::splice(text), |line| {
        let condition = match line {
            [Mark(b'#'), Word(b"if" | b"ifdef" | b"ifndef"), rest @ ..] => {
                depth += 1;
                rest
            }
            [Mark(b'#'), Word(b"elif"), rest @ ..] => rest,
            [Mark(b'#'), Word(b"endif"), ..] => {
                depth = depth.saturating_sub(1);
                &[]
            }
            _ => {
                is_conditional |= depth > 0 && line.contains(&Word(word.as_bytes()));
                &[]
            }
        };
        for token in condition {
            if let Word(name) = token {
                names.insert(string(name));
            }
        }
    });
    if !is_conditional {
        names.clear();
    }
    names
}

#[derive(Default)]
struct Reader {
    scan: Scan,
    guard: Guard,
    preamble: Preamble,
}

impl Reader {
    fn line(&mut self, line: &[Token]) {
        match line {
            [
                Mark(b'#'),
                Word(b"pragma"),
                Word(verb @ (b"push_macro" | b"pop_macro")),
                Mark(b'('),
                Text(name),
                Mark(b')'),
            ] => {
                if *verb == b"push_macro" {
                    self.scan.pushed_macros.push(string(name));
                } else {
                    self.scan.popped_macros.push(string(name));
                }
            }
            _ => self.tokens(line),
        }
        let (directive, rest): (&[u8], _) = match line {
            [Mark(b'#'), Word(directive), rest @ ..] => (directive, rest),
            _ => (b"", line),
        };
        let once = matches!((directive, rest), (b"pragma", [Word(b"once")]));
        if once && self.guard.is_unconditional() {
            self.scan.guarded = true;
            return;
        }
        let part_of_guard = self.guard.follow(directive, rest);
        self.preamble.has_ended |= self.guard.began_with_condition;
        let mut leading = None;
        match (directive, rest) {
            (b"define", [Word(name), body @ ..]) => {
                let body = match body {
                    [] if !part_of_guard => Some(String::new()),
                    [Word(number)] if !part_of_guard && number[0].is_ascii_digit() => {
                        Some(string(number))
                    }
                    _ => None,
                };
                leading = Some(Leading::Define(string(name), body));
            }
            _ if lexer::is_include(directive) => {
                match rest.first().and_then(|name| include(directive, name)) {
                    Some(include) => {
                        self.scan.includes.push(include.clone());
                        leading = (directive == b"include" && rest.len() == 1)
                            .then_some(Leading::Include(include));
                    }
                    None => self.scan.computed = true,
                }
            }
            _ => {}
        }
        match leading {
            _ if part_of_guard && leading.is_none() => {}
            Some(leading) => self.preamble.add(leading),
            None => self.preamble.add_other(directive, rest),
        }
    }

    fn tokens(&mut self, line: &[Token]) {
        for (index, token) in line.iter().enumerate() {
            match *token {
                Word(b"__BASE_FILE__" | b"__INCLUDE_LEVEL__") => {
                    self.scan.unportable = Some("asks which file includes it");
                }
                Word(word) if lexer::is_query(word) => {
                    if let [Mark(b'('), name, ..] = &line[index + 1..] {
                        self.scan.includes.extend(include(word, name));
                    }
                }
                Word(word) => self.pragma_word(word, line[..index].last() == Some(&Word(b"clang"))),
                // It may be the argument of `_Pragma`.
                Text(text) => {
                    let text = text.trim_ascii_start();
                    let after_clang = text.strip_prefix(b"clang ");
                    let words = after_clang.unwrap_or(text).trim_ascii_start();
                    let first = words.split(|byte| b" (".contains(byte)).next();
                    self.pragma_word(first.unwrap_or(words), after_clang.is_some());
                }
                _ => {}
            }
        }
    }

    /// Looks for the words that a macro could turn into a pragma.
    fn pragma_word(&mut self, word: &[u8], follows_clang: bool) {
        match word {
            b"push_macro" => self.scan.unportable = Some("pushes a macro from within another"),
            b"pop_macro" => self.scan.hides_pop = true,
            b"deprecated" | b"final" | b"restrict_expansion" if follows_clang => {
                self.scan.unportable = Some("has a pragma that warns of a macro's use");
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Scan {
        self.scan.guarded |= self.guard.is_closed();
        self.scan.only_leading = !self.preamble.has_ended;
        self.scan.leading = self.preamble.lines;
        self.scan
    }
}

fn include(verb: &[u8], token: &Token) -> Option<Include> {
    let is_next = verb.ends_with(b"_next");
    match token {
        Text(name) => Some(Include {
            name: string(name),
            quoted: true,
            is_next,
        }),
        Angled(name) => Some(Include {
            name: string(name),
            quoted: false,
            is_next,
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        scan(text.as_bytes())
            .includes
            .into_iter()
            .map(|include| include.name)
            .collect()
    }

    #[test]
    fn headers_are_found_wherever_the_preprocessor_would() {
        let text = "\u{feff}# /* */ inc\\\nlude <a//b.h>\r\n// #include <no.h>\nint n = 1'0; /*\n\
                    #include <no.h> */\n#error don't\n#if __has_include ( \"c.h\" )\n\
                    auto s = R\"x(\n#include <no.h>)\" /*)x\";\n%:include_next <d.h>\n";
        assert_eq!(names(text), ["a//b.h", "c.h", "d.h"]);
    }

    #[test]
    fn a_pushed_macro_is_either_named_or_refused() {
        let plain = scan(b"#pragma push_macro(\"A\")");
        assert_eq!(
            (plain.pushed_macros, plain.unportable),
            (vec!["A".into()], None)
        );
        assert!(
            scan(br#"_Pragma("push_macro(\"A\")")"#)
                .unportable
                .is_some()
        );
        assert!(
            scan(b"#define SAVE(x) PRAGMA(push_macro(#x))")
                .unportable
                .is_some()
        );
    }

    #[test]
    fn hostile_sources() {
        let samples = [
            "#pragma once\n#include <a/b.h> // c\n#if __has_include(\"d\")\n#define E(x) x##1 \\\n 'f'\n#endif\nR\"g(h)g\" /* i */ 1'0",
            "#ifndef G\n#define G\n#include \"a\"\n_Pragma(\"pop_macro(\\\"b\\\")\") asm(\"c\");\n#endif\n.include \"d\\n\"\n",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let found = scan(bytes);
            crate::inputs::text::words::add_words(bytes, &mut Default::default());
            changed_macros(bytes);
            // Nothing that follows can hide an include.
            let first = scan(&[b"#include <first>\n", bytes].concat());
            assert!(first.includes.iter().any(|include| include.name == "first"));
            !found.includes.is_empty()
        });
    }
}
