//! Finds out from the preprocessor whether a compile expands the date or the time.
//!
//! Those macros are redefined as a call with too many arguments. That is an error wherever it is
//! expanded, also through `##`, and no option or pragma silences it. A compile that trips over it
//! is repeated without, and is not cached.

use crate::clang::flags::define_name;

const TRIPWIRE: &str = "__hipkiln_clock";

/// The options to add to a compiler's line of these words.
pub fn tripwire<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut macros = vec!["__DATE__", "__TIME__", "__TIMESTAMP__"];
    for word in words {
        // These make them constants, which the key covers.
        if word == "-source-date-epoch" {
            return Vec::new();
        }
        macros.retain(|name| *name != define_name(word.trim_start_matches("-D")));
    }
    let mut options = vec![
        "-Wno-builtin-macro-redefined".into(),
        format!("-D{TRIPWIRE}()="),
    ];
    options.extend(
        macros
            .iter()
            .map(|name| format!("-D{name}={TRIPWIRE}(0,0)")),
    );
    options
}

/// Whether a compile that printed this has met the tripwire.
pub fn has_tripped(printed: &str) -> bool {
    printed.contains(TRIPWIRE)
}
