//! Covers the same GPUs with fewer compiles.

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_object::{AmdTarget, Target};

use super::Support;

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

pub fn merge(targets: &[Target], level: Merge, support: &Support) -> Merged {
    let mut merged: Merged = targets
        .iter()
        .map(|&target| (target, [target].into()))
        .collect();
    if level == Merge::Off {
        return merged;
    }
    let features: [fn(&mut AmdTarget) -> &mut Option<bool>; 2] =
        [|t| &mut t.xnack, |t| &mut t.sramecc];
    for feature in features {
        // A bundle cannot mix a processor with and without a feature, so all of it goes or none.
        merged = regroup(merged, |mut target, all| {
            let has_twin = |&(mut other): &AmdTarget| {
                *feature(&mut other) = feature(&mut other).map(|on| !on);
                all.contains(&other)
            };
            if all
                .iter()
                .filter(|other| other.processor == target.processor)
                .all(has_twin)
            {
                *feature(&mut target) = None;
            }
            target
        });
    }
    if level == Merge::Generic {
        merged = regroup(merged, |target, all| {
            let generic = target
                .processor
                .generic()
                .filter(|&g| support.lack(g).is_none());
            let generic = generic.unwrap_or(target.processor);
            let kin = all
                .iter()
                .filter(|t| t.processor == generic || t.processor.generic() == Some(generic));
            let several = kin.map(|kin| kin.processor).collect::<BTreeSet<_>>().len() > 1;
            if several {
                AmdTarget::new(generic)
            } else {
                target
            }
        });
    }
    merged
}

fn regroup(merged: Merged, into: impl Fn(AmdTarget, &[AmdTarget]) -> AmdTarget) -> Merged {
    let all: Vec<AmdTarget> = merged.keys().filter_map(|target| target.amd()).collect();
    let mut regrouped = Merged::new();
    for (target, members) in merged {
        let target = target.amd().map_or(target, |amd| into(amd, &all).into());
        regrouped.entry(target).or_default().extend(members);
    }
    regrouped
}

pub fn describe(merged: &Merged) -> impl Iterator<Item = String> {
    merged
        .iter()
        .filter(|(_, members)| members.len() > 1)
        .map(|(target, members)| {
            let needs = match target.amd().is_some_and(|amd| amd.processor.is_generic()) {
                true => "needs ROCm 6.4 or later",
                false => "needs no newer ROCm",
            };
            format!(
                "merged {} into {target}, which {needs}",
                super::join(members)
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(list: &str, level: Merge) -> String {
        let targets: Vec<Target> = list
            .split_whitespace()
            .map(|t| t.parse().unwrap())
            .collect();
        crate::clang::targets::join(merge(&targets, level, &Support::assumed()).keys())
    }

    #[test]
    fn the_nine_become_seven_or_five() {
        let nine = crate::clang::targets::NINE;
        let seven = "gfx908, gfx90a, gfx942, gfx1100, gfx1101, gfx1200, gfx1201";
        assert_eq!(merged(nine, Merge::Features), seven);
        assert_eq!(
            merged(nine, Merge::Generic),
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
