//! Refuses a manifest that would take too much memory, before that memory is asked for.
//!
//! A failed allocation aborts the process, and a short manifest can need a great deal: the parser
//! keeps about a kilobyte for each table, and variants and shared flags multiply what is written.
//! The sizes here are estimates from above.

use hipkiln_jobs::format_size;
use toml_parser::lexer::TokenKind;

use super::variants::Variants;
use crate::request::module::{Flags, Input};

/// Five for each module of the largest manifest.
const MOST_VALUES: u64 = 10_000_000;
const MOST_BYTES: u64 = 8 << 30;
/// The system is asked for this much more than is needed, so that it is seldom asked.
const STEP_BYTES: u64 = 32 << 20;

const TOKEN_BYTES: u64 = 72;
const VALUE_BYTES: u64 = 200;
const ARRAY_BYTES: u64 = 300;
const TABLE_BYTES: u64 = 1800;
/// What a `String` and its allocation take beside the text.
const STRING_BYTES: u64 = 56;
/// What a module takes with its name, apart from its variant, flags and command.
const MODULE_BYTES: u64 = 400;
/// What a parsed pattern takes, and what each of its characters adds.
const PATTERN_BYTES: u64 = 128;
const PATTERN_CHARACTER_BYTES: u64 = 40;

/// Counts memory that is about to be used.
#[derive(Default)]
pub(super) struct Budget {
    used: u64,
    available: u64,
}

impl Budget {
    /// Fails if `bytes` more would pass the limit, or are more than the system gives.
    pub fn spend(&mut self, bytes: u64) -> Result<(), String> {
        self.used = self.used.saturating_add(bytes);
        if self.used > MOST_BYTES {
            return self.refuse(&format!("over the limit of {}", format_size(MOST_BYTES)));
        }
        if self.used > self.available {
            if !can_allocate(bytes + 2 * STEP_BYTES) {
                return self.refuse("more than this process may have");
            }
            self.available = self.used + STEP_BYTES;
        }
        Ok(())
    }

    fn refuse(&self, cause: &str) -> Result<(), String> {
        Err(format!(
            "the manifest needs about {} of memory, which is {cause}; split it, or move long \
             lists of flags and values into a header",
            format_size(self.used)
        ))
    }
}

/// The memory is never touched, so asking costs only address space, and only for a moment.
fn can_allocate(bytes: u64) -> bool {
    let Ok(bytes) = usize::try_from(bytes) else {
        return false;
    };
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(&trial);
    granted
}

/// What a copy of these strings takes.
pub(super) fn of_strings<'a>(strings: impl IntoIterator<Item = &'a String>) -> u64 {
    strings
        .into_iter()
        .map(|text| text.len() as u64 + STRING_BYTES)
        .sum()
}

/// What a copy of these flags takes.
pub(super) fn of_flags(flags: &Flags) -> u64 {
    let mut bytes = of_strings(&flags.words);
    if let Some(pattern) = &flags.only {
        bytes += PATTERN_BYTES + PATTERN_CHARACTER_BYTES * pattern.as_str().len() as u64;
    }
    bytes
}

/// The most that one variant of a module takes, once its name and command are filled in.
pub(super) fn of_variant(name: &String, input: &Input, variants: &Variants) -> u64 {
    let mut templates = vec![name];
    let mut bytes = MODULE_BYTES;
    if let Input::Generator(generator) = input {
        templates.extend(&generator.command);
        bytes += of_strings(&generator.env);
    }
    let mut longest_value = 0;
    for axis in &variants.0 {
        let value = of_strings(axis.values.iter().max_by_key(|value| value.len()));
        longest_value = longest_value.max(value);
        bytes += axis.name.len() as u64 + value;
    }
    let placeholders: usize = templates.iter().map(|text| text.matches('{').count()).sum();
    bytes + of_strings(templates) + placeholders as u64 * longest_value
}

/// Fails if this text is too large to parse. The lexer itself allocates nothing.
pub(super) fn check_text(text: &str) -> Result<(), String> {
    // The parser starts with room for two tokens, of 24 bytes each, in every seven bytes of text.
    let mut bytes = 8 * text.len() as u64;
    let mut values = 0;
    let mut previous = TokenKind::Newline;
    for token in toml_parser::Source::new(text).lex() {
        bytes += TOKEN_BYTES;
        match (previous, token.kind()) {
            (_, TokenKind::Whitespace) => continue,
            (_, TokenKind::Equals | TokenKind::Comma) => values += 1,
            (TokenKind::Newline, TokenKind::LeftSquareBracket) => bytes += TABLE_BYTES,
            (_, TokenKind::LeftSquareBracket) => bytes += ARRAY_BYTES,
            // A dot in a key starts a table too.
            (_, TokenKind::LeftCurlyBracket | TokenKind::Dot) => bytes += TABLE_BYTES,
            _ => {}
        }
        if values > MOST_VALUES {
            return Err(format!(
                "the manifest has more than {MOST_VALUES} values; split it, or let `variants` \
                 make the combinations"
            ));
        }
        previous = token.kind();
    }
    Budget::default().spend(bytes + values * VALUE_BYTES)
}
