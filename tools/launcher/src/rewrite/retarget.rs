//! Holds the arguments of a HIP line to a list of targets.

use hipkiln_object::AmdTarget;

use super::kind::{Kind, items};
use hipkiln_engine::clang::flags::Property;

const ADDS: [&str; 3] = ["--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="];
const REMOVES: [&str; 2] = ["--no-offload-arch=", "--no-cuda-gpu-arch="];
/// Followed by an id, it gives the next word to the passes for exactly that id.
const FOR_ONE_TARGET: &str = "-Xarch_";

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    /// There is nothing to change.
    Unchanged,
    /// These are the new arguments, which lack these ids of the old ones.
    Changed {
        args: Vec<String>,
        dropped: Vec<String>,
    },
    /// It must stay as it is for this reason, although it is not held to the list.
    Stands(String),
}

/// Drops the targets whose code no GPU of `list` needs.
pub(super) fn retarget(
    args: &[String],
    kind: Kind,
    is_relocatable: bool,
    list: &[String],
) -> Outcome {
    let items = items(args);
    let has = |test: fn(&str) -> bool| items.iter().any(|item| test(&item[0]));
    // `--offload=` chooses another kind of device, such as SPIR-V.
    let is_not_amd = has(|word| word.starts_with("--offload="));
    // An option without its value would take a target that is added after it.
    let is_cut_short = matches!(items.last(), Some([word]) if Property::SeparateValue.of(word));
    if kind == Kind::Other || is_not_amd || is_cut_short {
        return Outcome::Unchanged;
    }
    if has(|word| word.starts_with('@')) {
        return Outcome::Stands("hipkiln cannot read one of its @files".into());
    }

    let named = named_targets(&items);
    // `native` is the build machine's GPU, which need not be the site's.
    let is_open = named.is_empty() || named.contains(&"native");
    // Compiles and links of relocatable code must agree on each id, and hipkiln may not see them
    // all. So it only takes ids away, and judges each on its own.
    let is_linked_by_id = is_relocatable || kind == Kind::Link;
    if is_open && is_linked_by_id {
        return Outcome::Stands("it has -fgpu-rdc and leaves its targets open".into());
    }
    // A generic entry stands for its members, which may have better code of their own.
    let lists_generic = list
        .iter()
        .any(|entry| processor(entry).ends_with("-generic"));
    let mut kept: Vec<&str> = Vec::new();
    if is_open {
        kept.extend(list.iter().map(String::as_str));
    } else if is_linked_by_id || lists_generic || depends_on_features(&items) {
        kept.extend(
            named
                .iter()
                .filter(|id| list.iter().any(|entry| serves(id, entry))),
        );
    } else {
        kept = in_lists_spelling(&named, list);
    }
    if kept.is_empty() {
        // Its source may use instructions that no other processor has.
        return Outcome::Stands(format!("it names only {}", named.join(", ")));
    }
    let dropped: Vec<String> = named
        .iter()
        .filter(|id| !kept.contains(id))
        .map(|id| id.to_string())
        .collect();
    if dropped.is_empty() && named.len() == kept.len() {
        return Outcome::Unchanged;
    }
    let is_unbundled = has(|word| word == "--no-gpu-bundle-output")
        || has(|word| Property::DeviceOnly.of(word))
            && has(|word| ["-S", "-E", "-emit-llvm"].contains(&word));
    if is_unbundled && named.len() <= 1 && kept.len() > 1 {
        return Outcome::Stands("its output can hold only one target".into());
    }
    Outcome::Changed {
        args: replace(&items, &named, &kept),
        dropped,
    }
}

/// Whether an id's features may matter beyond the GPUs that run its code. A build may file device
/// code under its id, AddressSanitizer needs `xnack+`, and each mode may have flags of its own.
fn depends_on_features(items: &[&[String]]) -> bool {
    items.iter().any(|item| {
        let word = &item[0];
        Property::DeviceOnly.of(word)
            || word.starts_with("-fsanitize=")
            || word.starts_with(FOR_ONE_TARGET) && word.contains(':')
    })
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
    let (code, gpu) = (code.processor, gpu.processor);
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

fn value<'a>(word: &'a str, options: &[&str]) -> Option<&'a str> {
    options.iter().find_map(|option| word.strip_prefix(option))
}

/// The ids that the driver would build, in the line's order.
fn named_targets<'a>(items: &[&'a [String]]) -> Vec<&'a str> {
    let mut named = Vec::new();
    for item in items {
        if let Some(ids) = value(&item[0], &ADDS) {
            for id in ids.split(',') {
                if !id.is_empty() && !named.contains(&id) {
                    named.push(id);
                }
            }
        } else if let Some(ids) = value(&item[0], &REMOVES) {
            named.retain(|id| {
                !ids.split(',')
                    .any(|removed| removed == "all" || removed == *id)
            });
        }
    }
    named
}

/// The arguments with `kept` where the last option for targets stood.
fn replace(items: &[&[String]], named: &[&str], kept: &[&str]) -> Vec<String> {
    let (mut args, mut place) = (Vec::new(), None);
    for item in items {
        let word = &item[0];
        let removed = value(word, &REMOVES);
        if removed.is_some() || value(word, &ADDS).is_some() {
            // This one also cancels the targets in the compiler's configuration file.
            if removed == Some("all") {
                args.push(word.clone());
            }
            place = Some(args.len());
        } else if let Some(id) = word
            .strip_prefix(FOR_ONE_TARGET)
            .filter(|id| named.contains(id))
        {
            // An entry inherits the flags of the id that it replaces. Those of a dropped id must
            // go too, as the driver would warn that they are unused.
            for entry in kept
                .iter()
                .filter(|entry| replaced_by(entry, named) == Some(id))
            {
                args.push(format!("{FOR_ONE_TARGET}{entry}"));
                args.extend_from_slice(&item[1..]);
            }
        } else {
            if word == "--" && place.is_none() {
                place = Some(args.len());
            }
            args.extend_from_slice(item);
        }
    }
    let place = place.unwrap_or(args.len());
    args.splice(
        place..place,
        kept.iter().map(|entry| format!("--offload-arch={entry}")),
    );
    args
}

/// The id whose place an entry takes: itself, or else the first of the same processor.
fn replaced_by<'a>(entry: &str, named: &[&'a str]) -> Option<&'a str> {
    let same = named.iter().find(|id| **id == entry);
    same.or(named.iter().find(|id| processor(id) == processor(entry)))
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::kind;
    use hipkiln_engine::clang::flags::split;

    /// `+` stands for `--offload-arch=`.
    fn words(text: &str) -> Vec<String> {
        split(&format!(" {text}").replace(" +", " --offload-arch="))
    }

    fn hold(line: &str, list: &str) -> Outcome {
        let kind = kind::of(&words(line), false);
        retarget(&words(line), kind, line.contains("-fgpu-rdc"), &split(list))
    }

    fn stands(outcome: Outcome) -> bool {
        matches!(outcome, Outcome::Stands(_))
    }

    fn changed(line: &str, dropped: &str) -> Outcome {
        Outcome::Changed {
            args: words(line),
            dropped: split(dropped),
        }
    }

    #[test]
    fn targets_match_by_processor_and_become_the_lists_entries() {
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
            Outcome::Unchanged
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
        assert_eq!(hold("-c k.hip -o", "gfx90a"), Outcome::Unchanged);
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
            Outcome::Unchanged
        );
        assert_eq!(
            hold("-fopenmp +gfx906,gfx90a -c k.c", "gfx90a"),
            Outcome::Unchanged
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
            Outcome::Unchanged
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
            assert_eq!(hold(&line, "gfx90a"), Outcome::Unchanged, "{flag}");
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
            let line = split(&String::from_utf8_lossy(bytes));
            let Outcome::Changed { args, .. } = retarget(&line, Kind::Compile, false, &list) else {
                return false;
            };
            let named = named_targets(&items(&args));
            assert!(
                named
                    .iter()
                    .all(|id| list.iter().any(|entry| serves(id, entry))),
                "{args:?}"
            );
            true
        });
    }
}
