//! Counts what became of the HIP compiles that reached the launcher.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A summary names only this many of the reasons to pass a line through.
const MOST_REASONS: usize = 4;

/// How many command lines with HIP sources the launcher treated in each way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// All of their compiles were in the cache.
    pub hits: u64,
    /// They were compiled, at least in one pass with a precompiled header beyond clang's wrapper.
    pub precompiled: u64,
    /// They were compiled with no such header.
    pub plain: u64,
    /// They ran only front ends, which made the same as before.
    pub cut_off: u64,
    /// Their source has errors.
    pub failed: u64,
    /// They went to the compiler untouched, for each of these reasons.
    pub passed: BTreeMap<String, u64>,
    /// They were compiled, and the result of some pass could not be cached.
    pub uncacheable: u64,
}

impl Counts {
    /// The number of lines.
    pub fn total(&self) -> u64 {
        sum([
            self.hits,
            self.precompiled,
            self.plain,
            self.cut_off,
            self.uncacheable,
            self.failed,
            self.total_passed(),
        ])
    }

    fn total_passed(&self) -> u64 {
        sum(self.passed.values().copied())
    }

    /// Adds `other` to these counts.
    pub fn add(&mut self, other: Counts) {
        self.hits = sum([self.hits, other.hits]);
        self.precompiled = sum([self.precompiled, other.precompiled]);
        self.plain = sum([self.plain, other.plain]);
        self.cut_off = sum([self.cut_off, other.cut_off]);
        self.uncacheable = sum([self.uncacheable, other.uncacheable]);
        self.failed = sum([self.failed, other.failed]);
        for (reason, more) in other.passed {
            let count = self.passed.entry(reason).or_default();
            *count = sum([*count, more]);
        }
    }

    fn reasons(&self) -> String {
        let mut reasons: Vec<_> = self.passed.iter().collect();
        if let [(only, _)] = reasons[..] {
            return only.clone();
        }
        reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let mut named = Vec::new();
        for (why, count) in reasons.iter().take(MOST_REASONS) {
            named.push(format!("{why}: {count}"));
        }
        if reasons.len() > MOST_REASONS {
            named.push("and others".into());
        }
        named.join("; ")
    }
}

/// The numbers come from files that anyone may have written.
fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        let total = self.total();
        write!(f, "{total} HIP compile{}: ", plural(total))?;
        write!(f, "{} hit{}", self.hits, plural(self.hits))?;
        let passed = format!("passed through ({})", self.reasons());
        for (count, how) in [
            (self.cut_off, "cut off after the front end"),
            (self.precompiled, "with precompiled headers"),
            (self.plain, "compiled in full"),
            (self.uncacheable, "not cached"),
            (self.failed, "failed"),
            (self.total_passed(), &passed),
        ] {
            if count > 0 {
                write!(f, ", {count} {how}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_names_the_commonest_reasons() {
        let passed = |why: &str, count| Counts {
            passed: [(why.into(), count)].into(),
            ..Counts::default()
        };
        let mut counts = Counts {
            hits: 3,
            precompiled: 11,
            ..passed("-save-temps", 2)
        };
        assert_eq!(
            counts.to_string(),
            "16 HIP compiles: 3 hits, 11 with precompiled headers, 2 passed through (-save-temps)"
        );
        for (why, count) in [("a", 1), ("b", 1), ("c", 1), ("d", 2), ("d", 3)] {
            counts.add(passed(why, count));
        }
        let end = "10 passed through (d: 5; -save-temps: 2; a: 1; b: 1; and others)";
        assert!(counts.to_string().ends_with(end), "{counts}");
    }
}
