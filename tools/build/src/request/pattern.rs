//! Patterns of targets, such as `gfx9*`, which limit a module or a flag to some of them.

use hipkiln_engine::error::{Error, Result};
use hipkiln_object::{Processor, Target};

#[derive(Clone)]
pub(crate) struct TargetPattern(glob::Pattern);

impl TargetPattern {
    /// One that could never match is a mistake, as it would drop a module or a flag.
    pub fn parse(text: &str) -> Result<TargetPattern> {
        if let Ok(target) = text.parse() {
            return Ok(TargetPattern::of(target));
        }
        let text = text.to_ascii_lowercase();
        let pattern = glob::Pattern::new(&text)
            .map_err(|error| Error::Usage(format!("`{text}` is not a pattern: {}", error.msg)))?;
        if !matches_some_target(&pattern) {
            return Err(Error::Usage(format!(
                "`{text}` matches no target; write one such as gfx90a, or a pattern such as gfx11*"
            )));
        }
        Ok(TargetPattern(pattern))
    }

    /// The pattern that is a target's name.
    pub fn of(target: Target) -> TargetPattern {
        let name = glob::Pattern::escape(&target.to_string());
        TargetPattern(glob::Pattern::new(&name).expect("escaped text is a pattern"))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// A processor's name also stands for that processor with any features.
    pub fn matches(&self, target: Target) -> bool {
        if self.0.matches(&target.to_string()) {
            return true;
        }
        match target.amd() {
            Some(amd) => self.0.matches(&amd.processor.to_string()),
            None => false,
        }
    }
}

fn matches_some_target(pattern: &glob::Pattern) -> bool {
    for processor in Processor::known() {
        for feature in ["", ":xnack+", ":xnack-", ":sramecc+", ":sramecc-"] {
            if pattern.matches(&format!("{processor}{feature}")) {
                return true;
            }
        }
    }
    pattern.matches("host") || (50..130).any(|version| pattern.matches(&format!("sm_{version}")))
}
