//! Patterns of targets, such as `gfx9*`, which limit a module or a flag to some of them.

use std::sync::LazyLock;

use crate::{Processor, Target};

/// A target's name, or one with `*`, `?` and `[…]` as in a shell.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetPattern(glob::Pattern);

impl TargetPattern {
    /// One that could never match is a mistake, as it would drop a module or a flag.
    pub fn parse(text: &str) -> Result<TargetPattern, String> {
        if let Ok(target) = text.parse() {
            return Ok(TargetPattern::of(target));
        }
        let text = text.to_ascii_lowercase();
        let pattern = glob::Pattern::new(&text)
            .map_err(|error| format!("`{text}` is not a pattern: {}", error.msg))?;
        let pattern = TargetPattern(pattern);
        if !KNOWN_TARGETS.iter().any(|&it| pattern.matches(it)) {
            return Err(format!(
                "`{text}` matches no target; write one such as gfx90a, or a pattern such as gfx11*"
            ));
        }
        Ok(pattern)
    }

    /// The pattern that is a target's name.
    pub fn of(target: Target) -> TargetPattern {
        let name = glob::Pattern::escape(&target.to_string());
        TargetPattern(glob::Pattern::new(&name).expect("escaped text is a pattern"))
    }

    /// Its text, which parses back.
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

    /// Whether it matches any target whose code runs on this device.
    pub fn serves(&self, device: Target) -> bool {
        let mut targets = KNOWN_TARGETS.clone();
        targets.extend(self.as_str().parse::<Target>());
        targets.push(device);
        targets.retain(|code| code.fit(device).is_some());
        targets.into_iter().any(|code| self.matches(code))
    }
}

/// `host`, then AMD's targets with at most one feature, and then NVIDIA's. The newest come first.
pub static KNOWN_TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    let mut targets = vec![Target::Host];
    for processor in Processor::known().into_iter().rev() {
        for feature in ["", ":xnack+", ":xnack-", ":sramecc+", ":sramecc-"] {
            targets.extend(format!("{processor}{feature}").parse::<Target>());
        }
    }
    targets.extend((50..130).rev().map(Target::Cuda));
    targets
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_serves_the_devices_that_could_run_one_of_its_targets() {
        for (pattern, device, serves) in [
            ("gfx9*", "host", false),
            ("gfx9*", "gfx1100", false),
            ("gfx9*", "gfx90a:sramecc+:xnack-", true),
            ("gfx11-generic", "gfx1102", true),
            ("gfx90a:xnack+", "gfx90a:sramecc+:xnack-", false),
            ("sm_8*", "sm_90", true),
            ("sm_8*", "sm_75", false),
        ] {
            let pattern = TargetPattern::parse(pattern).unwrap();
            assert_eq!(pattern.serves(device.parse().unwrap()), serves, "{device}");
        }
    }
}
