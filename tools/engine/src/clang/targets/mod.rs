//! Turns what people type into a list of targets that can be built.

mod family;
mod merge;
mod native;
mod suggest;

use std::path::Path;

use hipkiln_object::kfd::NODES;
use hipkiln_object::{AmdTarget, Processor, Target, TargetError};

pub use self::merge::Merge;
pub use self::merge::{describe as describe_merges, merge};
use crate::base::paths;
use crate::base::variables::Variables;
use crate::{Error, Result};

/// In order of precedence.
const VARIABLES: [&str; 5] = [
    "HIPKILN_TARGETS",
    "GPU_TARGETS",
    "AMDGPU_TARGETS",
    "HCC_AMDGPU_TARGET",
    "PYTORCH_ROCM_ARCH",
];

/// What `all` means: hipBLASLt's default list.
const NINE: &str = "gfx908:xnack+ gfx908:xnack- gfx90a:xnack+ gfx90a:xnack- gfx942 \
                    gfx1100 gfx1101 gfx1200 gfx1201";

/// The processors that a toolchain can build for.
pub struct Support {
    /// Names the compiler in messages.
    pub compiler: String,
    pub processors: Vec<Processor>,
    /// The folder of device libraries and the names in it, if any are needed.
    pub libraries: Option<(String, Vec<String>)>,
}

impl Support {
    /// For when there is no compiler to ask.
    pub fn assumed() -> Support {
        Support {
            compiler: "hipkiln".into(),
            processors: Processor::known(),
            libraries: None,
        }
    }

    /// What `clang` can build, going by its answer to `--print-supported-cpus`.
    pub fn of_compiler(clang: &str, answer: &str, bitcode: Option<String>) -> Result<Support> {
        let processors: Vec<Processor> = answer
            .split_whitespace()
            .filter_map(Processor::from_name)
            .collect();
        let version = answer.split_once("clang version ").map(|(_, rest)| rest);
        let compiler = match version.and_then(|rest| rest.split_whitespace().next()) {
            Some(version) => format!("{clang} (clang {version})"),
            None => clang.into(),
        };
        if processors.is_empty() {
            return Err(Error::Toolchain(format!(
                "{compiler} cannot compile for AMD GPUs; name a clang that can with HIPKILN_CLANG \
                 or ROCM_PATH"
            )));
        }
        let libraries = bitcode.map(|folder| (folder.clone(), paths::names_in(folder)));
        Ok(Support {
            compiler,
            processors,
            libraries,
        })
    }

    pub fn lack(&self, processor: Processor) -> Option<String> {
        if !self.processors.contains(&processor) {
            return Some(format!("{} does not know {processor}", self.compiler));
        }
        let (folder, names) = self.libraries.as_ref()?;
        let library = format!(
            "oclc_isa_version_{}.bc",
            &processor.to_string()["gfx".len()..]
        );
        (!names.contains(&library))
            .then(|| format!("the device libraries in {folder} lack {processor}"))
    }
}

/// A list as typed, and where it was typed.
#[derive(Clone, Debug)]
pub struct List {
    pub text: String,
    pub origin: String,
}

/// The words of a list, less quotes and the placeholders that mean "unset".
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| ";,\"'[]\\".contains(c) || c.is_whitespace());
    words.filter(|word| {
        !(word.is_empty() || word.ends_with("NOTFOUND") || word.eq_ignore_ascii_case("none"))
    })
}

fn is_cpu_agent(word: &str) -> bool {
    word.eq_ignore_ascii_case("gfx000")
}

impl List {
    pub fn is_unset(&self) -> bool {
        words(&self.text).all(is_cpu_agent)
    }

    /// The list in the first variable that has one.
    pub fn from_variables(variables: &Variables, notes: &mut Vec<String>) -> Option<List> {
        let list = |name: &&str| {
            Some(List {
                text: variables.get(name)?.into(),
                origin: name.to_string(),
            })
        };
        let mut lists: Vec<List> = VARIABLES.iter().filter_map(list).collect();
        lists.retain(|list| !list.is_unset());
        let meaning = |list: &List| {
            let canonical =
                |word: &str| word.parse().map_or(word.into(), |t: Target| t.to_string());
            words(&list.text)
                .map(canonical)
                .collect::<std::collections::BTreeSet<String>>()
        };
        let first = lists.first()?;
        for List { text, origin } in lists
            .iter()
            .filter(|other| meaning(other) != meaning(first))
        {
            notes.push(format!(
                "{} ({}) wins over {origin} ({text})",
                first.origin, first.text
            ));
        }
        Some(first.clone())
    }

    /// Checks all that needs no toolchain, and says whether any AMD GPU is meant.
    pub fn names_amd(&self) -> Result<bool> {
        let mut amd = false;
        for word in words(&self.text).filter(|word| !is_cpu_agent(word)) {
            amd |= !matches!(self.word(word)?, Word::One(Target::Host | Target::Cuda(_)));
        }
        Ok(amd)
    }

    /// The targets in canonical order, without repeats.
    pub fn resolve(
        &self,
        support: &Support,
        variables: &Variables,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for word in words(&self.text) {
            if is_cpu_agent(word) {
                notes.push(format!(
                    "gfx000 in {} stands for the CPU, and is dropped",
                    self.origin
                ));
                continue;
            }
            let (mut meant, optional) = match self.word(word)? {
                Word::One(target) => {
                    target
                        .amd()
                        .map(|amd| self.require(amd, support))
                        .transpose()?;
                    targets.push(target);
                    continue;
                }
                Word::Native => {
                    let gpus = native::targets(Path::new(NODES), variables, notes);
                    (gpus.map_err(|cause| self.mistake(cause))?, false)
                }
                Word::Any(members) => (members, true),
            };
            let lacks: Vec<String> = meant
                .iter()
                .filter_map(|t| support.lack(t.processor))
                .collect();
            if optional && lacks.len() < meant.len() {
                meant.retain(|target| support.lack(target.processor).is_none());
            }
            meant
                .iter()
                .try_for_each(|&target| self.require(target, support))?;
            notes.push(format!("`{word}` means {}", join(&meant)));
            notes.extend(
                lacks
                    .iter()
                    .map(|lack| format!("left out of `{word}`: {lack}")),
            );
            targets.extend(meant.into_iter().map(Target::Amd));
        }
        targets.sort();
        targets.dedup();
        self.refuse_conflicts(&targets)?;
        Ok(targets)
    }

    fn word(&self, word: &str) -> Result<Word> {
        let lower = word.to_ascii_lowercase();
        if lower == "all" {
            return Ok(Word::Any(
                NINE.split_whitespace()
                    .filter_map(|t| t.parse().ok())
                    .collect(),
            ));
        }
        if lower == "native" || lower == "auto" {
            return Ok(Word::Native);
        }
        if let Some(members) = family::members(&lower) {
            return Ok(Word::Any(members));
        }
        word.parse().map(Word::One).map_err(|error| {
            self.mistake(match &error {
                TargetError::Feature { likely, .. } => format!("{error}; did you mean {likely}?"),
                _ => format!("{error}; {}", suggest::advice(&lower)),
            })
        })
    }

    fn require(&self, target: AmdTarget, support: &Support) -> Result<()> {
        let Some(lack) = support.lack(target.processor) else {
            return Ok(());
        };
        if target.processor.is_known() || support.processors.contains(&target.processor) {
            let cure = "drop it, or name a toolchain that has it with ROCM_PATH, HIPKILN_CLANG \
                        or HIP_DEVICE_LIB_PATH";
            return Err(self.mistake(format!("{lack}; {cure}")));
        }
        Err(self.mistake(format!(
            "{lack}; {}",
            suggest::advice(&target.processor.to_string())
        )))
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

/// The targets in a list for a compiler that cannot be asked, as the build has yet to choose it.
/// So a processor that is newer than hipkiln is taken on trust. `origin` names the list in messages.
pub fn resolve_targets(text: &str, origin: &str, notes: &mut Vec<String>) -> Result<Vec<Target>> {
    let mut support = Support::assumed();
    for word in words(text) {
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
    let list = List {
        text: text.into(),
        origin: origin.into(),
    };
    list.resolve(&support, &Variables::of_process(), notes)
}

enum Word {
    One(Target),
    /// Those of these that the toolchain has.
    Any(Vec<AmdTarget>),
    Native,
}

pub fn join(targets: impl IntoIterator<Item = impl ToString>) -> String {
    targets
        .into_iter()
        .map(|target| target.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn none_named() -> Error {
    Error::Usage(
        "no target is named; name yours with `--targets gfx90a` or HIPKILN_TARGETS='gfx90a;gfx1100' \
         (`native` means this machine's GPUs, and `host` its CPU)"
            .into(),
    )
}

/// As [`none_named`], for a build script, which has no command line.
pub fn none_named_under_cargo() -> Error {
    Error::Usage(
        "no target is named; name yours as in `HIPKILN_TARGETS='gfx90a;gfx1100' cargo build`, or in \
         the [env] table of .cargo/config.toml (`native` means this machine's GPUs, and `host` its CPU)"
            .into(),
    )
}

/// Refuses a generic target if the compiler's arguments ask for a format that cannot name one.
pub fn check_code_object_version(target: Target, args: &[String]) -> Result<()> {
    if !target.amd().is_some_and(|amd| amd.processor.is_generic()) {
        return Ok(());
    }
    // The compiler goes by the last one.
    let asked = args
        .iter()
        .rev()
        .find_map(|arg| arg.strip_prefix("-mcode-object-version="));
    match asked.and_then(|version| version.parse::<u32>().ok()) {
        Some(version @ ..6) => Err(Error::Usage(format!(
            "the generic target {target} needs code object version 6, but the flags have \
             -mcode-object-version={version}; drop that flag, or name the processors themselves \
             and do not merge them into a generic target"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> List {
        List {
            text: text.into(),
            origin: "the list".into(),
        }
    }

    fn unset() -> Variables {
        Variables::new([("", ""); 0])
    }

    #[test]
    fn all_leaves_out_what_the_libraries_lack_but_a_named_target_is_an_error() {
        let names =
            ["908", "90a", "942", "1100", "1101"].map(|n| format!("oclc_isa_version_{n}.bc"));
        let support = Support {
            libraries: Some(("/old".into(), names.into())),
            ..Support::assumed()
        };
        let mut notes = Vec::new();
        assert_eq!(
            list("all")
                .resolve(&support, &unset(), &mut notes)
                .unwrap()
                .len(),
            7
        );
        assert_eq!(
            notes[1],
            "left out of `all`: the device libraries in /old lack gfx1200"
        );
        assert!(
            list("gfx1200")
                .resolve(&support, &unset(), &mut notes)
                .is_err()
        );
        assert!(
            list("gfx120X")
                .resolve(&support, &unset(), &mut notes)
                .is_err()
        );
    }

    #[test]
    fn hostile_targets() {
        let samples = [
            "GFX90A:xnack-:sramecc+;gfx110X-all, sm_90 host",
            "\"amdgcn-amd-amdhsa--gfx1100\"\ngfx000,,all gfx11-generic gfx94X-dcgpu gfx906-xnack+",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let resolve =
                |text: &str| list(text).resolve(&Support::assumed(), &unset(), &mut Vec::new());
            let Ok(targets) = resolve(&String::from_utf8_lossy(bytes)) else {
                return false;
            };
            assert_eq!(resolve(&join(targets.iter().rev())).unwrap(), targets);
            let merged = merge(&targets, Merge::Generic, &Support::assumed());
            assert_eq!(
                merged.values().map(|members| members.len()).sum::<usize>(),
                targets.len()
            );
            let merged: Vec<Target> = merged.into_keys().collect();
            list("").refuse_conflicts(&merged).unwrap();
            true
        });
    }
}
