//! Turns C++ names into Rust's.

use std::collections::HashSet;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub \
    ref return static struct trait true try type typeof unsafe unsized use virtual where while \
    yield";

/// These cannot be names even behind `r#`.
const NEVER: [&str; 5] = ["_", "self", "Self", "super", "crate"];

/// What a generated module names itself, or takes from the prelude.
const RESERVED: &str = "hipkiln Kernels SYMBOLS LIBRARY load Into Ok Err Some None bool usize \
    i8 i16 i32 i64 u8 u16 u32 u64 f32 f64";

/// Joins the words of a name with underscores, so that `ns::add<float>` gives `ns_add_float`.
pub(super) fn identifier(name: &str) -> String {
    let words: Vec<&str> = name
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("_");
    if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        format!("r#{name}")
    } else if NEVER.contains(&&*name) {
        format!("{name}_")
    } else if name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        name
    } else {
        format!("n{name}")
    }
}

/// A module named `hipkiln` would hide the crate from the very call that includes it.
pub(in crate::bindings) fn module_name(name: &str) -> String {
    let mut scope = Scope::default();
    scope.add("hipkiln");
    scope.add(name)
}

/// `rms_norm` gives `RmsNorm`.
pub(super) fn capitalised(name: &str) -> String {
    let mut result = String::new();
    for word in name.split(|c: char| !c.is_alphanumeric()) {
        let mut letters = word.chars();
        if let Some(first) = letters.next() {
            result.extend(first.to_uppercase());
        }
        result.extend(letters);
    }
    result
}

/// The names that are in use in one place.
#[derive(Clone, Default)]
pub(super) struct Scope(HashSet<String>);

impl Scope {
    pub fn of_module() -> Scope {
        Scope(RESERVED.split(' ').map(Into::into).collect())
    }

    /// A new name, which has as many underscores at its end as that takes.
    pub fn add(&mut self, wanted: &str) -> String {
        let mut name = identifier(wanted);
        while !self.0.insert(name.clone()) {
            name = format!("{}_", name.trim_start_matches("r#"));
        }
        name
    }
}
