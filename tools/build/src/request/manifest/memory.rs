//! Refuses a manifest that would take too much memory, before that memory is asked for.
//!
//! A failed allocation aborts the process, and a short manifest can need a great deal: the parser
//! keeps about a kilobyte for each table, and variants and shared flags multiply what is written.
//! The sizes here are estimates from above.

use hipkiln_jobs::format_size;
use toml_parser::lexer::TokenKind;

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
        let cause = if self.used > MOST_BYTES {
            format!("over the limit of {}", format_size(MOST_BYTES))
        } else if self.used <= self.available {
            return Ok(());
        } else if can_allocate(bytes + 2 * STEP_BYTES) {
            self.available = self.used + STEP_BYTES;
            return Ok(());
        } else {
            "more than this process may have".into()
        };
        Err(format!(
            "the manifest needs about {} of memory, which is {cause}; split it, or move long lists \
             of flags and values into a header",
            format_size(self.used)
        ))
    }
}

/// The memory is never touched, so asking costs only address space, and only for a moment.
fn can_allocate(bytes: u64) -> bool {
    let mut trial = Vec::<u8>::new();
    let granted = usize::try_from(bytes).is_ok_and(|bytes| trial.try_reserve_exact(bytes).is_ok());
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
