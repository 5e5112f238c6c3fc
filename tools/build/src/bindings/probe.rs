//! Probes: copies of the modules that are compiled with debug information, and never embedded.
//!
//! To the engine they are modules like any other, so they take tokens, are cached, and have their
//! inputs watched.

use std::mem::discriminant;
use std::sync::Arc;

use hipkiln_object::Target;

use crate::request::module::{self, Flags, Module, Settings};
use hipkiln_engine::clang::flags;
use hipkiln_engine::error::Result;

/// The user's flags come first, and may ask for debug information in a form that cannot be read.
const DEBUG: &str = "-g -O1 -w -gno-split-dwarf -gz=none -fno-debug-types-section";

/// Whether the module's kernels are written in C++ that is there before the build.
fn has_types(module: &Module) -> bool {
    module.source().is_some() && !module.is_assembly()
}

/// The names that a module's probes may have.
pub(super) fn names(module: &str) -> [String; 3] {
    ["host", "amd", "cuda"].map(|kind| format!("{module}.{kind}-types"))
}

/// A probe of each module for the first of each kind of target that it is built for: `host`, AMD and
/// NVIDIA. Each kind has its own headers and macros, so each may have its own kernels.
pub(crate) fn add(modules: &mut Vec<Module>, targets: &[Target]) -> Result<()> {
    let mut probes = Vec::new();
    for module in modules.iter().filter(|module| has_types(module)) {
        let mut kinds = Vec::new();
        for &target in targets
            .iter()
            .filter(|&&target| module.settings.suits(target))
        {
            if !kinds.contains(&discriminant(&target)) {
                kinds.push(discriminant(&target));
                probes.push(of(module, target));
            }
        }
    }
    modules.extend(probes);
    module::check_unique(modules)
}

/// A probe of each module for `host`, whatever it is built for.
pub(crate) fn on_host(modules: &[Module]) -> Vec<Module> {
    modules
        .iter()
        .filter(|it| has_types(it))
        .map(|module| of(module, Target::Host))
        .collect()
}

fn of(module: &Module, target: Target) -> Module {
    // clang leaves out a struct that is only pointed to. The host's compiler may be clang or g++.
    let [host, amd, cuda] = names(&module.name);
    let (name, whole) = match target {
        Target::Host => (host, "-fno-eliminate-unused-debug-types"),
        Target::Amd(_) => (amd, "-fstandalone-debug"),
        _ => (cuda, "-fstandalone-debug --cuda-noopt-device-debug"),
    };
    let only = glob::Pattern::new(&target.to_string())
        .into_iter()
        .collect();
    let mut settings = Settings {
        only: Some(only),
        ..Settings::clone(&module.settings)
    };
    settings
        .flags
        .retain(|flags| flags.words != [crate::host::CHECKED]);
    settings.flags.push(Flags {
        only: None,
        words: flags::split(&format!("{DEBUG} {whole}")),
    });
    Module {
        name: name.into(),
        origin: module.origin.clone(),
        settings: Arc::new(settings),
        variant: module.variant.clone(),
    }
}
