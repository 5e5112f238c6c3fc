//! Holds the arguments of a HIP line to a list of targets.
//!
//! Ids are compared as text, so that one which is newer than hipkiln is treated like any other.

use super::kind::{Kind, items};
use crate::flags::Property;

const ADDS: [&str; 3] = ["--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="];
const REMOVES: [&str; 2] = ["--no-offload-arch=", "--no-cuda-gpu-arch="];
/// Followed by an id, it gives the next word to the passes for exactly that id.
const FOR_ONE_TARGET: &str = "-Xarch_";

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    /// There is nothing to change.
    Unchanged,
    /// These are the new arguments, which lack these ids of the old ones.
    Changed { args: Vec<String>, dropped: Vec<String> },
    /// It stands, because it names only these ids of other processors. Its source may use
    /// instructions that no other processor has.
    OnlyOthers(Vec<String>),
    /// It stands, because its output holds one target and the list would give it several.
    OneOutput,
}

/// Replaces each target by the entries of `list` for the same processor, and drops the others.
pub(super) fn retarget(args: &[String], kind: Kind, list: &[String]) -> Outcome {
    let items = items(args);
    let has = |test: fn(&str) -> bool| items.iter().any(|item| test(&item[0]));
    let named = named_targets(&items);
    // Only relocatable code gives a link any work for a target.
    let needs_targets = kind == Kind::Compile || has(|word| Property::Relocatable.of(word));
    // `--offload=` chooses another kind of device, such as SPIR-V.
    let is_not_amd = has(|word| word.starts_with("--offload="));
    // An option without its value would take a target that is added after it.
    let is_cut_short = matches!(items.last(), Some([word]) if Property::SeparateValue.of(word));
    if kind == Kind::Other || is_not_amd || is_cut_short || named.is_empty() && !needs_targets {
        return Outcome::Unchanged;
    }

    // `native` is the build machine's GPU, which need not be the site's.
    let takes_all = named.is_empty() || named.contains(&"native");
    let mut kept: Vec<&str> = list.iter().map(String::as_str).collect();
    kept.retain(|entry| takes_all || named.iter().any(|id| processor(id) == processor(entry)));
    if kept.is_empty() {
        return Outcome::OnlyOthers(named.into_iter().map(String::from).collect());
    }
    let dropped: Vec<String> =
        named.iter().filter(|id| !kept.contains(id)).map(|id| id.to_string()).collect();
    if dropped.is_empty() && named.len() == kept.len() {
        return Outcome::Unchanged;
    }
    let is_unbundled = has(|word| word == "--no-gpu-bundle-output")
        || has(|word| Property::DeviceOnly.of(word))
            && has(|word| ["-S", "-E", "-emit-llvm"].contains(&word));
    if is_unbundled && named.len() <= 1 && kept.len() > 1 {
        return Outcome::OneOutput;
    }
    Outcome::Changed { args: replace(&items, &named, &kept), dropped }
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
            named.retain(|id| !ids.split(',').any(|removed| removed == "all" || removed == *id));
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
        } else if let Some(id) = word.strip_prefix(FOR_ONE_TARGET).filter(|id| named.contains(id)) {
            // An entry inherits the flags of the id that it replaces. Those of a dropped id must
            // go too, as the driver would warn that they are unused.
            for entry in kept.iter().filter(|entry| replaced_by(entry, named) == Some(id)) {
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
    args.splice(place..place, kept.iter().map(|entry| format!("--offload-arch={entry}")));
    args
}

/// The id whose place an entry takes: itself, or else the first of the same processor.
fn replaced_by<'a>(entry: &str, named: &[&'a str]) -> Option<&'a str> {
    let same = named.iter().find(|id| **id == entry);
    same.or(named.iter().find(|id| processor(id) == processor(entry))).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::split;
    use crate::rewrite::kind;

    /// `+` stands for `--offload-arch=`.
    fn words(text: &str) -> Vec<String> {
        split(&format!(" {text}").replace(" +", " --offload-arch="))
    }

    fn hold(line: &str, list: &str) -> Outcome {
        retarget(&words(line), kind::of(&words(line), false), &split(list))
    }

    fn changed(line: &str, dropped: &str) -> Outcome {
        Outcome::Changed { args: words(line), dropped: split(dropped) }
    }

    #[test]
    fn targets_match_by_processor_and_become_the_lists_entries() {
        assert_eq!(
            hold("+gfx908 +gfx90a:xnack+,gfx90a:xnack- -O2 +gfx9999 -c k.hip", "gfx90a gfx942"),
            changed("-O2 +gfx90a -c k.hip", "gfx908 gfx90a:xnack+ gfx90a:xnack- gfx9999")
        );
        assert_eq!(
            hold(
                "--cuda-gpu-arch=gfx90a --amdgpu-target=gfx906 k.hip",
                "gfx90a:xnack+ gfx90a:xnack-"
            ),
            changed("+gfx90a:xnack+ +gfx90a:xnack- k.hip", "gfx90a gfx906")
        );
        assert_eq!(hold("+gfx942 -c k.hip +gfx90a", "gfx90a gfx942 gfx1100"), Outcome::Unchanged);
    }

    #[test]
    fn a_line_that_names_none_gets_the_list() {
        assert_eq!(hold("-c k.hip", "gfx90a gfx942"), changed("-c k.hip +gfx90a +gfx942", ""));
        assert_eq!(hold("-c -- k.hip", "gfx90a"), changed("-c +gfx90a -- k.hip", ""));
        assert_eq!(hold("-c k.hip -o", "gfx90a"), Outcome::Unchanged);
        assert_eq!(hold("+native -c k.hip", "gfx90a"), changed("+gfx90a -c k.hip", "native"));
    }

    #[test]
    fn a_line_for_other_processors_stands() {
        assert_eq!(hold("+gfx906 -c k.hip", "gfx90a"), Outcome::OnlyOthers(split("gfx906")));
        assert_eq!(
            hold("+gfx90a,gfx906 --no-offload-arch=gfx90a -c k.hip", "gfx90a"),
            Outcome::OnlyOthers(split("gfx906"))
        );
        assert_eq!(hold("--offload=spirv64 -c k.hip", "gfx90a"), Outcome::Unchanged);
        assert_eq!(hold("-fopenmp +gfx906,gfx90a -c k.c", "gfx90a"), Outcome::Unchanged);
    }

    #[test]
    fn only_options_for_targets_are_touched() {
        let rest = "--offload-arch-tool=x -Xclang +gfx906 -Xarch_device -O1 -c k.hip";
        assert_eq!(
            hold(&format!("+gfx908 --no-offload-arch=all +gfx90a,gfx942 {rest}"), "gfx90a"),
            changed(&format!("--no-offload-arch=all +gfx90a {rest}"), "gfx942")
        );
    }

    #[test]
    fn flags_for_one_target_follow_it() {
        let line = "+gfx90a,gfx942 -Xarch_gfx90a -DA -Xarch_gfx942 -DB k.hip";
        assert_eq!(
            hold(line, "gfx90a:xnack-"),
            changed("+gfx90a:xnack- -Xarch_gfx90a:xnack- -DA k.hip", "gfx90a gfx942")
        );
    }

    #[test]
    fn a_link_names_what_its_objects_hold() {
        assert_eq!(
            hold("--hip-link +gfx90a,gfx942 a.o", "gfx90a"),
            changed("--hip-link +gfx90a a.o", "gfx942")
        );
        assert_eq!(
            hold("--hip-link -fgpu-rdc a.o", "gfx90a"),
            changed("--hip-link -fgpu-rdc a.o +gfx90a", "")
        );
        assert_eq!(hold("--hip-link a.o", "gfx90a"), Outcome::Unchanged);
    }

    #[test]
    fn an_output_for_one_target_never_gets_two() {
        let line = "--cuda-device-only -S k.hip -o k.s";
        assert_eq!(hold(line, "gfx90a gfx942"), Outcome::OneOutput);
        assert_eq!(hold(line, "gfx90a"), changed(&format!("{line} +gfx90a"), ""));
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
            let Outcome::Changed { args, .. } = retarget(&line, Kind::Compile, &list) else {
                return false;
            };
            let named = named_targets(&items(&args));
            assert!(named.iter().all(|id| list.iter().any(|entry| entry == id)), "{args:?}");
            true
        });
    }
}
