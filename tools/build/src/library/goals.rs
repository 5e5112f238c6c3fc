//! Which code objects a build makes.

use std::sync::Arc;

use hipkiln_object::Target;

use crate::request::module::Module;
use hipkiln_engine::clang::targets::{self, Merge, Support};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::reporter::Reporter;

/// The targets of a build.
pub(crate) struct Targets {
    pub named: Vec<Target>,
    /// `host` was not named, but is added to every module that can have it.
    pub implied_host: bool,
    pub merge: Merge,
    pub support: Support,
}

/// One code object to make.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub module: usize,
    pub target: Target,
}

impl Targets {
    pub(super) fn slots(&self, modules: &[Module], reporter: &mut Reporter) -> Result<Vec<Slot>> {
        let (mut slots, mut list) = (Vec::new(), Vec::new());
        for (number, module) in modules.iter().enumerate() {
            // The variants of a module are neighbours, and share its list.
            let is_variant = !module.variant.is_empty()
                && number > 0
                && Arc::ptr_eq(&modules[number - 1].settings, &module.settings);
            if !is_variant {
                list = self.of(module, reporter)?;
            }
            slots.extend(list.iter().map(|&target| Slot {
                module: number,
                target,
            }));
        }
        Ok(slots)
    }

    /// What to build a module for.
    fn of(&self, module: &Module, reporter: &mut Reporter) -> Result<Vec<Target>> {
        let mut suited = self.named.clone();
        if self.implied_host && !module.is_assembly() {
            suited.push(Target::Host);
        }
        suited.retain(|&target| module.settings.suits(target));
        if let Some(other) = suited
            .iter()
            .find(|target| module.is_assembly() && target.amd().is_none())
        {
            return Err(not_for_assembly(&module.name, *other));
        }
        if suited.is_empty() {
            let name = module.source().unwrap_or(&module.name);
            reporter.note(&format!(
                "{name} suits none of the targets, so it is left out"
            ));
        }
        // Written assembly names its exact target, which a merged one would contradict.
        let merge = if module.is_assembly() {
            Merge::Off
        } else {
            self.merge
        };
        let mut merged = targets::merge(&suited, merge, &self.support);
        // A merged target has one set of flags, so it can only stand for targets with just those.
        for less in [Merge::Features, Merge::Off] {
            let flags = |target: &Target| module.settings.flags_for(*target);
            let differs = merged.iter().find(|(target, members)| {
                members
                    .iter()
                    .any(|member| member != *target && flags(member) != flags(target))
            });
            let Some((target, _)) = differs else { break };
            reporter.note(&format!(
                "{target} is not built for {}, as the targets that it stands for have other flags",
                module.source().unwrap_or(&module.name)
            ));
            merged = targets::merge(&suited, less, &self.support);
        }
        for text in targets::describe_merges(&merged) {
            reporter.note(&text);
        }
        Ok(merged.into_keys().collect())
    }
}

pub(super) fn not_for_assembly(module: &str, target: Target) -> Error {
    Error::Usage(format!(
        "the module `{module}` is AMDGPU assembly, which cannot be built for {target}; drop that \
         target, or give the module `only = [\"gfx*\"]` in a manifest"
    ))
}
