//! Which code objects a build makes.

use std::sync::Arc;

use hipkiln_engine::clang::targets::{self, Merge, Merged, Support};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::reporter::Reporter;
use hipkiln_object::Target;

use crate::request::module::{Module, Role, Settings};

/// The targets of a build.
pub(crate) struct Targets {
    pub named: Vec<Target>,
    /// The GPUs that `rocm` has named through a generic target, each with that target.
    pub behind_generics: Vec<(Target, Target)>,
    /// `host` was not named, but is added to every module that can have it.
    pub implied_host: bool,
    pub merge: Merge,
    pub support: Support,
}

/// One code object to make.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// The module's place in the list.
    pub module: usize,
    pub target: Target,
}

impl Targets {
    pub(super) fn goals(&self, modules: &[Module], reporter: &mut Reporter) -> Result<Vec<Goal>> {
        let mut goals = Vec::new();
        let mut targets = Vec::new();
        for (number, module) in modules.iter().enumerate() {
            // The variants of a module are neighbours, and share its targets.
            let is_next_variant = number > 0
                && !module.variant.is_empty()
                && Arc::ptr_eq(&modules[number - 1].settings, &module.settings);
            if !is_next_variant {
                targets = self.to_compile(module, reporter)?;
            }
            for &target in &targets {
                goals.push(Goal {
                    module: number,
                    target,
                });
            }
        }
        Ok(goals)
    }

    /// The targets that a module must run on.
    pub fn suited(&self, module: &Module) -> Vec<Target> {
        let mut suited = self.named.clone();
        if self.implied_host && !module.is_assembly() {
            suited.push(Target::Host);
        }
        for &(gpu, generic) in &self.behind_generics {
            if module.settings.singles_out(gpu, generic) && !suited.contains(&gpu) {
                suited.push(gpu);
            }
        }
        suited.retain(|&target| module.settings.suits(target));
        suited
    }

    fn to_compile(&self, module: &Module, reporter: &mut Reporter) -> Result<Vec<Target>> {
        let suited = match module.settings.role {
            Role::Code => self.suited(module),
            Role::Probe(target) => return Ok(vec![target]),
            Role::StandIn => return Ok(vec![Target::Host]),
        };
        if module.is_assembly() {
            if let Some(&other) = suited.iter().find(|target| target.amd().is_none()) {
                return Err(not_for_assembly(&module.name, other));
            }
        }
        if suited.is_empty() {
            let name = name_in_notes(module);
            reporter.note(&format!(
                "{name} suits none of the targets, so it is left out"
            ));
        }
        Ok(self.merged(module, &suited, reporter))
    }

    /// The targets to compile a module for, so that it runs on those that it suits.
    fn merged(&self, module: &Module, suited: &[Target], reporter: &mut Reporter) -> Vec<Target> {
        // Written assembly names its exact target, which a merged one would contradict.
        let level = if module.is_assembly() {
            Merge::Off
        } else {
            self.merge
        };
        let mut merged = targets::merge(suited, level, &self.support);
        for lower in [Merge::Features, Merge::Off] {
            let Some(target) = with_other_flags(&merged, &module.settings) else {
                break;
            };
            reporter.note(&format!(
                "{target} is not built for {}, as the targets that it stands for have other flags",
                name_in_notes(module)
            ));
            merged = targets::merge(suited, lower, &self.support);
        }
        for note in targets::describe_merges(&merged) {
            reporter.note(&note);
        }
        merged.into_keys().collect()
    }
}

/// A merged target that cannot stand for one of its members, as it has only one set of flags.
fn with_other_flags(merged: &Merged, settings: &Settings) -> Option<Target> {
    for (&target, members) in merged {
        for &member in members {
            if member != target && settings.flags_for(member) != settings.flags_for(target) {
                return Some(target);
            }
        }
    }
    None
}

/// Its source if it has one, as a note is for all of its variants.
fn name_in_notes(module: &Module) -> &str {
    module.sources().first().unwrap_or(&module.name)
}

pub(super) fn not_for_assembly(module: &str, target: Target) -> Error {
    Error::Usage(format!(
        "the module `{module}` is AMDGPU assembly, which cannot be built for {target}; drop that \
         target, or give the module `only = [\"gfx*\"]` in a manifest"
    ))
}
