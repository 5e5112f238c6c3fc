//! Gathers each module's results, so that it is bundled, and its messages are shown, once.

use hipkiln_object::Target;

use super::Slot;
use super::outputs::Outputs;
use crate::digest::Digest;
use crate::engine::{Made, Session};
use crate::module::Module;
use crate::progress::{Event, Message};
use crate::toolchain::cures::cure;
use crate::{Error, Result};

/// The closing error names at most this many modules.
const MOST_NAMED: usize = 8;

#[derive(Default)]
struct State {
    /// The slots that have not ended.
    open: usize,
    built: Vec<(Target, Digest)>,
    failed: Vec<Target>,
    said: Vec<Said>,
}

struct Said {
    text: String,
    failed: bool,
    targets: Vec<Target>,
}

pub(crate) struct Results<'a> {
    modules: &'a [Module],
    states: Vec<State>,
    pub outputs: Outputs<'a>,
    cure: Option<&'static str>,
}

impl<'a> Results<'a> {
    pub(super) fn new(modules: &'a [Module], slots: &[Slot], outputs: Outputs<'a>) -> Results<'a> {
        let mut states: Vec<State> = modules.iter().map(|_| State::default()).collect();
        slots.iter().for_each(|slot| states[slot.module].open += 1);
        Results { modules, states, outputs, cure: None }
    }

    pub(super) fn say(&mut self, slot: Slot, text: String) {
        self.add_text(slot, text, false);
    }

    fn add_text(&mut self, slot: Slot, text: String, failed: bool) {
        let said = &mut self.states[slot.module].said;
        match said.iter_mut().find(|said| said.failed == failed && said.text == text) {
            Some(said) if said.targets.contains(&slot.target) => {}
            Some(said) => said.targets.push(slot.target),
            None if text.is_empty() => {}
            None => said.push(Said { text, failed, targets: vec![slot.target] }),
        }
    }

    pub(super) fn deliver(&mut self, session: &mut Session, slot: Slot, made: Made) -> Result<()> {
        // The ledger holds no text, so a result with warnings is fetched, and shown, every time.
        let stored = made.stored.filter(|_| made.text.is_empty());
        self.outputs.put_code(&self.modules[slot.module].name, slot.target, &made.bytes, stored)?;
        self.say(slot, made.text);
        self.settle(session, slot, Some(made.output))
    }

    pub(super) fn fail(&mut self, session: &mut Session, slot: Slot, text: String) -> Result<()> {
        self.cure = self.cure.or(cure(&text));
        self.add_text(slot, text, true);
        let failed = &mut self.states[slot.module].failed;
        if failed.contains(&slot.target) {
            return Ok(());
        }
        failed.push(slot.target);
        self.outputs.discard(&self.modules[slot.module].name, slot.target)?;
        self.settle(session, slot, None)
    }

    /// Ends a slot, with the hash of its code object if it has one.
    pub(super) fn settle(
        &mut self,
        session: &mut Session,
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
            self.outputs.complete(session.engine, &self.modules[slot.module].name, &state.built)?;
        }
        self.show(session, slot.module);
        Ok(())
    }

    fn show(&mut self, session: &mut Session, module: usize) {
        for Said { text, failed, mut targets } in std::mem::take(&mut self.states[module].said) {
            // Variants of one source, and users of one header, would all say the same.
            if session.tally.is_new(&text) {
                targets.sort();
                let message = Message {
                    module: &self.modules[module].name,
                    targets: &targets,
                    text: &text,
                    failed,
                };
                session.tally.event(Event::Message(&message));
            }
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.states.iter().any(|state| !state.failed.is_empty())
    }

    /// Shows what is still unsaid, and fails if any module has.
    pub fn conclude(&mut self, session: &mut Session) -> Result<()> {
        let mut failed = Vec::new();
        for (number, module) in self.modules.iter().enumerate() {
            self.show(session, number);
            let state = &mut self.states[number];
            state.failed.sort();
            if !state.failed.is_empty() {
                failed.push(format!("{} ({})", module.name, crate::targets::join(&state.failed)));
            } else if state.open == 0 && state.built.is_empty() {
                self.outputs.complete(session.engine, &module.name, &[])?;
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        if failed.len() > MOST_NAMED {
            let more = failed.drain(MOST_NAMED..).count();
            failed.push(format!("and {more} more"));
        }
        let cure = self.cure.map_or(String::new(), |cure| format!("\n{cure}"));
        Err(Error::Failed(format!("could not build {}{cure}", failed.join("; "))))
    }

    /// Every code object that was made.
    pub fn built(&self) -> impl Iterator<Item = (&str, Target)> {
        let states = self.modules.iter().zip(&self.states);
        states.flat_map(|(module, state)| {
            state.built.iter().map(|(target, _)| (&*module.name, *target))
        })
    }
}
