//! Holds the arguments of a HIP line to a list of targets.

use hipkiln_object::AmdTarget;

use crate::line::{Line, Meaning, Mode};

#[derive(Debug, PartialEq)]
pub(super) enum Retargeted {
    /// There is nothing to change.
    Unchanged,
    /// These are the new words, which lack these ids of the old ones.
    Changed {
        words: Vec<String>,
        dropped: Vec<String>,
    },
    /// It must stay as it is for this reason, although it is not held to the list.
    Refused(String),
}

/// Drops the targets whose code no GPU of `list` needs.
pub(super) fn retarget(line: &Line, is_relocatable: bool, list: &[String]) -> Retargeted {
    if !line.compiles_hip() && !line.only_links_hip() {
        return Retargeted::Unchanged;
    }
    if line.has(Meaning::DeviceKind) {
        // It is for SPIR-V or the like, of which the list says nothing.
        return Retargeted::Unchanged;
    }
    if line.is_cut_short() {
        // Its last option would take a target that is added after it.
        return Retargeted::Unchanged;
    }
    let mut inputs = line.inputs().iter();
    if inputs.any(|input| input.path.starts_with('@')) {
        return Retargeted::Refused("hipkiln cannot read one of its @files".into());
    }

    let named = line.targets();
    let kept = match choose(line, &named, is_relocatable, list) {
        Ok(kept) => kept,
        Err(why) => return Retargeted::Refused(why),
    };
    let mut dropped = Vec::new();
    for id in &named {
        if !kept.contains(id) {
            dropped.push(id.to_string());
        }
    }
    if dropped.is_empty() && named.len() == kept.len() {
        return Retargeted::Unchanged;
    }
    if is_unbundled(line) && named.len() <= 1 && kept.len() > 1 {
        return Retargeted::Refused("its output can hold only one target".into());
    }
    Retargeted::Changed {
        words: replace(line, &named, &kept),
        dropped,
    }
}

/// The ids for which a line is to be built, or why it must keep those that it has `named`.
fn choose<'a>(
    line: &Line,
    named: &[&'a str],
    is_relocatable: bool,
    list: &'a [String],
) -> Result<Vec<&'a str>, String> {
    // Compiles and links of relocatable code must agree on each id, and hipkiln may not see them
    // all. So it only takes ids away, and judges each on its own.
    let is_linked_by_id = is_relocatable || line.only_links_hip();
    // `native` is the build machine's GPU, which need not be the site's.
    if named.is_empty() || named.contains(&"native") {
        if is_linked_by_id {
            return Err("it has -fgpu-rdc and leaves its targets open".into());
        }
        return Ok(list.iter().map(String::as_str).collect());
    }
    // A generic entry stands for its members, which may have better code of their own.
    let lists_generic = list.iter().any(|id| processor(id).ends_with("-generic"));
    let kept = if is_linked_by_id || lists_generic || depends_on_features(line) {
        in_lines_spelling(named, list)
    } else {
        in_lists_spelling(named, list)
    };
    if kept.is_empty() {
        // Its source may use instructions that no other processor has.
        return Err(format!("it names only {}", named.join(", ")));
    }
    Ok(kept)
}

/// Whether each target would need an output of its own.
fn is_unbundled(line: &Line) -> bool {
    if line.has(Meaning::NoBundle) {
        return true;
    }
    let is_text = matches!(line.mode(), Mode::Preprocess | Mode::Assembly);
    line.is_device_only() && (is_text || line.has(Meaning::EmitLlvm))
}

/// Whether an id's features may matter beyond the GPUs that run its code.
fn depends_on_features(line: &Line) -> bool {
    if line.is_device_only() {
        // The build may file the code under its id.
        return true;
    }
    if line.has(Meaning::Sanitize) {
        // AddressSanitizer needs `xnack+`.
        return true;
    }
    // Each mode of a feature may have flags of its own.
    let mut arguments = line.arguments().iter();
    arguments.any(|flag| flag.meaning() == Meaning::ForTarget && flag.joined().contains(':'))
}

/// The named ids that serve an entry of the list.
fn in_lines_spelling<'a>(named: &[&'a str], list: &[String]) -> Vec<&'a str> {
    let mut kept = named.to_vec();
    kept.retain(|id| list.iter().any(|entry| serves(id, entry)));
    kept
}

/// The list's entries for the processors that are named, and whichever ids serve its other entries.
fn in_lists_spelling<'a>(named: &[&'a str], list: &'a [String]) -> Vec<&'a str> {
    let mut kept = Vec::new();
    for entry in list {
        if named.iter().any(|id| processor(id) == processor(entry)) {
            kept.push(entry.as_str());
            continue;
        }
        for id in named {
            if serves(id, entry) && !kept.contains(id) {
                kept.push(id);
            }
        }
    }
    kept
}

/// Whether code for `id` may run on a GPU that the list's `entry` stands for.
fn serves(id: &str, entry: &str) -> bool {
    let (Ok(code), Ok(gpu)) = (id.parse::<AmdTarget>(), entry.parse::<AmdTarget>()) else {
        // `amdgcnspirv` serves every GPU, and so may whatever else names no single processor.
        return !id.starts_with("gfx") || id.contains("generic");
    };
    for modes in [(code.xnack, gpu.xnack), (code.sramecc, gpu.sramecc)] {
        if matches!(modes, (Some(built), Some(running)) if built != running) {
            return false;
        }
    }
    let code = code.processor;
    let gpu = gpu.processor;
    if code == gpu || gpu.generic() == Some(code) || code.generic() == Some(gpu) {
        return true;
    }
    // hipkiln does not know which generic target a newer processor belongs to.
    let is_new = !code.is_known() || !gpu.is_known();
    is_new && code.is_generic() != gpu.is_generic() && code.major() == gpu.major()
}

fn processor(id: &str) -> &str {
    id.split(':').next().unwrap_or(id)
}

/// The line's words with `kept` where the last option for targets stood.
fn replace(line: &Line, named: &[&str], kept: &[&str]) -> Vec<String> {
    let mut words = Vec::new();
    let mut place = None;
    for argument in line.arguments() {
        match argument.meaning() {
            Meaning::RemoveTargets if argument.value() == "all" => {
                // This one also cancels the targets in the compiler's configuration file.
                words.extend_from_slice(argument.words());
                place = Some(words.len());
            }
            Meaning::AddTargets | Meaning::RemoveTargets => place = Some(words.len()),
            Meaning::ForTarget if named.contains(&argument.joined()) => {
                // An entry inherits the flags of the id that it replaces. Those of a dropped id
                // must go too, as the driver would warn that they are unused.
                for entry in kept {
                    if replaced_by(entry, named) == Some(argument.joined()) {
                        words.push(format!("{}{entry}", argument.name()));
                        words.push(argument.value().into());
                    }
                }
            }
            Meaning::EndOfOptions if place.is_none() => {
                place = Some(words.len());
                words.extend_from_slice(argument.words());
            }
            _ => words.extend_from_slice(argument.words()),
        }
    }
    let place = place.unwrap_or(words.len());
    let options = kept.iter().map(|entry| format!("--offload-arch={entry}"));
    words.splice(place..place, options);
    words
}

/// The id whose place an entry takes: itself, or else the first of the same processor.
fn replaced_by<'a>(entry: &str, named: &[&'a str]) -> Option<&'a str> {
    let itself = named.iter().find(|id| **id == entry);
    let alike = named.iter().find(|id| processor(id) == processor(entry));
    itself.or(alike).copied()
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::clang::flags::split;

    use super::*;
    use crate::line::Program;

    /// `+` stands for `--offload-arch=`.
    fn words(text: &str) -> Vec<String> {
        split(&format!(" {text}").replace(" +", " --offload-arch="))
    }

    fn hold(line: &str, list: &str) -> Retargeted {
        let line = Line::parse(Program::Clang, &words(line));
        retarget(&line, line.is_relocatable(), &split(list))
    }

    fn stands(outcome: Retargeted) -> bool {
        matches!(outcome, Retargeted::Refused(_))
    }

    fn changed(line: &str, dropped: &str) -> Retargeted {
        Retargeted::Changed {
            words: words(line),
            dropped: split(dropped),
        }
    }

    #[test]
    fn a_target_becomes_the_lists_entry_for_its_processor() {
        assert_eq!(
            hold(
                "+gfx908 +gfx90a:xnack+,gfx90a:xnack- -O2 +gfx9999 -c k.hip",
                "gfx90a gfx942"
            ),
            changed(
                "-O2 +gfx90a -c k.hip",
                "gfx908 gfx90a:xnack+ gfx90a:xnack- gfx9999"
            )
        );
        assert_eq!(
            hold(
                "--cuda-gpu-arch=gfx90a --amdgpu-target=gfx906 k.hip",
                "gfx90a:xnack+ gfx90a:xnack-"
            ),
            changed("+gfx90a:xnack+ +gfx90a:xnack- k.hip", "gfx90a gfx906")
        );
        assert_eq!(
            hold("+gfx942 -c k.hip +gfx90a", "gfx90a gfx942 gfx1100"),
            Retargeted::Unchanged
        );
    }

    #[test]
    fn a_line_that_names_none_gets_the_list() {
        assert_eq!(
            hold("-c k.hip", "gfx90a gfx942"),
            changed("-c k.hip +gfx90a +gfx942", "")
        );
        assert_eq!(
            hold("-c -- k.hip", "gfx90a"),
            changed("-c +gfx90a -- k.hip", "")
        );
        assert_eq!(hold("-c k.hip -o", "gfx90a"), Retargeted::Unchanged);
        assert_eq!(
            hold("+native -c k.hip", "gfx90a"),
            changed("+gfx90a -c k.hip", "native")
        );
    }

    #[test]
    fn a_line_for_other_processors_stands() {
        assert!(stands(hold("+gfx906 -c k.hip", "gfx90a")));
        assert!(stands(hold(
            "+gfx90a,gfx906 --no-offload-arch=gfx90a -c k.hip",
            "gfx90a"
        )));
        assert_eq!(
            hold("--offload=spirv64 -c k.hip", "gfx90a"),
            Retargeted::Unchanged
        );
        assert_eq!(
            hold("-fopenmp +gfx906,gfx90a -c k.c", "gfx90a"),
            Retargeted::Unchanged
        );
    }

    #[test]
    fn only_options_for_targets_are_touched() {
        let rest = "--offload-arch-tool=x -Xclang +gfx906 -Xarch_device -O1 -c k.hip";
        assert_eq!(
            hold(
                &format!("+gfx908 --no-offload-arch=all +gfx90a,gfx942 {rest}"),
                "gfx90a"
            ),
            changed(&format!("--no-offload-arch=all +gfx90a {rest}"), "gfx942")
        );
    }

    #[test]
    fn flags_for_one_target_follow_it() {
        let line = "+gfx90a,gfx942 -Xarch_gfx90a -DA -Xarch_gfx942 -DB k.hip";
        assert_eq!(
            hold(line, "gfx90a:xnack-"),
            changed(
                "+gfx90a:xnack- -Xarch_gfx90a:xnack- -DA k.hip",
                "gfx90a gfx942"
            )
        );
    }

    #[test]
    fn a_link_names_what_its_objects_hold() {
        assert_eq!(
            hold("--hip-link +gfx90a,gfx942 a.o", "gfx90a"),
            changed("--hip-link +gfx90a a.o", "gfx942")
        );
    }

    #[test]
    fn relocatable_code_keeps_the_builds_own_spelling() {
        assert_eq!(
            hold("-fgpu-rdc +gfx90a -c k.hip", "gfx90a:xnack-"),
            Retargeted::Unchanged
        );
        assert_eq!(
            hold(
                "-fgpu-rdc +gfx90a:xnack+,gfx90a:xnack-,gfx908 k.hip",
                "gfx90a:xnack-"
            ),
            changed("-fgpu-rdc +gfx90a:xnack- k.hip", "gfx90a:xnack+ gfx908")
        );
        for line in [
            "-fgpu-rdc -c k.hip",
            "-fgpu-rdc +native -c k.hip",
            "--hip-link a.o",
        ] {
            assert!(stands(hold(line, "gfx90a")), "{line}");
        }
    }

    #[test]
    fn features_stay_where_the_line_depends_on_them() {
        for flag in [
            "-fsanitize=address",
            "-Xarch_gfx90a:xnack+ -DA",
            "--cuda-device-only",
        ] {
            let line = format!("+gfx90a:xnack+,gfx90a:xnack- {flag} -c k.hip");
            assert_eq!(hold(&line, "gfx90a"), Retargeted::Unchanged, "{flag}");
        }
    }

    #[test]
    fn code_for_several_processors_stays_while_a_listed_one_needs_it() {
        for (id, entry) in [
            ("gfx11-generic", "gfx1100"),
            ("gfx9-4-generic:xnack-", "gfx942"),
            ("gfx1100", "gfx11-generic"),
            ("amdgcnspirv", "gfx1100"),
            ("gfx14-generic", "gfx1400"),
        ] {
            assert_eq!(
                hold(
                    &format!("+gfx908,gfx90a,{id} k.hip"),
                    &format!("gfx90a {entry}")
                ),
                changed(&format!("+gfx90a +{id} k.hip"), "gfx908")
            );
        }
        assert_eq!(
            hold("+gfx1100,gfx11-generic,amdgcnspirv k.hip", "gfx1100"),
            changed("+gfx1100 k.hip", "gfx11-generic amdgcnspirv")
        );
    }

    #[test]
    fn a_line_with_an_unread_file_stands() {
        assert!(stands(hold("@pipe -c k.hip", "gfx90a")));
    }

    #[test]
    fn an_output_for_one_target_never_gets_two() {
        let line = "--cuda-device-only -S k.hip -o k.s";
        assert!(stands(hold(line, "gfx90a gfx942")));
        assert_eq!(
            hold(line, "gfx90a"),
            changed(&format!("{line} +gfx90a"), "")
        );
    }

    #[test]
    fn hostile_lines() {
        let samples = [
            "--offload-arch=gfx90a:xnack+,gfx906 -Xarch_gfx906 -DA -x hip -c k.cpp -o k.o",
            "--offload-arch=gfx942 --no-offload-arch=all --offload-arch=native -c -- k.hip",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let list = split("gfx90a gfx942");
            let line = Line::parse(Program::Clang, &split(&String::from_utf8_lossy(bytes)));
            let Retargeted::Changed { words, .. } = retarget(&line, false, &list) else {
                return false;
            };
            let changed = Line::parse(Program::Clang, &words);
            let named = changed.targets();
            assert!(
                named
                    .iter()
                    .all(|id| list.iter().any(|entry| serves(id, entry))),
                "{words:?}"
            );
            true
        });
    }
}
