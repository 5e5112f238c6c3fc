//! Probes: copies of the modules that are compiled with debug information, and never embedded.
//!
//! To the engine they are modules like any other, so they take tokens, are cached, and have their
//! inputs watched.

use std::sync::Arc;

use hipkiln_engine::clang::flags;
use hipkiln_engine::error::Result;
use hipkiln_object::Target;

use crate::host::CHECKED;
use crate::library::Targets;
use crate::request::module::{self, Flags, Module, Settings};
use crate::request::pattern::TargetPattern;

/// The user's flags come first, and may ask for debug information in a form that cannot be read.
const DEBUG: &str = "-g -O1 -w -gno-split-dwarf -gz=none -fno-debug-types-section";

/// A kind of target. Each has its own headers and macros, so each may have its own kernels.
#[derive(Clone, Copy, PartialEq)]
enum Backend {
    Host,
    Amd,
    Cuda,
}

impl Backend {
    fn of(target: Target) -> Backend {
        match target {
            Target::Host => Backend::Host,
            Target::Amd(_) => Backend::Amd,
            _ => Backend::Cuda,
        }
    }

    fn probe_name(self, module: &str) -> String {
        match self {
            Backend::Host => format!("{module}.host-types"),
            Backend::Amd => format!("{module}.amd-types"),
            Backend::Cuda => format!("{module}.cuda-types"),
        }
    }

    /// Without these, clang leaves out a struct that is only pointed to. The host's compiler may be
    /// clang or g++.
    fn flags_for_all_types(self) -> &'static str {
        match self {
            Backend::Host => "-fno-eliminate-unused-debug-types",
            Backend::Amd => "-fstandalone-debug",
            Backend::Cuda => "-fstandalone-debug --cuda-noopt-device-debug",
        }
    }
}

/// The names that a module's probes may have.
pub(super) fn names(module: &str) -> [String; 3] {
    [Backend::Host, Backend::Amd, Backend::Cuda].map(|backend| backend.probe_name(module))
}

/// Adds a probe of each HIP module for the first target of each back end that it is built for.
pub(crate) fn add(modules: &mut Vec<Module>, targets: &Targets) -> Result<()> {
    let mut all = targets.named.clone();
    if targets.implied_host {
        all.push(Target::Host);
    }
    let mut probes = Vec::new();
    for module in modules.iter().filter(|module| module.is_hip()) {
        let mut backends = Vec::new();
        for &target in &all {
            let backend = Backend::of(target);
            if module.settings.suits(target) && !backends.contains(&backend) {
                backends.push(backend);
                probes.push(probe(module, target));
            }
        }
    }
    modules.extend(probes);
    module::check_unique(modules)
}

/// A probe of each HIP module for `host`, whatever it is built for.
pub(crate) fn on_host(modules: &[Module]) -> Vec<Module> {
    modules
        .iter()
        .filter(|module| module.is_hip())
        .map(|module| probe(module, Target::Host))
        .collect()
}

fn probe(module: &Module, target: Target) -> Module {
    let backend = Backend::of(target);
    let mut settings = Settings::clone(&module.settings);
    settings.only = Some(vec![TargetPattern::of(target)]);
    settings.flags.retain(|flags| flags.words != [CHECKED]);
    settings.flags.push(Flags {
        only: None,
        words: flags::split(&format!("{DEBUG} {}", backend.flags_for_all_types())),
    });
    Module {
        name: backend.probe_name(&module.name).into(),
        input: module.input.clone(),
        settings: Arc::new(settings),
        variant: module.variant.clone(),
    }
}
