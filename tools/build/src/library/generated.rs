//! Modules whose sources a generator writes: each file is a job, and a link joins them.

use std::collections::BTreeMap;
use std::sync::Arc;

use hipkiln_object::Target;

use super::compilers::{Choice, Language};
use super::{Library, Miss, Slot, not_for_assembly};
use crate::digest::Digest;
use crate::engine::generate::{Run, listing};
use crate::engine::{Label, Link, Made, Session, Task, Unit, Work};
use crate::inputs::EVICTED;
use crate::module::Origin;
use crate::paths::join;
use crate::{Result, atomic};

/// Includes all generated HIP files, for the targets whose code is not linked from parts.
const UNITY: &str = ".all.hip";

/// What a generator wrote for one target.
pub(super) struct Generated {
    dir: Arc<str>,
    /// Each source, and its object once there is one.
    parts: BTreeMap<Arc<str>, Option<Digest>>,
    missing: usize,
    link: Option<Choice>,
}

impl Generated {
    /// The language of each part, and then the one whose link step joins them.
    pub fn languages(&self, target: Target) -> impl Iterator<Item = Language> {
        let link = target.amd().filter(|_| !self.parts.is_empty()).map(|_| Language::Assembly);
        self.parts.keys().map(|name| Language::of(name)).chain(link)
    }
}

impl Library<'_> {
    /// Restores the generated files that the cache has, and returns the generators still to run.
    pub fn look_up_generators(&mut self, session: &mut Session) -> Result<Vec<Miss>> {
        let mut misses = Vec::new();
        for id in 0..self.slots.len() {
            let Slot { module, target } = self.slots[id];
            let module = &self.modules[module];
            let Origin::Generator(generator) = &module.origin else { continue };
            session.pool.check()?;
            let out = self.results.outputs.generated(&module.name, target);
            let run = Run {
                generator: (**generator).clone(),
                target,
                dir: module.settings.dir.to_string(),
                out,
            };
            let label = Label { kind: "generate", ..self.label(id, None) };
            if let Some(made) = run.restore(session.engine)? {
                session.tally.hit(&label);
                self.note_generated(id, &run, &made)?;
            } else {
                misses.push(Miss {
                    task: Task { label, work: Work::Generate(Box::new(run)), id, first: true },
                    why: None,
                });
            }
        }
        Ok(misses)
    }

    pub(super) fn note_generated(&mut self, id: usize, run: &Run, made: &Made) -> Result<()> {
        let slot = self.slots[id];
        self.results.say(slot, made.text.clone());
        let is_source =
            |name: &String| name.ends_with(".hip") || Language::of(name) != Language::Hip;
        let mut names: Vec<String> =
            listing(made).unwrap_or_default().into_keys().filter(is_source).collect();
        if slot.target.amd().is_none() {
            if names.iter().any(|name| Language::of(name) != Language::Hip) {
                if !(self.implied_host && slot.target == Target::Host) {
                    return Err(not_for_assembly(&self.modules[slot.module].name, slot.target));
                }
                names.clear();
            }
            if names.len() > 1 {
                let text: String =
                    names.drain(..).map(|name| format!("#include \"{name}\"\n")).collect();
                atomic::replace(join(&run.out, UNITY).as_ref(), text.as_bytes())?;
                names.push(UNITY.into());
            }
        }
        // A name must not look like an option.
        let spell =
            |name: String| if name.starts_with(['-', '@']) { format!("./{name}") } else { name };
        let parts: BTreeMap<_, _> =
            names.into_iter().map(|name| (spell(name).into(), None)).collect();
        self.generated.insert(
            id,
            Generated { dir: run.out.as_str().into(), missing: parts.len(), parts, link: None },
        );
        Ok(())
    }

    pub(super) fn look_up_parts(
        &mut self,
        session: &mut Session,
        id: usize,
        choices: &[Choice],
    ) -> Result<Vec<Miss>> {
        let (engine, slot) = (session.engine, self.slots[id]);
        let Some(generated) = self.generated.get_mut(&id) else { return Ok(Vec::new()) };
        if generated.parts.is_empty() {
            let name = &self.modules[slot.module].name;
            session.tally.note(&format!(
                "the generator of {name} wrote nothing to build for {}",
                slot.target
            ));
            return self.results.settle(session, slot, None).map(|()| Vec::new());
        }
        let part = slot.target.amd().is_some();
        generated.link = choices.last().cloned();
        let mut units = Vec::new();
        for (source, choice) in generated.parts.keys().zip(choices) {
            let is_hip = Language::of(source) == Language::Hip;
            // A `.s` file could only take numbers, and its generator has had the values.
            let has_macros = Language::of(source) != Language::Assembly;
            let variant = self.modules[slot.module].variant.iter().filter(|_| has_macros);
            let defines = choice.defines.iter().chain(variant).cloned().collect();
            // clang defines a symbol for each unit's id, so the parts of one link need different ones.
            let extra = (part && is_hip)
                .then(|| format!("-cuid={:x}", Digest::of(source.as_bytes()).short()));
            let (recipe, dir) = (self.compilers.recipe(choice).clone(), generated.dir.clone());
            let unit = Unit {
                extra: extra.into_iter().collect(),
                part,
                ..Unit::new(recipe, dir, source.clone(), defines)
            };
            let key = unit.key(engine)?;
            units.push((engine.inputs.look_up(key, &unit.dir), key, unit));
        }
        // Objects are only read, and so only need to be there, when the link is not cached.
        let objects = units
            .iter()
            .map(|(found, _, unit)| Some((found.as_ref().ok()?.output, unit.source.clone())));
        let link = objects.collect::<Option<_>>().map(|parts| self.link(id, parts).key());
        let linked = link.is_some_and(|key| engine.fetch(key, "").is_some());

        let mut misses = Vec::new();
        for (found, key, unit) in units {
            let label = self.label(id, Some(&unit.source));
            if !part {
                misses.extend(self.restore(session, id, key, label, Work::Compile(unit))?);
                continue;
            }
            match found {
                Ok(found) if linked || engine.cache.has_blob(found.output) => {
                    session.tally.hit(&label);
                    self.results.say(slot, found.text);
                    misses.extend(self.note_part(session, id, &unit.source, found.output)?);
                }
                found => {
                    let why = found.err().unwrap_or(Some(EVICTED.into()));
                    misses.push(Miss {
                        task: Task { label, work: Work::Compile(unit), id, first: true },
                        why,
                    });
                }
            }
        }
        Ok(misses)
    }

    fn link(&self, id: usize, parts: Vec<(Digest, Arc<str>)>) -> Link {
        let choice = self.generated[&id].link.as_ref().expect("the parts have been looked up");
        let dir = self.modules[self.slots[id].module].settings.dir.clone();
        Link { recipe: self.compilers.recipe(choice).clone(), dir, parts }
    }

    /// Takes note of an object. After the last one, returns the link unless that is cached.
    pub(super) fn note_part(
        &mut self,
        session: &mut Session,
        id: usize,
        source: &Arc<str>,
        object: Digest,
    ) -> Result<Option<Miss>> {
        // It has gone if another part has failed.
        let Some(generated) = self.generated.get_mut(&id) else { return Ok(None) };
        generated.parts.insert(source.clone(), Some(object));
        generated.missing -= 1;
        if generated.missing > 0 {
            return Ok(None);
        }
        let parts = generated
            .parts
            .iter()
            .filter_map(|(source, object)| Some(((*object)?, source.clone())))
            .collect();
        let (link, label) = (self.link(id, parts), Label { kind: "link", ..self.label(id, None) });
        self.restore(session, id, link.key(), label, Work::Link(Box::new(link)))
    }

    /// The links that will follow once the missing parts have been made.
    pub fn links_to_come(&self) -> impl Iterator<Item = Label> {
        let waiting = self.generated.iter().filter(|(id, generated)| {
            generated.missing > 0 && self.slots[**id].target.amd().is_some()
        });
        waiting.map(|(&id, _)| Label { kind: "link", ..self.label(id, None) })
    }
}
