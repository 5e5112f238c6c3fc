//! Builds modules for targets: generators first, then whatever the cache does not hold.

mod compilers;
mod generated;
pub(crate) mod outputs;
mod results;

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

pub(crate) use self::compilers::host_compiler;
use self::compilers::{Choice, Compilers, Language};
use self::generated::Generated;
use self::outputs::{Outputs, code_name};
use self::results::Results;
use crate::digest::Digest;
use crate::engine::{Control, Failure, Label, Made, Session, Task, Unit, Work};
use crate::inputs::EVICTED;
use crate::module::{Module, Origin};
use crate::targets::{self, Merge, Support};
use crate::toolchain::Toolchain;
use crate::{Error, Result};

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
pub(crate) struct Slot {
    pub module: usize,
    pub target: Target,
}

/// A task that the cache could not answer, and why, if the cache can tell.
pub(crate) struct Miss {
    pub task: Task,
    pub why: Option<String>,
}

pub(crate) struct Library<'a> {
    modules: &'a [Module],
    slots: Vec<Slot>,
    implied_host: bool,
    keep_going: bool,
    compilers: Compilers<'a>,
    /// By slot.
    generated: HashMap<usize, Generated>,
    pub results: Results<'a>,
}

impl<'a> Library<'a> {
    pub fn new(
        session: &mut Session,
        modules: &'a [Module],
        targets: &Targets,
        toolchain: &'a Toolchain,
        outputs: Outputs<'a>,
        keep_going: bool,
    ) -> Result<Library<'a>> {
        let mut slots = Vec::new();
        let mut list = Vec::new();
        for (number, module) in modules.iter().enumerate() {
            // The variants of a module are neighbours, and share its list.
            if module.variant.is_empty()
                || number == 0
                || !Arc::ptr_eq(&modules[number - 1].settings, &module.settings)
            {
                list = targets.of(module, session)?;
            }
            slots.extend(list.iter().map(|&target| Slot { module: number, target }));
        }
        let results = Results::new(modules, &slots, outputs);
        let (compilers, generated) = (Compilers::new(toolchain), HashMap::new());
        Ok(Library {
            modules,
            slots,
            implied_host: targets.implied_host,
            keep_going,
            compilers,
            generated,
            results,
        })
    }

    pub fn build(&mut self, session: &mut Session) -> Result<()> {
        let generators = self.look_up_generators(session)?;
        self.run(session, generators.into_iter().map(|miss| miss.task).collect())?;
        if self.keep_going || !self.results.has_failed() {
            let misses = self.look_up(session)?;
            self.run(session, misses.into_iter().map(|miss| miss.task).collect())?;
        }
        self.results.conclude(session)
    }

    pub fn run(&mut self, session: &mut Session, tasks: Vec<Task>) -> Result<()> {
        session.run(tasks, &mut |session, task, result, control| {
            self.finished(session, task, result, control)
        })
    }

    pub fn finished(
        &mut self,
        session: &mut Session,
        task: &Task,
        result: std::result::Result<Made, Failure>,
        control: &mut Control,
    ) -> Result<()> {
        let slot = self.slots[task.id];
        match (result, &task.work) {
            (Err(Failure::Other(error)), _) => return Err(error),
            (Err(Failure::Exit { text, .. }), _) => {
                control.stop = !self.keep_going;
                self.generated.remove(&task.id);
                self.results.fail(session, slot, text)?;
            }
            (Ok(made), Work::Generate(run)) => self.note_generated(task.id, run, &made)?,
            (Ok(made), Work::Compile(unit)) if unit.part => {
                self.results.say(slot, made.text);
                control.then.extend(
                    self.note_part(session, task.id, &unit.source, made.output)?
                        .map(|miss| miss.task),
                );
            }
            (Ok(made), _) => self.results.deliver(session, slot, made)?,
        }
        Ok(())
    }

    /// Takes from the cache all that it has, and returns the rest.
    pub fn look_up(&mut self, session: &mut Session) -> Result<Vec<Miss>> {
        for id in 0..self.slots.len() {
            self.choices(session, id)?;
        }
        self.compilers.ask(session)?;
        let mut misses: Vec<Miss> = Vec::new();
        let mut defines: Arc<[String]> = Arc::new([]);
        for id in 0..self.slots.len() {
            session.pool.check()?;
            let (slot, before) = (self.slots[id], misses.len());
            let module = &self.modules[slot.module];
            let choices = self.choices(session, id)?;
            if let (Some(source), [choice]) = (module.source(), &choices[..]) {
                // The targets of a module nearly always share one list.
                let own = choice.defines.iter().chain(&module.variant);
                if !own.clone().eq(defines.iter()) {
                    defines = own.cloned().collect();
                }
                let (recipe, dir) =
                    (self.compilers.recipe(choice).clone(), module.settings.dir.clone());
                let unit = Unit::new(recipe, dir, source.clone(), defines.clone());
                let (key, label) = (unit.key(session.engine)?, self.label(id, Some(source)));
                misses.extend(self.restore(session, id, key, label, Work::Compile(unit))?);
            } else {
                misses.extend(self.look_up_parts(session, id, &choices)?);
            }
            let first = before == 0 || self.slots[misses[before - 1].task.id].module != slot.module;
            misses[before..].iter_mut().for_each(|miss| miss.task.first = first);
        }
        Ok(misses)
    }

    /// The recipe of a slot's source; or those of its generated files, and then that of their link.
    fn choices(&mut self, session: &Session, id: usize) -> Result<Vec<Choice>> {
        let Slot { module, target } = self.slots[id];
        let Module { origin, settings, .. } = &self.modules[module];
        let mut choose = |generated, language| {
            self.compilers.choose(session, settings, generated, language, target)
        };
        match (origin, self.generated.get(&id)) {
            (Origin::Source(source), _) => Ok(vec![choose(false, Language::of(source))?]),
            (_, Some(generated)) => {
                generated.languages(target).map(|language| choose(true, language)).collect()
            }
            (_, None) => Ok(Vec::new()),
        }
    }

    fn label(&self, id: usize, source: Option<&Arc<str>>) -> Label {
        let Slot { module, target } = self.slots[id];
        let kind = if source.is_some_and(|source| Language::of(source) != Language::Hip) {
            "assemble"
        } else {
            "compile"
        };
        Label {
            kind,
            module: self.modules[module].name.clone(),
            target: Some(target),
            source: source.cloned(),
        }
    }

    /// Delivers a slot's code object if it is in place or in the cache.
    fn restore(
        &mut self,
        session: &mut Session,
        id: usize,
        key: Digest,
        label: Label,
        work: Work,
    ) -> Result<Option<Miss>> {
        let (engine, slot) = (session.engine, self.slots[id]);
        let dir = match &work {
            Work::Compile(unit) => &unit.dir,
            _ => "",
        };
        if let Some(output) =
            self.results.outputs.current(engine, &code_name(&label.module, slot.target), key, dir)
        {
            session.tally.hit(&label);
            return self.results.settle(session, slot, Some(output)).map(|()| None);
        }
        match engine
            .inputs
            .look_up(key, dir)
            .and_then(|found| engine.load(key, found).ok_or(Some(EVICTED.into())))
        {
            Ok(made) => {
                session.tally.hit(&label);
                self.results.deliver(session, slot, made).map(|()| None)
            }
            Err(why) => Ok(Some(Miss { task: Task { label, work, id, first: true }, why })),
        }
    }
}

impl Targets {
    /// What to build a module for.
    fn of(&self, module: &Module, session: &mut Session) -> Result<Vec<Target>> {
        let mut suited = self.named.clone();
        suited.extend((self.implied_host && !module.is_assembly()).then_some(Target::Host));
        suited.retain(|&target| module.settings.suits(target));
        if let Some(other) =
            suited.iter().find(|target| module.is_assembly() && target.amd().is_none())
        {
            return Err(not_for_assembly(&module.name, *other));
        }
        if suited.is_empty() {
            let name = module.source().unwrap_or(&module.name);
            session.tally.note(&format!("{name} suits none of the targets, so it is left out"));
        }
        // Written assembly names its exact target, which a merged one would contradict.
        let merged = targets::merge(
            &suited,
            if module.is_assembly() { Merge::Off } else { self.merge },
            &self.support,
        );
        targets::describe_merges(&merged).for_each(|text| session.tally.note(&text));
        Ok(merged.into_keys().collect())
    }
}

fn not_for_assembly(module: &str, target: Target) -> Error {
    Error::Usage(format!(
        "the module `{module}` is AMDGPU assembly, which cannot be built for {target}; drop that \
         target, or give the module `only = [\"gfx*\"]` in a manifest"
    ))
}
