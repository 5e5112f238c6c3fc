//! The names that AMD's builds give to groups of processors, such as `gfx110X` and `gfx94X-dcgpu`.

use std::sync::LazyLock;

use hipkiln_object::{AmdTarget, Processor};

const INTEGRATED: &str = "gfx902 gfx909 gfx90c gfx1013 gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 \
                          gfx1151 gfx1152 gfx1153 gfx1154 gfx1170 gfx1171 gfx1172";

/// Only some compilers know these prototypes.
const PROTOTYPES: [&str; 2] = ["gfx940", "gfx941"];

/// What may follow a family's name.
const KINDS: [&str; 4] = ["all", "dcgpu", "dgpu", "igpu"];

/// The members of the family that `word`, in lower case, names.
pub(super) fn members(word: &str) -> Option<Vec<AmdTarget>> {
    let (name, kind) = word.split_once('-').unwrap_or((word, "all"));
    let mut members = Vec::new();
    for processor in Processor::known() {
        let member = processor.to_string();
        let in_family = match name.strip_suffix('x') {
            Some(stem) => member.len() == name.len() && member.starts_with(stem),
            None => member == name && name != word,
        };
        if !in_family || PROTOTYPES.contains(&&*member) {
            continue;
        }
        let is_integrated = INTEGRATED.split_whitespace().any(|other| other == member);
        let is_of_kind = match kind {
            "all" => true,
            "dcgpu" | "dgpu" => !is_integrated,
            "igpu" => is_integrated,
            _ => false,
        };
        if is_of_kind {
            members.push(AmdTarget::new(processor));
        }
    }
    if members.is_empty() {
        None
    } else {
        Some(members)
    }
}

/// Every name of a family, as AMD spells it.
pub(super) static NAMES: LazyLock<Vec<String>> = LazyLock::new(names);

fn names() -> Vec<String> {
    let mut processors = Vec::new();
    let mut stems = Vec::new();
    for processor in Processor::known() {
        let name = processor.to_string();
        // A generic target, or a variant of a processor, gives its name to no family.
        if !name.contains('-') {
            stems.push(format!("{}X", &name[..name.len() - 1]));
            processors.push(name);
        }
    }
    stems.dedup();
    let mut names = stems.clone();
    for stem in stems.iter().chain(&processors) {
        for kind in KINDS {
            let name = format!("{stem}-{kind}");
            if members(&name.to_ascii_lowercase()).is_some() {
                names.push(name);
            }
        }
    }
    names
}
