//! Reads a list of targets as people type it.

use std::collections::BTreeSet;
use std::path::Path;

use hipkiln_object::kfd::NODES;
use hipkiln_object::{AmdTarget, Target, TargetError};

use super::support::Support;
use super::{family, join, native, suggest};
use crate::base::variables::Variables;
use crate::error::{Error, Result};

/// In order of precedence.
const VARIABLES: [&str; 5] = [
    "HIPKILN_TARGETS",
    "GPU_TARGETS",
    "AMDGPU_TARGETS",
    "HCC_AMDGPU_TARGET",
    "PYTORCH_ROCM_ARCH",
];

/// What `all` means: hipBLASLt's default list.
pub(super) const ALL: &str = "gfx908:xnack+ gfx908:xnack- gfx90a:xnack+ gfx90a:xnack- gfx942 \
                              gfx1100 gfx1101 gfx1200 gfx1201";

/// What `rocm` serves: the GPUs for which AMD builds ROCm.
const ROCM: &str = "gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1011 gfx1012 gfx1030 \
                    gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 \
                    gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201";

/// A list as typed, and where it was typed.
#[derive(Clone, Debug)]
pub struct TargetList {
    text: String,
    origin: String,
}

/// What one word of a list stands for.
enum Meaning {
    One(Target),
    /// Those of these that the toolchain has.
    Group(Vec<AmdTarget>),
    /// The fewest that serve all of [`ROCM`].
    Rocm,
    Native,
}

impl TargetList {
    /// `origin` names the list in messages.
    pub fn new(text: impl Into<String>, origin: impl Into<String>) -> TargetList {
        TargetList {
            text: text.into(),
            origin: origin.into(),
        }
    }

    /// The list in the first variable that has one.
    pub fn from_variables(variables: &Variables, notes: &mut Vec<String>) -> Option<TargetList> {
        let mut lists = Vec::new();
        for name in VARIABLES {
            let list = TargetList::new(variables.get(name).unwrap_or_default(), name);
            if !list.is_unset() {
                lists.push(list);
            }
        }
        let (first, others) = lists.split_first()?;
        for other in others {
            if other.canonical_words() != first.canonical_words() {
                notes.push(format!(
                    "{} ({}) wins over {} ({})",
                    first.origin, first.text, other.origin, other.text
                ));
            }
        }
        Some(first.clone())
    }

    /// Where it was typed.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The list as it was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it names nothing, as when a build system has filled in a placeholder.
    pub fn is_unset(&self) -> bool {
        self.words().all(is_cpu_agent)
    }

    /// Checks all that needs no toolchain, and says whether any AMD GPU is meant.
    pub fn names_amd(&self) -> Result<bool> {
        let mut names_amd = false;
        for word in self.words() {
            if is_cpu_agent(word) {
                continue;
            }
            match self.meaning(word)? {
                Meaning::One(Target::Host | Target::Cuda(_)) => {}
                _ => names_amd = true,
            }
        }
        Ok(names_amd)
    }

    /// The targets in canonical order, without repeats.
    pub fn resolve(
        &self,
        support: &Support,
        variables: &Variables,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for word in self.words() {
            if is_cpu_agent(word) {
                let origin = &self.origin;
                notes.push(format!(
                    "gfx000 in {origin} stands for the CPU, and is dropped"
                ));
                continue;
            }
            match self.meaning(word)? {
                Meaning::One(target) => {
                    if let Some(amd) = target.amd() {
                        self.require(amd, support)?;
                    }
                    targets.push(target);
                }
                Meaning::Group(members) => {
                    let members = self.supported_members(word, &members, support, notes)?;
                    targets.extend(members.into_iter().map(Target::Amd));
                }
                Meaning::Rocm => {
                    let members = fewest_for_rocm(support);
                    let members = self.supported_members(word, &members, support, notes)?;
                    if members.iter().any(|it| it.processor.is_generic()) {
                        notes.push("a generic target needs ROCm 6.4 or later to run".into());
                    }
                    targets.extend(members.into_iter().map(Target::Amd));
                }
                Meaning::Native => {
                    let gpus = self.native_gpus(word, support, variables, notes)?;
                    targets.extend(gpus.into_iter().map(Target::Amd));
                }
            }
        }
        targets.sort();
        targets.dedup();
        self.refuse_conflicts(&targets)?;
        Ok(targets)
    }

    /// The GPUs for which `rocm` has put a generic target in the list, each with that target.
    pub fn behind_generics(&self, support: &Support) -> Vec<(Target, Target)> {
        let mut pairs = Vec::new();
        if !self.canonical_words().contains("rocm") {
            return pairs;
        }
        for gpu in parse_all(ROCM) {
            let stand_in = generic_or_own(gpu, support);
            if stand_in != gpu && support.has(gpu.processor) {
                pairs.push((gpu.into(), stand_in.into()));
            }
        }
        pairs
    }

    /// Its words, less quotes and the placeholders that mean "unset".
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text
            .split(|c: char| ";,\"'[]\\".contains(c) || c.is_whitespace())
            .filter(|word| !is_placeholder(word))
    }

    /// Its words, each in one spelling.
    pub fn canonical_words(&self) -> BTreeSet<String> {
        let mut words = BTreeSet::new();
        for word in self.words() {
            match word.parse::<Target>() {
                Ok(target) => words.insert(target.to_string()),
                Err(_) => words.insert(word.to_ascii_lowercase()),
            };
        }
        words
    }

    fn meaning(&self, word: &str) -> Result<Meaning> {
        let lower = word.to_ascii_lowercase();
        if lower == "all" {
            return Ok(Meaning::Group(parse_all(ALL).collect()));
        }
        if lower == "rocm" {
            return Ok(Meaning::Rocm);
        }
        if lower == "native" || lower == "auto" {
            return Ok(Meaning::Native);
        }
        if let Some(members) = family::members(&lower) {
            return Ok(Meaning::Group(members));
        }
        let error = match word.parse() {
            Ok(target) => return Ok(Meaning::One(target)),
            Err(error) => error,
        };
        let advice = match &error {
            TargetError::Feature { likely, .. } => format!("did you mean {likely}?"),
            _ => suggest::advice(&lower),
        };
        Err(self.mistake(format!("{error}; {advice}")).caused_by(error))
    }

    /// The members of a group that the toolchain has. It must have at least one.
    fn supported_members(
        &self,
        word: &str,
        members: &[AmdTarget],
        support: &Support,
        notes: &mut Vec<String>,
    ) -> Result<Vec<AmdTarget>> {
        let mut supported = Vec::new();
        let mut left_out = Vec::new();
        for &member in members {
            match support.why_unsupported(member.processor) {
                None => supported.push(member),
                Some(why) => left_out.push(format!("left out of `{word}`: {why}")),
            }
        }
        if supported.is_empty() {
            self.require(members[0], support)?;
        }
        notes.push(format!("`{word}` means {}", join(&supported)));
        notes.extend(left_out);
        Ok(supported)
    }

    /// This machine's GPUs. The toolchain must have them all.
    fn native_gpus(
        &self,
        word: &str,
        support: &Support,
        variables: &Variables,
        notes: &mut Vec<String>,
    ) -> Result<Vec<AmdTarget>> {
        let gpus = native::targets(Path::new(NODES), variables, notes)
            .map_err(|cause| self.mistake(cause))?;
        for &gpu in &gpus {
            self.require(gpu, support)?;
        }
        notes.push(format!("`{word}` means {}", join(&gpus)));
        Ok(gpus)
    }

    fn require(&self, target: AmdTarget, support: &Support) -> Result<()> {
        let processor = target.processor;
        let Some(why) = support.why_unsupported(processor) else {
            return Ok(());
        };
        let cure = if processor.is_known() || support.processors.contains(&processor) {
            "drop it, or name a toolchain that has it with ROCM_PATH, HIPKILN_CLANG or \
             HIP_DEVICE_LIB_PATH"
                .into()
        } else {
            suggest::advice(&processor.to_string())
        };
        Err(self.mistake(format!("{why}; {cure}")))
    }

    fn refuse_conflicts(&self, targets: &[Target]) -> Result<()> {
        let amd: Vec<AmdTarget> = targets.iter().filter_map(|target| target.amd()).collect();
        for (index, a) in amd.iter().enumerate() {
            if let Some(b) = amd[index..].iter().find(|b| a.conflicts_with(**b)) {
                return Err(self.mistake(format!(
                    "no bundle can hold both {a} and {b}; name a feature for both or for neither \
                     (a target without it runs in either mode)"
                )));
            }
        }
        Ok(())
    }

    fn mistake(&self, text: String) -> Error {
        Error::Usage(format!("{}: {text}", self.origin))
    }
}

fn parse_all(names: &str) -> impl Iterator<Item = AmdTarget> {
    names
        .split_whitespace()
        .filter_map(|name| name.parse().ok())
}

/// The generic target of a GPU's family, if it has one that the toolchain knows.
fn generic_or_own(gpu: AmdTarget, support: &Support) -> AmdTarget {
    match gpu.processor.generic() {
        Some(generic) if support.has(generic) => AmdTarget::new(generic),
        _ => gpu,
    }
}

fn fewest_for_rocm(support: &Support) -> Vec<AmdTarget> {
    let mut targets = BTreeSet::new();
    for gpu in parse_all(ROCM) {
        targets.insert(generic_or_own(gpu, support));
    }
    targets.into_iter().collect()
}

fn is_placeholder(word: &str) -> bool {
    word.is_empty() || word.ends_with("NOTFOUND") || word.eq_ignore_ascii_case("none")
}

/// ROCm's tools list the CPU among the agents, under this name.
fn is_cpu_agent(word: &str) -> bool {
    word.eq_ignore_ascii_case("gfx000")
}

/// The targets in a list for a compiler that cannot be asked, as the build has yet to choose it. So
/// a processor that is newer than hipkiln is taken on trust. `origin` names the list in messages.
pub fn resolve_targets(text: &str, origin: &str, notes: &mut Vec<String>) -> Result<Vec<Target>> {
    let list = TargetList::new(text, origin);
    let mut support = Support::assumed();
    for word in list.words() {
        let Ok(AmdTarget { processor, .. }) = word.parse() else {
            continue;
        };
        if !processor.is_known() {
            let advice = suggest::advice(&processor.to_string());
            notes.push(format!(
                "warning: hipkiln does not know {processor}; {advice}"
            ));
            support.processors.push(processor);
        }
    }
    list.resolve(&support, &Variables::of_process(), notes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clang::targets::support::DeviceLibraries;
    use crate::clang::targets::{Merge, merge};

    fn resolve(text: &str, support: &Support, notes: &mut Vec<String>) -> Result<Vec<Target>> {
        let unset = Variables::new([("", ""); 0]);
        TargetList::new(text, "the list").resolve(support, &unset, notes)
    }

    fn without_gfx12() -> Support {
        let numbers = ["908", "90a", "942", "1100", "1101"];
        let names = numbers.map(|number| format!("oclc_isa_version_{number}.bc"));
        Support {
            libraries: Some(DeviceLibraries {
                folder: "/old".into(),
                names: names.into(),
            }),
            ..Support::assumed()
        }
    }

    #[test]
    fn all_leaves_out_what_the_libraries_lack() {
        let mut notes = Vec::new();
        let targets = resolve("all", &without_gfx12(), &mut notes).unwrap();
        assert_eq!(targets.len(), 7);
        assert_eq!(
            notes[1],
            "left out of `all`: the device libraries in /old lack gfx1200"
        );
    }

    #[test]
    fn rocm_serves_each_of_its_gpus_with_one_of_eight_targets() {
        let targets = resolve("ROCm", &Support::assumed(), &mut Vec::new()).unwrap();
        assert_eq!(targets.len(), 8);
        for gpu in parse_all(ROCM) {
            let fits = |code: &&Target| code.amd().unwrap().fit(gpu).is_some();
            assert_eq!(targets.iter().filter(fits).count(), 1, "{gpu}");
        }
    }

    #[test]
    fn rocm_takes_the_members_of_a_generic_target_that_the_toolchain_lacks() {
        let mut notes = Vec::new();
        let targets = resolve("rocm", &without_gfx12(), &mut notes).unwrap();
        assert_eq!(join(targets), "gfx908, gfx90a, gfx942, gfx1100, gfx1101");
        assert!(notes.iter().any(|note| note.ends_with("lack gfx1201")));
    }

    #[test]
    fn a_word_of_which_the_libraries_have_nothing_is_an_error() {
        for word in ["gfx1200", "gfx120X"] {
            let error = resolve(word, &without_gfx12(), &mut Vec::new()).unwrap_err();
            assert!(error.to_string().contains("lack gfx1200"), "{error}");
        }
    }

    #[test]
    fn hostile_targets() {
        let samples = [
            "GFX90A:xnack-:sramecc+;gfx110X-all, sm_90 host",
            "\"amdgcn-amd-amdhsa--gfx1100\"\ngfx000,,all gfx11-generic gfx94X-dcgpu gfx906-xnack+",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let support = Support::assumed();
            let text = String::from_utf8_lossy(bytes);
            let Ok(targets) = resolve(&text, &support, &mut Vec::new()) else {
                return false;
            };
            let reversed = join(targets.iter().rev());
            let again = resolve(&reversed, &support, &mut Vec::new()).unwrap();
            assert_eq!(again, targets);

            let merged = merge(&targets, Merge::Generic, &support);
            let members: usize = merged.values().map(BTreeSet::len).sum();
            assert_eq!(members, targets.len());
            let merged: Vec<Target> = merged.into_keys().collect();
            TargetList::new("", "").refuse_conflicts(&merged).unwrap();
            true
        });
    }
}
