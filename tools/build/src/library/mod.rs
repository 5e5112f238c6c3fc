//! Builds modules for targets. It adds each code object's jobs to the graph as soon as its
//! generator and its probes have finished, and delivers the results.

mod compile_commands;
mod goals;
mod outputs;
mod planner;
mod results;

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

pub(crate) use self::goals::Targets;
use self::goals::{Slot, not_for_assembly};
pub(crate) use self::outputs::lock::Claim;
pub(crate) use self::outputs::{Outputs, code_name, remembered_inputs};
use self::planner::jobs::{self as plan, Goal};
use self::planner::recipes::{Compilers, Purpose};
use self::planner::unity;
use self::results::Results;
use crate::generator::Generate;
use crate::request::module::{Language, Module, Origin};
use hipkiln_engine::actions::{Answer, Compile, Link, Probe};
use hipkiln_engine::base::atomic;
use hipkiln_engine::base::paths::join;
use hipkiln_engine::clang::recipe::{Recipe, Unit};
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::graph::{Artifact, Job};

/// Includes all the HIP files of a module, for the targets whose code is not linked from parts.
const UNITY: &str = ".all.hip";

/// What a generator wrote for one target.
struct Generated {
    dir: Arc<str>,
    sources: Vec<Arc<str>>,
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
    /// Adds the jobs that can be planned at once.
    pub fn start(
        executor: &mut Executor,
        modules: &'a [Module],
        targets: &Targets,
        toolchain: &'a Toolchain,
        outputs: Outputs<'a>,
        keep_going: bool,
    ) -> Result<Library<'a>> {
        let slots = targets.slots(modules, &mut executor.reporter)?;
        let results = Results::new(modules, &slots, outputs);
        let (compilers, generated) = (Compilers::new(toolchain), HashMap::new());
        let implied_host = targets.implied_host;
        let mut library = Library {
            modules,
            slots,
            implied_host,
            keep_going,
            compilers,
            generated,
            results,
        };
        for slot in 0..library.slots.len() {
            library.plan(executor, slot)?;
        }
        Ok(library)
    }

    /// Takes the executor's results until it has no more, and fails if any module has.
    pub fn work(&mut self, executor: &mut Executor) -> Result<()> {
        self.take_results(executor)
            .map_err(|error| self.compilers.explain(error))?;
        self.results.conclude(&mut executor.reporter)
    }

    fn take_results(&mut self, executor: &mut Executor) -> Result<()> {
        while let Some(Finished { job, result }) = executor.next_finished()? {
            if job.action_as::<Probe>().is_some() {
                let answer = Answer::of(&*result.map_err(Error::Toolchain)?)?;
                for slot in self.compilers.learn(executor, job.owner, answer) {
                    self.plan(executor, slot)?;
                }
                continue;
            }
            match result {
                Ok(artifact) => self.take(executor, &job, &artifact)?,
                Err(text) => self.fail(executor, &job.label, job.owner, text)?,
            }
        }
        Ok(())
    }

    fn take(&mut self, executor: &mut Executor, job: &Job, artifact: &Artifact) -> Result<()> {
        let slot = self.slots[job.owner];
        if let Some(generate) = job.action_as::<Generate>() {
            self.take_generated(job.owner, generate, artifact)?;
            return self.plan(executor, job.owner);
        }
        if job.action_as::<Compile>().is_some() && self.is_linked(job.owner) {
            self.results.say(slot, &artifact.text);
            return Ok(());
        }
        if let Some(text) = artifact
            .bytes()
            .and_then(|code| objection(code, slot.target))
        {
            return self.fail(
                executor,
                &job.label,
                job.owner,
                artifact.text.clone() + &text,
            );
        }
        self.results.deliver(&mut executor.reporter, slot, artifact)
    }

    fn fail(
        &mut self,
        executor: &mut Executor,
        label: &Label,
        slot: usize,
        text: String,
    ) -> Result<()> {
        if !self.keep_going {
            executor.stop_after(label);
        }
        if self.results.cure.is_none() {
            let Slot { module, target } = self.slots[slot];
            let settings = &self.modules[module].settings;
            self.results.cure = self
                .compilers
                .cure(executor.context, settings, target, &text);
        }
        self.results
            .fail(&mut executor.reporter, self.slots[slot], text)
    }

    /// Every recipe that was found, and the folder in which it was asked for.
    pub fn recipes(&self) -> impl Iterator<Item = (&str, &Recipe)> {
        self.compilers.recipes()
    }

    fn is_linked(&self, slot: usize) -> bool {
        let Slot { module, target } = self.slots[slot];
        target.amd().is_some() && !matches!(self.modules[module].origin, Origin::Source(_))
    }

    /// Adds a slot's next jobs. If a recipe is still missing, this is called again when it is known.
    fn plan(&mut self, executor: &mut Executor, slot: usize) -> Result<()> {
        let Slot { module, target } = self.slots[slot];
        let module = &self.modules[module];
        let label = Label {
            kind: Kind::Generate,
            module: module.name.clone(),
            target: Some(target),
            source: None,
        };
        let joined;
        let (dir, sources, purpose) = match (&module.origin, self.generated.get(&slot)) {
            (Origin::Source(source), _) => (
                &module.settings.dir,
                std::slice::from_ref(source),
                Purpose::Source,
            ),
            (Origin::Sources(sources), _) if target.amd().is_some() => {
                (&module.settings.dir, &sources[..], Purpose::Relocatable)
            }
            (Origin::Sources(sources), _) => {
                let text = unity::text(&module.settings.dir, sources, &module.settings.dir)?;
                let Context { state, scratch, .. } = executor.context;
                joined = [join(&state.unpack(&[(UNITY, &text)], scratch)?, UNITY).into()];
                (&module.settings.dir, &joined[..], Purpose::Source)
            }
            (_, Some(Generated { dir, sources })) if target.amd().is_some() => {
                (dir, &sources[..], Purpose::Part)
            }
            (_, Some(Generated { dir, sources })) => (dir, &sources[..], Purpose::Generated),
            (Origin::Generator(generator), None) => {
                let generate = Generate {
                    generator: (**generator).clone(),
                    target,
                    dir: module.settings.dir.to_string(),
                    root: self
                        .results
                        .outputs
                        .generated_root(executor.context)?
                        .into(),
                    name: format!("{}/{}", module.name, target.file_stem()),
                };
                executor.graph.add(Job {
                    owner: slot,
                    ..Job::new(label, generate)
                });
                return Ok(());
            }
        };
        if sources.is_empty() {
            let note = format!(
                "the generator of {} wrote nothing to build for {target}",
                module.name
            );
            executor.reporter.note(&note);
            return self
                .results
                .settle(&mut executor.reporter, self.slots[slot], None);
        }

        let mut units = Vec::new();
        for source in sources {
            let language = Language::of(source);
            let Some(choice) = self.compilers.choose(
                executor,
                slot,
                &module.settings,
                (purpose, language, target),
            )?
            else {
                return Ok(());
            };
            // A generated `.s` file could only take numbers, and its generator has had the values.
            let has_variant = purpose == Purpose::Source || language != Language::Assembly;
            let defines = match &module.variant[..] {
                variant @ [_, ..] if has_variant => [&choice.defines[..], variant].concat().into(),
                _ => choice.defines,
            };
            units.push(Unit {
                recipe: choice.recipe,
                dir: dir.clone(),
                source: source.clone(),
                defines,
                id: None,
            });
        }
        let goal = Goal {
            label,
            slot,
            delivered: self.results.outputs.delivered(&module.name, target),
        };
        // Only the link of a HIP source tells lld how to generate code.
        let link_like = if purpose == Purpose::Part {
            Language::Assembly
        } else {
            Language::Hip
        };
        if matches!(purpose, Purpose::Source | Purpose::Generated) {
            plan::whole(&mut executor.graph, goal, units.swap_remove(0));
        } else if let Some(link) = self.compilers.choose(
            executor,
            slot,
            &module.settings,
            (Purpose::Link, link_like, target),
        )? {
            let link = Link {
                recipe: link.recipe,
                dir: module.settings.dir.clone(),
                files: Vec::new(),
            };
            plan::linked(&mut executor.graph, goal, units, link);
        }
        Ok(())
    }

    fn take_generated(
        &mut self,
        slot: usize,
        generate: &Generate,
        artifact: &Artifact,
    ) -> Result<()> {
        let Slot { module, target } = self.slots[slot];
        self.results.say(self.slots[slot], &artifact.text);
        let mut sources =
            plan::sources_among(Generate::names(artifact.bytes().unwrap_or_default()));
        if target.amd().is_none()
            && sources
                .iter()
                .any(|name| Language::of(name) != Language::Hip)
        {
            if !(self.implied_host && target == Target::Host) {
                return Err(not_for_assembly(&self.modules[module].name, target));
            }
            sources.clear();
        }
        if target.amd().is_none() && sources.len() > 1 {
            let text = unity::text(&generate.out(), &sources, "")?;
            atomic::replace(join(&generate.out(), UNITY).as_ref(), text.as_bytes())?;
            sources = vec![UNITY.into()];
        }
        self.generated.insert(
            slot,
            Generated {
                dir: generate.out().into(),
                sources,
            },
        );
        Ok(())
    }
}

/// An error for an output that is not a code object for `target`, whatever flag brought that about.
fn objection(code: &[u8], target: Target) -> Option<String> {
    let cause = match hipkiln_object::CodeObject::check_target(code, target) {
        Ok(()) => return None,
        Err(cause) => cause,
    };
    Some(format!(
        "error: the compiler's output is not a code object for {target}: {cause}; drop the flag \
         that changes the target or the kind of output\n"
    ))
}
