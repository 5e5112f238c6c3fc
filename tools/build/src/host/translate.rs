//! Compiles HIP that is not plain C++ without exceptions: a source with launch code, for one.
//!
//! Each compile is preprocessed first, and what only clang's HIP reads is rewritten. Whatever is
//! not recognised stays as it is, and so is a compile error.

use std::fs;

use hipkiln_engine::base::paths::contains;
use hipkiln_engine::error::Doing;
use hipkiln_engine::graph::Failure;

use super::flags::arguments;
use super::source::{Compiler, Source};
use super::tokens::{self, Token};

/// What `as_clang.h` makes of clang's attribute for g++, up to the count.
const VECTOR_ATTRIBUTE: [&str; 7] = [
    "__attribute__",
    "(",
    "(",
    "vector_size",
    "(",
    "ext_vector_type_needs_a_plain_typedef",
    "(",
];

/// Runs a command of the passes. That of a compile ends in its input, `-o` and its output.
/// `prepare` is the first to change what the preprocessor has made.
pub(super) fn run(
    command: Vec<String>,
    source: &Source,
    prepare: fn(&[u8]) -> Vec<u8>,
    compiler: &mut Compiler,
) -> Result<(), Failure> {
    let compiles = command.iter().any(|word| word == "-c" || word == "-S");
    let (true, [flags @ .., input, _, output]) = (compiles, &command[..]) else {
        // Symbols that only host code uses are weak, and would not bring their library.
        return compiler(arguments(&command, "-Wl,--no-as-needed", &[]));
    };
    let flags = arguments(flags, "-fexceptions -frtti", &[]);
    let path = source.temporary("translated.ii");
    let options = "-DHIPKILN_TRANSLATED -E";
    compiler(arguments(&flags, options, &[input, "-o", &path]))?;

    let text = fs::read(&path).doing("read", &path)?;
    fs::write(&path, rewrite(&prepare(&text))).doing("write", &path)?;
    let mut options = String::from("-x c++-cpp-output");
    // Only clang spells this line marker so, and only it objects to the preprocessor's options.
    if contains(&text, "\"<command line>\"") {
        options += " -Qunused-arguments";
    }
    compiler(arguments(&flags, &options, &[&path, "-o", output]))
}

fn rewrite(text: &[u8]) -> Vec<u8> {
    let mut tokens = tokens::split(text);
    for at in 1..tokens.len() {
        if is_triple(&tokens[at..], "<") && !tokens[at - 1].is("operator") {
            rewrite_launch(&mut tokens[at..]);
        } else if starts_with(&tokens[at..], &VECTOR_ATTRIBUTE) {
            rewrite_vector(&mut tokens, at);
        }
    }
    tokens::join(&tokens)
}

/// Makes `k<<<grid, block>>>(x)` into `k(x), __hipPushCallConfiguration(grid, block)`. That
/// instantiates the same kernel, and cannot be linked into one.
fn rewrite_launch(tokens: &mut [Token]) -> Option<()> {
    let end = find_outside_brackets(tokens, 3, |rest| {
        is_triple(rest, ">") && starts_with(&rest[3..], &["("])
    })?;
    let last = closing(tokens, end + 4)?;
    let configuration = tokens::take(&mut tokens[3..end]);
    tokens::take(&mut tokens[..end + 3]);
    let call = b"), (void)__hipPushCallConfiguration(";
    tokens[last].set([call, &configuration[..], b")"].concat());
    Some(())
}

/// Makes the type of a `typedef` or a `using` with the attribute at `at` into an `ExtVector`.
fn rewrite_vector(tokens: &mut [Token], at: usize) -> Option<()> {
    let count_start = at + VECTOR_ATTRIBUTE.len();
    let count_end = closing(tokens, count_start)?;
    if !starts_with(&tokens[count_end..], &[")"; 4]) {
        return None;
    }
    let attribute = at..count_end + 4;
    let starts_type = |token: &Token| token.is("typedef") || token.is("=");
    let start = tokens[..at]
        .iter()
        .rposition(|token| starts_type(token) || token.is(";"))?;
    let semicolon = find_outside_brackets(tokens, attribute.end, |rest| rest[0].is(";"))?;
    let end = if tokens[start].is("typedef") {
        // The name is the last token but for the attribute.
        (start + 1..semicolon).rfind(|at| !attribute.contains(at))?
    } else if start >= 2 && tokens[start].is("=") && tokens[start - 2].is("using") {
        semicolon
    } else {
        return None;
    };
    let count = tokens::take(&mut tokens[count_start..count_end]);
    tokens::take(&mut tokens[attribute]);
    let element = tokens::take(&mut tokens[start + 1..end]);
    let keyword = tokens[start].text.to_vec();
    let name = b" ::hipkiln::ExtVector<";
    tokens[start].set([&keyword[..], name, &element, b", (", &count, b")> "].concat());
    Some(())
}

fn starts_with(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.len() >= texts.len() && tokens.iter().zip(texts).all(|(token, text)| token.is(text))
}

/// Whether the tokens start with three of these, and nothing between them.
fn is_triple(tokens: &[Token], text: &str) -> bool {
    starts_with(tokens, &[text; 3]) && tokens[1].before.is_empty() && tokens[2].before.is_empty()
}

/// The parenthesis that closes what starts at `from`.
fn closing(tokens: &[Token], from: usize) -> Option<usize> {
    find_outside_brackets(tokens, from, |rest| rest[0].is(")"))
}

/// The first place in this statement at which the rest of the tokens `matches`.
fn find_outside_brackets(
    tokens: &[Token],
    from: usize,
    matches: impl Fn(&[Token]) -> bool,
) -> Option<usize> {
    let mut depth = 0usize;
    for at in from..tokens.len() {
        if depth == 0 && matches(&tokens[at..]) {
            return Some(at);
        }
        match &*tokens[at].text {
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" => depth = depth.checked_sub(1)?,
            b";" if depth == 0 => return None,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str) -> String {
        String::from_utf8(rewrite(text.as_bytes())).unwrap()
    }

    #[test]
    fn a_launch_becomes_a_call_on_the_same_lines() {
        assert_eq!(
            rewritten("k<A<1>><<<n>>1,\n# 7 \"k.hip\"\nf<g<1>>(1'0)>>>(x, ')');"),
            "k<A<1>>\n# 7 \"k.hip\"\n(x, ')'), \
             (void)__hipPushCallConfiguration(n>>1, f<g<1>>(1'0));"
        );
    }

    #[test]
    fn what_only_looks_like_a_launch_stays() {
        for text in [
            r#"puts("\"k<<<1, 1>>>()");"#,
            r#"puts(R"x()" k<<<1, 1>>>() )x");"#,
            "operator<<<A<B<int>>>(a, b);",
            "#pragma k<<<1, 1>>>()\n",
            "k<<<1, 1; a<b<c<d>>>();",
            "k<<<1, 1>>>(",
            "R\"",
        ] {
            assert_eq!(rewritten(text), text);
        }
    }

    #[test]
    fn hostile_launch_code() {
        let attribute = VECTOR_ATTRIBUTE.concat() + "4))))";
        let samples = [
            "# 1 \"k.hip\"\nf() { k<A<1>><<<g(1'0), 2>>>(R\"x()\")x\", '\\''); }".into(),
            format!("typedef {attribute}; typedef T v {attribute};\nusing w = T {attribute};"),
        ];
        hipkiln_hostile::check(&samples, |text| {
            assert_eq!(tokens::join(&tokens::split(text)), text);
            rewrite(text) != text
        });
    }

    #[test]
    fn only_a_typedef_becomes_a_vector() {
        let attribute = VECTOR_ATTRIBUTE.concat() + "N))))";
        let words = |text: &str| rewritten(&text.replace('@', &attribute)).replace(' ', "");
        for text in ["typedef T v @;", "typedef T @ v;", "typedef @ T v;"] {
            assert_eq!(words(text), "typedef::hipkiln::ExtVector<T,(N)>v;");
        }
        assert_eq!(
            words("using v = T @;"),
            "usingv=::hipkiln::ExtVector<T,(N)>;"
        );
        assert!(words("typedef T t; T @ x;").contains("needs_a_plain_typedef"));
    }
}
