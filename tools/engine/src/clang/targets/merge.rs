//! Covers the same GPUs with fewer compiles.

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_object::{AmdTarget, Target};

use super::join;
use super::support::Support;

/// Which targets may share one compile. Merging changes the machine code, and can cost speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// None.
    #[default]
    Off,
    /// A feature's two modes, such as `xnack+` and `xnack-`.
    Features,
    /// Those, and the members of a generic target such as `gfx11-generic`. Needs ROCm 6.4 to run.
    Generic,
}

/// Each target to build, with the targets that it stands for.
pub type Merged = BTreeMap<Target, BTreeSet<Target>>;

/// Picks out one of a target's features.
type Feature = fn(&mut AmdTarget) -> &mut Option<bool>;

/// The fewest targets that cover `targets`, as far as `level` and the toolchain allow.
pub fn merge(targets: &[Target], level: Merge, support: &Support) -> Merged {
    let mut merged = Merged::new();
    for &target in targets {
        merged.insert(target, BTreeSet::from([target]));
    }
    if level == Merge::Off {
        return merged;
    }
    let features: [Feature; 2] = [|target| &mut target.xnack, |target| &mut target.sramecc];
    for feature in features {
        merged = regroup(merged, |target, all| without_feature(target, all, feature));
    }
    if level == Merge::Generic {
        merged = regroup(merged, |target, all| to_generic(target, all, support));
    }
    merged
}

/// Drops a feature if the list has each target of this processor in both of its modes. A bundle
/// cannot mix a processor with and without a feature, so all of them lose it or none.
fn without_feature(mut target: AmdTarget, all: &[AmdTarget], feature: Feature) -> AmdTarget {
    for &other in all {
        if other.processor != target.processor {
            continue;
        }
        let mut opposite = other;
        if let Some(on) = feature(&mut opposite) {
            *on = !*on;
        }
        if !all.contains(&opposite) {
            return target;
        }
    }
    *feature(&mut target) = None;
    target
}

/// The generic target of its family, if that would stand for several processors of the list.
fn to_generic(target: AmdTarget, all: &[AmdTarget], support: &Support) -> AmdTarget {
    let generic = match target.processor.generic() {
        Some(generic) if support.has(generic) => generic,
        _ => target.processor,
    };
    let mut members = BTreeSet::new();
    for other in all {
        if other.processor == generic || other.processor.generic() == Some(generic) {
            members.insert(other.processor);
        }
    }
    if members.len() > 1 {
        AmdTarget::new(generic)
    } else {
        target
    }
}

/// Puts each AMD target's members under the target that `replace` gives for it, among all.
fn regroup(merged: Merged, replace: impl Fn(AmdTarget, &[AmdTarget]) -> AmdTarget) -> Merged {
    let all: Vec<AmdTarget> = merged.keys().filter_map(|target| target.amd()).collect();
    let mut regrouped = Merged::new();
    for (mut target, members) in merged {
        if let Some(amd) = target.amd() {
            target = Target::Amd(replace(amd, &all));
        }
        regrouped.entry(target).or_default().extend(members);
    }
    regrouped
}

/// A note for the user on each target that stands for several.
pub fn describe_merges(merged: &Merged) -> Vec<String> {
    let mut notes = Vec::new();
    for (target, members) in merged {
        if members.len() < 2 {
            continue;
        }
        let needs = if target.amd().is_some_and(|amd| amd.processor.is_generic()) {
            "needs ROCm 6.4 or later"
        } else {
            "needs no newer ROCm"
        };
        let members = join(members);
        notes.push(format!("merged {members} into {target}, which {needs}"));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clang::targets::list::ALL;

    fn merged(list: &str, level: Merge) -> String {
        let targets: Vec<Target> = list
            .split_whitespace()
            .map(|name| name.parse().unwrap())
            .collect();
        join(merge(&targets, level, &Support::assumed()).keys())
    }

    #[test]
    fn the_nine_become_seven_or_five() {
        let seven = "gfx908, gfx90a, gfx942, gfx1100, gfx1101, gfx1200, gfx1201";
        assert_eq!(merged(ALL, Merge::Features), seven);
        assert_eq!(
            merged(ALL, Merge::Generic),
            "gfx908, gfx90a, gfx942, gfx11-generic, gfx12-generic"
        );
    }

    #[test]
    fn nothing_is_merged_that_saves_no_compile_or_breaks_the_bundle() {
        assert_eq!(
            merged("gfx90a:xnack- gfx1100 host", Merge::Generic),
            "gfx90a:xnack-, gfx1100, host"
        );
        let three = "gfx90a:sramecc+:xnack+ gfx90a:sramecc+:xnack- gfx90a:sramecc-:xnack-";
        assert_eq!(merged(three, Merge::Features), three.replace(' ', ", "));
    }
}
