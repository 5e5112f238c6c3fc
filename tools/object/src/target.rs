//! What code is built for: an AMDGPU target id, an NVIDIA architecture or the host.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::str::FromStr;

use crate::Processor;

/// What a piece of code is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Target {
    /// An AMD GPU.
    Amd(AmdTarget),
    /// `amdgcnspirv`: SPIR-V, from which HIP's runtime generates code for any AMD GPU.
    Spirv,
    /// PTX for an NVIDIA GPU: `Cuda(90)` is `sm_90`.
    Cuda(u16),
    /// The CPU.
    Host,
}

/// An AMDGPU target id, such as `gfx90a:sramecc+:xnack-`.
///
/// A feature that is `None` is left out of the id: such code runs in either mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AmdTarget {
    /// The processor.
    pub processor: Processor,
    /// Error correction in on-chip memory.
    pub sramecc: Option<bool>,
    /// Retry after a page fault.
    pub xnack: Option<bool>,
}

/// Why some text is not a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// It does not start with the name of a processor.
    #[error("`{0}` is not a target")]
    Name(String),
    /// What follows the processor is wrong.
    #[error("`{text}` is not a target: {cause}")]
    #[non_exhaustive]
    Feature {
        /// The text as given.
        text: String,
        /// What is wrong with it.
        cause: String,
        /// What was probably meant.
        likely: AmdTarget,
    },
}

impl Target {
    /// The AMDGPU target id, if this is one.
    pub fn amd(self) -> Option<AmdTarget> {
        match self {
            Target::Amd(target) => Some(target),
            _ => None,
        }
    }

    /// How well code for this target suits `device`: higher is better, and `None` cannot run.
    #[doc(hidden)]
    pub fn fit(self, device: Target) -> Option<u32> {
        match (self, device) {
            (Target::Amd(code), Target::Amd(device)) => code.fit(device),
            // The driver compiles PTX for any later GPU.
            (Target::Cuda(code), Target::Cuda(device)) if code <= device => Some(code.into()),
            _ if self == device => Some(0),
            _ => None,
        }
    }

    /// The target as the stem of a file name: each `:` becomes `-`. It parses back.
    pub fn file_stem(self) -> String {
        self.to_string().replace(':', "-")
    }
}

impl AmdTarget {
    /// The target that runs on `processor` in every mode.
    pub fn new(processor: Processor) -> AmdTarget {
        AmdTarget {
            processor,
            sramecc: None,
            xnack: None,
        }
    }

    /// How well code for this target suits `device`: higher is better, `None` cannot run.
    ///
    /// The device's own processor beats a generic one, and then more features beat fewer.
    pub fn fit(self, device: AmdTarget) -> Option<u32> {
        let mut score = if self.processor == device.processor {
            4
        } else if device.processor.generic() == Some(self.processor) {
            0
        } else {
            return None;
        };
        for (code, mode) in [(self.sramecc, device.sramecc), (self.xnack, device.xnack)] {
            match code {
                None => {}
                Some(_) if code == mode => score += 1,
                Some(_) => return None,
            }
        }
        Some(score)
    }

    /// Whether one bundle cannot hold both: they share a processor, and only one names a feature.
    pub fn conflicts_with(self, other: AmdTarget) -> bool {
        self.processor == other.processor
            && (self.sramecc.is_some() != other.sramecc.is_some()
                || self.xnack.is_some() != other.xnack.is_some())
    }

    /// Sets the features in `text`, each written as `:name+` or `-name+`.
    fn set_features(&mut self, mut text: &str) -> Result<(), String> {
        let processor = self.processor;
        while let Some(rest) = text.strip_prefix([':', '-']) {
            let end = rest
                .find(|c: char| !c.is_ascii_alphabetic())
                .unwrap_or(rest.len());
            let (name, rest) = rest.split_at(end);
            let (slot, exists) = match name {
                "xnack" => (&mut self.xnack, processor.has_xnack()),
                "sramecc" => (&mut self.sramecc, processor.has_sramecc()),
                _ => break,
            };
            if !exists {
                return Err(format!("{processor} has no {name} feature"));
            }
            if slot.is_some() {
                return Err(format!("it names {name} twice"));
            }
            *slot = Some(!rest.starts_with('-'));
            text = rest
                .strip_prefix(['+', '-'])
                .ok_or(format!("{name} needs a + or a -"))?;
        }
        match text {
            "" => Ok(()),
            _ => Err("the features are xnack and sramecc, each with a + or a -".into()),
        }
    }
}

/// By processor, and then as the ids sort: `+` before `-`.
impl Ord for AmdTarget {
    fn cmp(&self, other: &AmdTarget) -> Ordering {
        let key = |t: &AmdTarget| (t.processor, t.sramecc.map(Reverse), t.xnack.map(Reverse));
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for AmdTarget {
    fn partial_cmp(&self, other: &AmdTarget) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<AmdTarget> for Target {
    fn from(target: AmdTarget) -> Target {
        Target::Amd(target)
    }
}

impl FromStr for AmdTarget {
    type Err = TargetError;

    /// Takes any letter case, features in any order and after `-`, and a leading triple.
    fn from_str(text: &str) -> Result<AmdTarget, TargetError> {
        let lower = text.to_ascii_lowercase();
        // After LLVM 23 the architecture may be spelled with its version, as in `amdgpu9.0a`.
        let id = match lower.split_once("-amd-amdhsa-") {
            Some((start, id)) if start.ends_with("amdgcn") || start.contains("amdgpu") => id,
            _ => &lower,
        };
        let id = id.trim_start_matches("unknown").trim_start_matches('-');
        let starts = [":", "-xnack", "-sramecc"]
            .into_iter()
            .filter_map(|start| id.find(start));
        let (name, features) = id.split_at(starts.min().unwrap_or(id.len()));
        let processor = Processor::from_name(name).ok_or(TargetError::Name(text.into()))?;
        let mut target = AmdTarget::new(processor);
        match target.set_features(features) {
            Ok(()) => Ok(target),
            Err(cause) => Err(TargetError::Feature {
                text: text.into(),
                cause,
                likely: target,
            }),
        }
    }
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Target, TargetError> {
        let lower = text.to_ascii_lowercase();
        match lower.strip_prefix("sm_").map(str::parse) {
            Some(Ok(version @ 50..=999)) => Ok(Target::Cuda(version)),
            _ if lower == "amdgcnspirv" => Ok(Target::Spirv),
            _ if lower == "host" => Ok(Target::Host),
            _ => text.parse().map(Target::Amd),
        }
    }
}

impl fmt::Display for AmdTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, mode) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = mode {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Amd(target) => target.fmt(f),
            Target::Cuda(version) => write!(f, "sm_{version}"),
            Target::Spirv => f.write_str("amdgcnspirv"),
            Target::Host => f.write_str("host"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amd(text: &str) -> AmdTarget {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_become_canonical() {
        for (typed, canonical) in [
            ("GFX90A", "gfx90a"),
            ("gfx90a-xnack+", "gfx90a:xnack+"),
            ("gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"),
            ("gfx90a-sramecc--xnack-", "gfx90a:sramecc-:xnack-"),
            ("amdgcn-amd-amdhsa--gfx1100", "gfx1100"),
            ("hipv4-amdgcn-amd-amdhsa--gfx908:xnack-", "gfx908:xnack-"),
            ("gfx10-1-generic-xnack-", "gfx10-1-generic:xnack-"),
            ("hip-amdgpu9.0a-amd-amdhsa--gfx90a:xnack+", "gfx90a:xnack+"),
            ("amdgcn-amd-amdhsa-unknown-gfx1250", "gfx1250"),
            ("GFX1250-Strict-sramecc+", "gfx1250-strict:sramecc+"),
            ("SM_90", "sm_90"),
            ("Host", "host"),
        ] {
            let target: Target = typed.parse().unwrap();
            assert_eq!(target.to_string(), canonical);
            assert_eq!(target.file_stem().parse(), Ok(target));
        }
    }

    #[test]
    fn malformed_ids_are_refused() {
        for text in [
            "", "gfx", "gfx11", "gfx0130", "gfx9010", "gfx9é", "gfx+900", "sm_", "sm_9",
        ] {
            assert_eq!(text.parse::<Target>(), Err(TargetError::Name(text.into())));
        }
        for (text, meant) in [
            ("gfx1100:xnack+", "gfx1100"),
            ("gfx90a:xnack", "gfx90a:xnack+"),
            ("gfx90a:xnack-:xnack+", "gfx90a:xnack-"),
            ("gfx90a:turbo+", "gfx90a"),
        ] {
            let Err(TargetError::Feature { likely, .. }) = text.parse::<Target>() else {
                panic!("{text} was accepted");
            };
            assert_eq!(likely, amd(meant));
        }
    }

    #[test]
    fn the_most_specific_code_fits_best() {
        let device = amd("gfx906:sramecc+:xnack-");
        let fits = [
            "gfx906:sramecc+:xnack-",
            "gfx906:xnack-",
            "gfx906",
            "gfx9-generic",
        ]
        .map(|code| amd(code).fit(device).unwrap());
        assert!(fits.is_sorted_by(|a, b| a > b));
        for code in ["gfx906:xnack+", "gfx908", "gfx11-generic"] {
            assert_eq!(amd(code).fit(device), None);
        }
        assert_eq!(amd("gfx9-generic").fit(amd("gfx90a")), None);
    }

    #[test]
    fn a_generic_target_fits_its_members_only() {
        let generics = ["gfx11", "gfx11-7", "gfx12", "gfx12-5", "gfx13"];
        for (device, family) in [
            ("gfx1154", "gfx11"),
            ("gfx1170", "gfx11-7"),
            ("gfx1201", "gfx12"),
            ("gfx1251:sramecc+", "gfx12-5"),
            ("gfx1250-strict", "gfx12-5"),
            ("gfx1310", "gfx13"),
        ] {
            for generic in generics {
                let fit = amd(&format!("{generic}-generic")).fit(amd(device));
                assert_eq!(fit.is_some(), generic == family, "{generic} on {device}");
            }
        }
        assert_eq!(amd("gfx1250").fit(amd("gfx1250-strict")), None);
        assert_eq!(amd("gfx1250-strict").fit(amd("gfx1250")), None);
    }

    #[test]
    fn kfd_versions_name_processors() {
        assert_eq!(
            Processor::from_kfd_version(90010),
            Some(amd("gfx90a").processor)
        );
        assert_eq!(
            Processor::from_kfd_version(110501),
            Some(amd("gfx1151").processor)
        );
        assert_eq!(Processor::from_kfd_version(0), None);
    }
}
