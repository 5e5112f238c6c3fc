//! Probes: copies of the modules that are compiled with debug information, and never embedded.
//!
//! To the engine they are modules like any other, so they take tokens, are cached, and have their
//! inputs watched.

use std::sync::Arc;

use hipkiln_engine::clang::flags::{self, Argument, Meaning};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Result;
use hipkiln_engine::inputs::Search;
use hipkiln_object::{KNOWN_TARGETS, Target};

use super::view::{self, Conditions};
use crate::host::{self, CHECKED, SIGNATURES};
use crate::library::Targets;
use crate::request::module::{Flags, Module, Role, Settings};

/// The user's flags come first, and may ask for debug information in a form that cannot be read.
/// None of these changes the code, so a probe compiles whenever its module does.
const DEBUG: &str = "-g -w -gno-split-dwarf -gz=none -fno-debug-types-section";

const STAND_IN: &str = "-signatures";

/// A kind of target. Each has its own headers and macros, so each may have its own kernels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

    fn name(self) -> &'static str {
        match self {
            Backend::Host => "host",
            Backend::Amd => "amd",
            Backend::Cuda => "cuda",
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

/// The name of the module that a probe of this name is a copy of.
pub(super) fn module_of(probe: &str) -> &str {
    probe.rsplit_once('.').map_or(probe, |(module, _)| module)
}

pub(super) fn is_stand_in(probe: &str) -> bool {
    probe.ends_with(STAND_IN)
}

/// The probes of each HIP module, with its stand-ins last. Between them they show the kernels that
/// it has on any target, whether or not that is among the `targets`.
///
/// `written` has the modules as they were before their templates were instantiated.
pub(crate) fn of_all(
    context: &Context,
    written: &[Module],
    modules: &[Module],
    targets: Option<&Targets>,
) -> Result<Vec<Module>> {
    let mut probes = Vec::new();
    for (written, module) in written.iter().zip(modules) {
        if !module.is_hip() {
            continue;
        }
        let conditions = Conditions::of(written)?;
        let mut suited = targets.map_or(Vec::new(), |targets| targets.suited(module));
        suited.sort_by_key(|&target| Backend::of(target));
        let mut seen = Vec::new();
        for target in suited {
            let backend = Backend::of(target);
            let view = (backend, conditions.view(target));
            if seen.contains(&view) {
                continue;
            }
            let mut label = backend.name().to_owned();
            if seen.iter().any(|(other, _)| *other == backend) {
                label = target.file_stem();
            }
            probes.push(probe(module, target, &label));
            seen.push(view);
        }

        for &target in KNOWN_TARGETS.iter() {
            if !module.settings.suits(target) {
                continue;
            }
            let backend = Backend::of(target);
            let view = conditions.view(target);
            if seen.iter().any(|(_, other)| *other == view) {
                continue;
            }
            // Every NVIDIA target would have a view of its own, if its number is tested.
            if backend == Backend::Cuda && seen.iter().any(|(other, _)| *other == backend) {
                break;
            }
            probes.extend(stand_in(context, module, target, &conditions)?);
            seen.push((backend, view));
        }
    }
    Ok(probes)
}

fn probe(module: &Module, target: Target, label: &str) -> Module {
    let mut settings = Settings::clone(&module.settings);
    settings.role = Role::Probe(target);
    settings.flags.retain(|flags| flags.words != [CHECKED]);
    settings.flags.push(debug_flags(Backend::of(target)));
    copy(module, format!("{label}-types"), settings)
}

/// A probe that needs no toolchain for its target: the host's compiler reads the source with that
/// target's macros. Without that compiler, there is none.
fn stand_in(
    context: &Context,
    module: &Module,
    target: Target,
    conditions: &Conditions,
) -> Result<Option<Module>> {
    let mut settings = Settings::clone(&module.settings);
    if host::compiler_words(context.variables, &context.state, &settings.dir).is_err() {
        return Ok(None);
    }
    let prelude = [("target.h", &*view::prelude(target, conditions))];
    let folder = context.state.unpack(&prelude, &context.scratch)?;
    let prelude = format!("{folder}/target.h");
    // Seen now, a file that was only just written is not taken for one being edited.
    context.inputs.files.digest(&prelude);

    let mut words = vec![SIGNATURES.into(), "-O0".into(), "-include".into(), prelude];
    words.extend(preprocessor_flags(&settings.flags_for(target)));
    settings.role = Role::StandIn;
    settings.flags = vec![Flags { only: None, words }, debug_flags(Backend::Host)];
    let label = target.file_stem() + STAND_IN;
    Ok(Some(copy(module, label, settings)))
}

/// The flags that decide what a source says. The host's compiler may not know the others.
fn preprocessor_flags(flags: &[String]) -> Vec<String> {
    let mut words = Vec::new();
    for argument in Argument::read_all(flags) {
        let is_wanted = matches!(argument.meaning(), Meaning::Define | Meaning::Standard)
            || argument.first_word().starts_with("-U");
        if is_wanted && argument.first_word() != CHECKED {
            words.extend_from_slice(argument.words());
        }
    }
    let search = Search::of_clang(flags);
    for folder in search.folders() {
        words.push(format!("-I{folder}"));
    }
    for header in search.forced {
        words.extend(["-include".into(), header]);
    }
    words
}

fn debug_flags(backend: Backend) -> Flags {
    let mut words = flags::split(&format!("{DEBUG} {}", backend.flags_for_all_types()));
    if backend == Backend::Amd {
        // LLVM 19's scheduler can corrupt its heap on debug values, and a probe's code never runs.
        words.extend(flags::split("-mllvm -enable-misched=0"));
    }
    Flags { only: None, words }
}

fn copy(module: &Module, label: String, settings: Settings) -> Module {
    Module {
        name: format!("{}.{label}", module.name).into(),
        input: module.input.clone(),
        settings: Arc::new(settings),
        variant: module.variant.clone(),
    }
}
