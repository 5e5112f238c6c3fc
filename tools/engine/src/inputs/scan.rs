//! What a source or header could do, read from its text alone.
//!
//! Conditions are not evaluated, so every answer errs towards "it might".

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::assembly;
use super::guard::Guard;
use super::leading::{Include, Leading, Preamble};
use super::lexer::{self, Token, Token::*, string};

const READS_FROM_ASSEMBLY: &str = "includes a file from inline assembly";
const ANNOTATES_MACRO: &str = "has a pragma that warns of a macro's use";

/// Scans are kept in the cache, so a change to what they find needs a new cache format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    /// Every header that is named, whether to include it or to ask if it exists.
    pub includes: Vec<Include>,
    /// It has an `#include` whose name comes from a macro.
    pub computed: bool,
    /// Quoted names that a macro asks `__has_include` about.
    pub queries_in_macros: Vec<String>,
    /// Why a compile that reads it cannot be cached.
    #[serde(skip)]
    pub uncacheable: Option<&'static str>,
    /// Something in it that acts otherwise in a precompiled header, and that no trial can show.
    #[serde(skip)]
    pub unportable: Option<&'static str>,
    /// The names in its `#pragma push_macro` lines.
    pub pushed_macros: Vec<String>,
    /// The names in its `#pragma pop_macro` lines.
    pub popped_macros: Vec<String>,
    /// It may pop a macro from within another.
    pub hides_pop: bool,
    /// It may have `#pragma once` or `#import`, which go by the identity of a file.
    pub once: bool,
    /// Including it again does nothing.
    pub guarded: bool,
    pub leading: Vec<Leading>,
    /// It holds nothing but its guard and the leading lines.
    pub only_leading: bool,
    /// It may have a pragma about a warning that the back end gives.
    pub names_back_end_warning: bool,
}

impl Scan {
    /// The two reasons are lost in storing, so the few files that have one are scanned every time.
    pub fn can_be_stored(&self) -> bool {
        self.uncacheable.is_none() && self.unportable.is_none()
    }
}

pub fn scan(text: &[u8]) -> Scan {
    let text = lexer::splice(text);
    let mut reader = Reader::default();
    lexer::lines(&text, |line| reader.line(line));
    Scan {
        names_back_end_warning: names_back_end_warning(&text),
        ..reader.finish()
    }
}

pub fn names_back_end_warning(text: &[u8]) -> bool {
    const WARNINGS: [&str; 6] = [
        "pass-failed",
        "inline-asm",
        "backend-plugin",
        "attribute-warning",
        "source-mgr",
        "frame-larger-than",
    ];
    memchr::memmem::find_iter(text, "-W").any(|at| {
        let line = text[..at].rsplit(|&byte| byte == b'\n').next();
        let name = &text[at + 2..];
        // Headers often silence everything, which cannot make a silent back end speak.
        let silences = || line.is_some_and(|line| crate::base::paths::contains(line, "ignored"));
        WARNINGS
            .iter()
            .any(|warning| name.starts_with(warning.as_bytes()))
            || name.starts_with(b"everything") && !silences()
    })
}

/// Why a compile with this `NAME=BODY` on its command line cannot be cached, if it cannot.
pub fn uncacheable_macro(define: &str) -> Option<String> {
    let (name, body) = define.split_once('=')?;
    let scan = scan(body.as_bytes());
    let why = scan
        .uncacheable
        .or((!scan.includes.is_empty()).then_some("uses __has_include"))?;
    Some(format!("the macro {} {why}", name.trim_start_matches("-D")))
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

#[derive(Default)]
struct Reader {
    scan: Scan,
    guard: Guard,
    preamble: Preamble,
    /// The string literals since the last punctuation, joined as the compiler would join them.
    literals: Vec<u8>,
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
                let Scan {
                    pushed_macros,
                    popped_macros,
                    ..
                } = &mut self.scan;
                if *verb == b"push_macro" {
                    pushed_macros
                } else {
                    popped_macros
                }
                .push(string(name));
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
        if matches!(directive, b"if" | b"elif") {
            self.pasted_queries(rest);
        }
        match leading {
            _ if part_of_guard && leading.is_none() => {}
            Some(leading) => self.preamble.add(leading),
            None => self.preamble.add_other(directive, rest),
        }
    }

    /// In a condition, a header's name in brackets can only be for `__has_include`, however the
    /// word before it was put together.
    fn pasted_queries(&mut self, condition: &[Token]) {
        for window in condition.windows(4) {
            if let [before, Mark(b'('), name, Mark(b')')] = window {
                if !matches!(before, Word(word) if word.starts_with(b"__has_")) {
                    self.scan.includes.extend(include(b"", name));
                }
            }
        }
    }

    fn tokens(&mut self, line: &[Token]) {
        for (index, token) in line.iter().enumerate() {
            let before = &line[..index];
            let after = &line[index + 1..];
            match *token {
                Word(word) if word[0] == b'_' => self.reserved(word, before, after),
                Word(word) => self.word(word, before, after),
                Text(text) => {
                    self.word(
                        text.trim_ascii_start()
                            .split(|b| b" (".contains(b))
                            .next()
                            .unwrap_or(text),
                        &[],
                        &[],
                    );
                    let pragma = text.trim_ascii_start().strip_prefix(b"clang ");
                    if pragma.is_some_and(|rest| annotates_macro(rest.trim_ascii_start())) {
                        self.scan.unportable = Some(ANNOTATES_MACRO);
                    }
                    self.literals.extend(text);
                }
                // A `#` may make the next literal of a macro's argument.
                Mark(b'#') => {}
                _ => self.end_literals(),
            }
        }
    }

    /// Looks for the words that a macro could turn into a pragma or into assembly.
    fn word(&mut self, word: &[u8], before: &[Token], after: &[Token]) {
        let is_directive = before.last() == Some(&Mark(b'.'))
            && matches!(after.first(), Some(Word(_) | Text(_)))
            && word.eq_ignore_ascii_case(b"include");
        match word {
            b"push_macro" => self.scan.unportable = Some("pushes a macro from within another"),
            _ if before.last() == Some(&Word(b"clang")) && annotates_macro(word) => {
                self.scan.unportable = Some(ANNOTATES_MACRO)
            }
            b"pop_macro" => self.scan.hides_pop = true,
            b"once" | b"import" => self.scan.once = true,
            _ if is_directive || word.eq_ignore_ascii_case(b"incbin") => {
                self.scan.uncacheable = Some(READS_FROM_ASSEMBLY)
            }
            _ => {}
        }
    }

    fn end_literals(&mut self) {
        if self.literals.len() > 6 && !assembly::directives(&self.literals).is_empty() {
            self.scan.uncacheable = Some(READS_FROM_ASSEMBLY);
        }
        self.literals.clear();
    }

    fn reserved(&mut self, word: &[u8], before: &[Token], after: &[Token]) {
        match word {
            b"__BASE_FILE__" | b"__INCLUDE_LEVEL__" => {
                self.scan.unportable = Some("asks which file includes it")
            }
            _ if lexer::is_query(word) => {
                match (before, after.get(1).and_then(|name| include(word, name))) {
                    (_, Some(include)) if after[0] == Mark(b'(') => {
                        if include.quoted && before.get(1) == Some(&Word(b"define")) {
                            self.scan.queries_in_macros.push(include.name.clone());
                        }
                        self.scan.includes.push(include);
                    }
                    (
                        [
                            Mark(b'#'),
                            Word(b"define" | b"undef" | b"ifdef" | b"ifndef" | b"endif"),
                        ],
                        _,
                    )
                    | ([.., Word(b"defined")] | [.., Word(b"defined"), Mark(b'(')], _) => {}
                    _ => self.scan.uncacheable = Some("passes a macro to __has_include"),
                }
            }
            _ => {}
        }
    }

    fn finish(mut self) -> Scan {
        self.end_literals();
        if self
            .scan
            .includes
            .iter()
            .any(|include| include.name.contains('\u{fffd}'))
        {
            self.scan.uncacheable = Some("names a header that is not UTF-8");
        }
        self.scan.guarded |= self.guard.is_closed();
        self.scan.only_leading = !self.preamble.has_ended;
        self.scan.leading = self.preamble.lines;
        self.scan
    }
}

/// Whether this follows `#pragma clang` in a pragma that warns of a macro's use.
fn annotates_macro(text: &[u8]) -> bool {
    ["deprecated", "final", "restrict_expansion"]
        .iter()
        .any(|verb| text.starts_with(verb.as_bytes()))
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
    fn what_no_key_can_cover_is_uncacheable() {
        let is_uncacheable = |text: &str| scan(text.as_bytes()).uncacheable.is_some();
        assert!(is_uncacheable("#if __has_include(NAME)"));
        assert!(is_uncacheable("#define HAS __has_include"));
        assert!(is_uncacheable("asm(\".incbin \\\"x\\\"\");"));
        assert!(is_uncacheable("ASM(.incbin \"x\") ") && is_uncacheable("ASM(.include NAME)"));
        assert!(is_uncacheable("asm(\".incl\"\n\"ude \" #name);"));
        assert!(!is_uncacheable("options.include = filter.include(name);"));
        assert!(uncacheable_macro("HAS=__has_include(<o.h>)").is_some());
        assert!(!is_uncacheable(
            "#ifndef __has_include\n#define __has_include(x) 0\n#endif // __TIME__"
        ));
        assert!(!is_uncacheable(
            "#if defined(__has_include) && __has_include(<a>)\nf(\"a.includes\");"
        ));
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
            crate::inputs::words::add_words(bytes, &mut Default::default());
            changed_macros(bytes);
            assembly::directives(bytes);
            // Nothing that follows can hide an include.
            let first = scan(&[b"#include <first>\n", bytes].concat());
            assert!(first.includes.iter().any(|include| include.name == "first"));
            !found.includes.is_empty()
        });
    }
}
