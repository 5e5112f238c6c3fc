//! Empties the functions of a preprocessed source, so that the types of its kernels can be read
//! although only a GPU's compiler could translate their bodies.

use std::collections::HashSet;

use hipkiln_engine::base::paths::contains;

use super::source::MAIN_FILE;
use super::tokens::{self, Token};

/// The flag of a compile whose code is never launched, and so may lose its bodies.
pub const SIGNATURES: &str = "-DHIPKILN_SIGNATURES";

/// The words whose parentheses hold no parameters.
const NO_FUNCTIONS: [&str; 4] = ["__attribute__", "alignas", "decltype", "sizeof"];

/// What has been seen of a declaration.
#[derive(Default)]
struct Declaration {
    has_parameters: bool,
    has_trailing_type: bool,
    /// A type may be computed by it.
    is_constexpr: bool,
}

pub(super) fn empty_functions(text: &[u8]) -> Vec<u8> {
    let mut tokens = tokens::split(text);
    let is_users = users_tokens(&tokens);
    let mut declaration = Declaration::default();
    let mut at: usize = 0;
    while at < tokens.len() {
        let last = &tokens[at.saturating_sub(1)];
        match &*tokens[at].text {
            b"(" => {
                declaration.has_parameters |= !NO_FUNCTIONS.iter().any(|word| last.is(word));
                at = partner(&tokens, at, "(", ")");
            }
            b">" if last.is("-") => declaration.has_trailing_type = true,
            b"constexpr" | b"consteval" => declaration.is_constexpr = true,
            b"{" if declaration.has_parameters => {
                let ends_head = [")", "}", "const", "noexcept", "override", "&"];
                let is_body = ends_head.iter().any(|it| last.is(it));
                let end = partner(&tokens, at, "{", "}");
                if is_body || declaration.has_trailing_type {
                    if is_users[at] && !declaration.is_constexpr && at < end {
                        empty(&mut tokens[at + 1..end]);
                    }
                    declaration = Declaration::default();
                    at = end;
                } else if is_initialiser(&tokens[end..]) {
                    at = end;
                } else {
                    declaration = Declaration::default();
                }
            }
            b"{" | b"}" | b";" => declaration = Declaration::default(),
            _ => {}
        }
        at += 1;
    }
    tokens::join(&tokens)
}

/// Whether the brace that these tokens start with ends a member's value in a constructor's head.
fn is_initialiser(tokens: &[Token]) -> bool {
    tokens.get(1).is_some_and(|it| it.is(",") || it.is("{"))
}

/// The bracket that closes the one at `from`, or else the last token.
fn partner(tokens: &[Token], from: usize, open: &str, close: &str) -> usize {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate().skip(from) {
        depth += i64::from(token.is(open)) - i64::from(token.is(close));
        if depth == 0 {
            return at;
        }
    }
    tokens.len() - 1
}

fn empty(tokens: &mut [Token]) {
    for token in tokens {
        token.set("");
        // It would have no loop to apply to.
        if contains(token.before, "pragma") {
            token.before = b"\n";
        }
    }
}

/// For each token, whether it is from the source or its own headers, by the line markers.
fn users_tokens(tokens: &[Token]) -> Vec<bool> {
    let mut system_files = HashSet::new();
    let mut is_users = false;
    let mut all = Vec::new();
    for token in tokens {
        for line in token.before.split(|&byte| byte == b'\n') {
            let parts: Vec<&[u8]> = line.split(|&byte| byte == b'"').collect();
            let [[b'#', b' ', ..], file, flags] = parts[..] else {
                continue;
            };
            // g++ also marks what a system header's macro expands to, but not as entering a file.
            if flags.starts_with(b" 1 3") {
                system_files.insert(file);
            }
            is_users = !system_files.contains(file) && !file.ends_with(MAIN_FILE.as_bytes());
        }
        all.push(is_users);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn emptied(text: &str) -> String {
        let text = empty_functions(format!("# 1 \"k.hip\"\n{text}").as_bytes());
        let text = String::from_utf8(text).unwrap();
        text.lines().filter(|it| !it.starts_with('#')).collect()
    }

    #[test]
    fn every_kind_of_function_loses_its_body() {
        for text in [
            "namespace n {template<class T> void k(T a={1}){@}}",
            "struct __attribute__((aligned(8))) S{int a,b;S():a{1},b{2}{@}int f()const{@}};",
            "template<int N=(1)> struct S:B<N>{int a;auto f()->T<N>{@}};",
            "void f(){\n#pragma unroll\n@}",
        ] {
            let full = text.replace('@', "if(x){asm(\"}\");}");
            let bare = text.replace("\n#pragma unroll\n", "").replace('@', "");
            assert_eq!(emptied(&full), bare);
        }
    }

    #[test]
    fn what_a_type_may_rest_on_stays() {
        for text in [
            "constexpr int size(int n){if(n){return 2;}return 1;}",
            "enum E:decltype(1){A=f(2),B};int x[]={f(1),2};",
            "struct alignas(8){int a;}s;",
            "void f(){",
        ] {
            assert_eq!(emptied(text), text);
        }
        let header = "# 1 \"cmath\" 1 3\nint f(){return 1;}\n# 2 \"k.hip\" 2\nint g(){return 2;}";
        assert_eq!(emptied(header), "int f(){return 1;}int g(){ }");
    }
}
