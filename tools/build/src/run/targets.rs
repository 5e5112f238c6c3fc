//! Settles a build's targets, by asking the compiler which it has.

use hipkiln_engine::actions::{Probe, Query};
use hipkiln_engine::clang::targets::{self, Support, TargetList};
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::executor::Executor;
use hipkiln_object::Target;

use super::setup::{Mode, Setup};
use crate::library::Targets;
use crate::request::Request;
use crate::request::module::Module;

impl Setup<'_> {
    /// The list to build for. Only a build that adds `host` may name none.
    pub(super) fn list_to_build(
        &self,
        request: &Request,
        progress: &mut dyn Progress,
    ) -> Result<TargetList> {
        if let Some(list) = &request.targets {
            return Ok(list.clone());
        }
        if self.build.host {
            progress.event(Event::Note(
                "no GPU target is named, so only `host` is built; name yours with HIPKILN_TARGETS",
            ));
            return Ok(TargetList::new("", ""));
        }
        match self.mode {
            Mode::Script { .. } => Err(targets::none_named_under_cargo()),
            _ => Err(targets::none_named()),
        }
    }

    /// The toolchain, whose errors say who has asked for a GPU. A variable may have been set for
    /// another program.
    pub(super) fn toolchain_for(&self, list: &TargetList) -> Toolchain {
        let mut toolchain = self.toolchain();
        let mut why = format!("It is needed as {} names {}", list.origin(), list.text());
        if self.build.targets.is_none() {
            why += "; to build for the CPU alone, set HIPKILN_TARGETS=host";
        }
        toolchain.explain_need(&why);
        toolchain
    }

    /// The targets of a list that the toolchain is to build these modules for.
    pub(super) fn targets_to_build(
        &self,
        executor: &mut Executor,
        list: &TargetList,
        toolchain: &Toolchain,
        modules: &[Module],
    ) -> Result<Targets> {
        let mut support = Support::assumed();
        if list.names_amd()? {
            // The device libraries matter only to HIP sources.
            let bitcode = if modules.iter().any(Module::is_hip) {
                toolchain.bitcode.clone().ok()
            } else {
                None
            };
            support = self.ask_support(executor, &toolchain.clang.clone()?, bitcode)?;
        }
        let named = resolve(executor, list, &support)?;
        if named.contains(&Target::Spirv) {
            return Err(Error::Usage(format!(
                "{} names amdgcnspirv, which hipkiln's runtime cannot load, so it serves only \
                 existing builds; name a generic target instead, such as gfx11-generic",
                list.origin()
            )));
        }
        Ok(Targets {
            implied_host: self.build.host && !named.contains(&Target::Host),
            named,
            behind_generics: list.behind_generics(&support),
            merge: self.build.merge,
            support,
        })
    }

    /// The canonical form of a list. Without a compiler, any processor that hipkiln knows will do.
    pub(super) fn canonical_targets(
        &self,
        list: &TargetList,
        toolchain: &Toolchain,
        progress: &mut dyn Progress,
    ) -> Result<Vec<Target>> {
        let names_amd = list.names_amd()?;
        let (targets, _) = self.with_executor(&self.cwd, &self.cwd, progress, |executor| {
            let support = match &toolchain.clang {
                Ok(clang) if names_amd => {
                    self.ask_support(executor, clang, toolchain.bitcode.clone().ok())?
                }
                _ => Support::assumed(),
            };
            let named = resolve(executor, list, &support)?;
            let merged = targets::merge(&named, self.build.merge, &support);
            for note in targets::describe_merges(&merged) {
                executor.reporter.note(&note);
            }
            Ok(merged.into_keys().collect())
        })?;
        Ok(targets)
    }

    fn ask_support(
        &self,
        executor: &mut Executor,
        clang: &str,
        bitcode: Option<String>,
    ) -> Result<Support> {
        let probe = Probe {
            query: Query::Processors,
            program: clang.into(),
            args: Vec::new(),
            dir: self.cwd.clone(),
        };
        Support::of_compiler(clang, &probe.ask(executor)?.text, bitcode)
    }
}

/// The notes are shown even if the list is wrong, as they may say why.
fn resolve(executor: &mut Executor, list: &TargetList, support: &Support) -> Result<Vec<Target>> {
    let mut notes = Vec::new();
    let targets = list.resolve(support, executor.context.variables, &mut notes);
    for note in notes {
        executor.reporter.note(&note);
    }
    targets
}
