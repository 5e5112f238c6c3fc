//! Gathers each module's results, so that it is bundled, and its messages are shown, once.

use hipkiln_object::Target;

use super::goals::Slot;
use super::outputs::Outputs;
use crate::request::module::Module;
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::Message;
use hipkiln_engine::events::reporter::Reporter;
use hipkiln_engine::graph::Artifact;

/// The closing error names at most this many modules.
const MOST_NAMED: usize = 8;

#[derive(Default)]
struct State {
    /// The slots that have not ended.
    open: usize,
    built: Vec<(Target, Digest)>,
    failed: Vec<Target>,
    diagnostics: Vec<Diagnostic>,
}

struct Diagnostic {
    text: String,
    failed: bool,
    targets: Vec<Target>,
}

pub(crate) struct Results<'a> {
    modules: &'a [Module],
    states: Vec<State>,
    pub outputs: Outputs<'a>,
    /// What to do about the first failure that was the toolchain's fault.
    pub(super) cure: Option<String>,
}

impl<'a> Results<'a> {
    pub(super) fn new(modules: &'a [Module], slots: &[Slot], outputs: Outputs<'a>) -> Results<'a> {
        let mut states: Vec<State> = modules.iter().map(|_| State::default()).collect();
        for slot in slots {
            states[slot.module].open += 1;
        }
        Results {
            modules,
            states,
            outputs,
            cure: None,
        }
    }

    pub(super) fn say(&mut self, slot: Slot, text: &str) {
        self.add_text(slot, text, false);
    }

    fn add_text(&mut self, slot: Slot, text: &str, failed: bool) {
        let diagnostics = &mut self.states[slot.module].diagnostics;
        match diagnostics
            .iter_mut()
            .find(|known| known.failed == failed && known.text == text)
        {
            Some(known) if known.targets.contains(&slot.target) => {}
            Some(known) => known.targets.push(slot.target),
            None if text.is_empty() => {}
            None => diagnostics.push(Diagnostic {
                text: text.into(),
                failed,
                targets: vec![slot.target],
            }),
        }
    }

    pub(super) fn deliver(
        &mut self,
        reporter: &mut Reporter,
        slot: Slot,
        code: &Artifact,
    ) -> Result<()> {
        if let Some(bytes) = code.bytes() {
            // The ledger holds no text, so a result with warnings is fetched, and shown, every time.
            let receipt = code.receipt.filter(|_| code.text.is_empty());
            self.outputs
                .put_code(&self.modules[slot.module].name, slot.target, bytes, receipt)?;
        }
        self.say(slot, &code.text);
        self.settle(reporter, slot, Some(code.digest))
    }

    pub(super) fn fail(&mut self, reporter: &mut Reporter, slot: Slot, text: String) -> Result<()> {
        self.add_text(slot, &text, true);
        let failed = &mut self.states[slot.module].failed;
        if failed.contains(&slot.target) {
            return Ok(());
        }
        failed.push(slot.target);
        self.outputs
            .discard(&self.modules[slot.module].name, slot.target)?;
        self.settle(reporter, slot, None)
    }

    /// Ends a slot, with the hash of its code object if it has one.
    pub(super) fn settle(
        &mut self,
        reporter: &mut Reporter,
        slot: Slot,
        code: Option<Digest>,
    ) -> Result<()> {
        let state = &mut self.states[slot.module];
        state.built.reserve_exact(state.open);
        state.built.extend(code.map(|code| (slot.target, code)));
        state.open -= 1;
        if state.open > 0 {
            return Ok(());
        }
        state.built.sort();
        if state.failed.is_empty() {
            self.outputs
                .complete(&self.modules[slot.module].name, &state.built)?;
        }
        self.show(reporter, slot.module);
        Ok(())
    }

    fn show(&mut self, reporter: &mut Reporter, module: usize) {
        for Diagnostic {
            text,
            failed,
            mut targets,
        } in std::mem::take(&mut self.states[module].diagnostics)
        {
            targets.sort();
            let module = &self.modules[module].name;
            reporter.message(&Message {
                module,
                targets: &targets,
                text: &text,
                failed,
            });
        }
    }

    /// Shows what has not been shown, and fails if any module has.
    pub fn conclude(&mut self, reporter: &mut Reporter) -> Result<()> {
        let mut failed = Vec::new();
        for (number, module) in self.modules.iter().enumerate() {
            self.show(reporter, number);
            let state = &mut self.states[number];
            state.failed.sort();
            if !state.failed.is_empty() {
                failed.push(format!(
                    "{} ({})",
                    module.name,
                    hipkiln_engine::clang::targets::join(&state.failed)
                ));
            } else if state.open == 0 && state.built.is_empty() {
                self.outputs.complete(&module.name, &[])?;
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        if failed.len() > MOST_NAMED {
            let more = failed.drain(MOST_NAMED..).count();
            failed.push(format!("and {more} more"));
        }
        let cure = self
            .cure
            .as_ref()
            .map_or(String::new(), |cure| format!("\n{cure}"));
        Err(Error::Failed(format!(
            "could not build {}{cure}",
            failed.join("; ")
        )))
    }

    /// Every code object that was made.
    pub fn built(&self) -> impl Iterator<Item = (&str, Target)> {
        let states = self.modules.iter().zip(&self.states);
        states.flat_map(|(module, state)| {
            state
                .built
                .iter()
                .map(|(target, _)| (&*module.name, *target))
        })
    }
}
