//! Decides which jobs make each goal.
//!
//! A goal is planned again and again until nothing is missing: first its generator must have run,
//! and then the compiler must have answered a probe for each recipe that it needs. The `owner` of a
//! probe is the number of its question, and that of any other job is the number of its goal.

mod jobs;
mod recipes;
mod sources;

use std::collections::HashMap;

use hipkiln_engine::actions::Link;
use hipkiln_engine::clang::recipe::Unit;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::error::Result;
use hipkiln_engine::executor::Executor;
use hipkiln_object::Target;

use self::jobs::Jobs;
use self::recipes::{Need, Purpose, Recipes};
use self::sources::Sources;
use super::goals::{Goal, not_for_assembly};
use super::outputs::Outputs;
use crate::generator::{Generate, Generator};
use crate::request::module::{Input, Language, Module};

pub(super) struct Planner<'a> {
    pub goals: Vec<Goal>,
    pub recipes: Recipes<'a>,
    modules: &'a [Module],
    implied_host: bool,
    /// What the generators have written, by the number of the goal.
    generated: HashMap<usize, Sources>,
}

impl<'a> Planner<'a> {
    pub fn new(
        modules: &'a [Module],
        goals: Vec<Goal>,
        toolchain: &'a Toolchain,
        implied_host: bool,
    ) -> Planner<'a> {
        Planner {
            goals,
            recipes: Recipes::new(toolchain),
            modules,
            implied_host,
            generated: HashMap::new(),
        }
    }

    /// Whether the goal's compiles only make parts, which a link then joins.
    pub fn is_linked(&self, goal: Goal) -> bool {
        let is_one_source = matches!(self.modules[goal.module].input, Input::Source(_));
        goal.target.amd().is_some() && !is_one_source
    }

    /// Adds the next jobs of the goal with this number.
    pub fn plan(
        &mut self,
        executor: &mut Executor,
        outputs: &Outputs,
        number: usize,
    ) -> Result<()> {
        let goal = self.goals[number];
        let module = &self.modules[goal.module];
        let dir = &module.settings.dir;
        let sources = match &module.input {
            Input::Source(source) => Sources::one(dir, source.clone()),
            Input::Sources(files) => Sources::several(executor.context, dir, files, goal.target)?,
            Input::Generator(generator) => match self.generated.get(&number) {
                Some(generated) => generated.clone(),
                None => return self.plan_generator(executor, outputs, number, generator),
            },
        };
        let Some(mut units) = self.units(executor, number, &sources)? else {
            return Ok(());
        };
        let jobs = self.jobs(number);
        let delivered = outputs.delivered(&module.name, goal.target);
        if !self.is_linked(goal) {
            jobs.add_whole(&mut executor.graph, units.remove(0), delivered);
        } else if let Some(link) = self.link(executor, number, sources.purpose)? {
            jobs.add_linked(&mut executor.graph, units, link, delivered);
        }
        Ok(())
    }

    /// Takes the `names` of the files that a goal's generator has written into `dir`, and says
    /// whether there is anything to build.
    pub fn add_generated(&mut self, number: usize, dir: String, names: &[String]) -> Result<bool> {
        let Goal { module, target } = self.goals[number];
        let files = sources::among(names);
        if files.is_empty() {
            return Ok(false);
        }
        let has_assembly = files.iter().any(|file| Language::of(file) != Language::Hip);
        if has_assembly && target.amd().is_none() {
            if self.implied_host && target == Target::Host {
                return Ok(false);
            }
            return Err(not_for_assembly(&self.modules[module].name, target));
        }
        let sources = Sources::generated(dir, files, target)?;
        self.generated.insert(number, sources);
        Ok(true)
    }

    fn jobs(&self, number: usize) -> Jobs {
        let goal = self.goals[number];
        Jobs {
            module: self.modules[goal.module].name.clone(),
            target: goal.target,
            owner: number,
        }
    }

    fn plan_generator(
        &self,
        executor: &mut Executor,
        outputs: &Outputs,
        number: usize,
        generator: &Generator,
    ) -> Result<()> {
        let goal = self.goals[number];
        let module = &self.modules[goal.module];
        let generate = Generate {
            generator: generator.clone(),
            target: goal.target,
            dir: module.settings.dir.to_string(),
            root: outputs.generated_root()?.into(),
            name: format!("{}/{}", module.name, goal.target.file_stem()),
        };
        self.jobs(number)
            .add_generator(&mut executor.graph, generate);
        Ok(())
    }

    /// A unit for each source, or `None` while a recipe is missing.
    fn units(
        &mut self,
        executor: &mut Executor,
        number: usize,
        sources: &Sources,
    ) -> Result<Option<Vec<Unit>>> {
        let goal = self.goals[number];
        let module = &self.modules[goal.module];
        let mut units = Vec::new();
        for source in sources.files.iter() {
            let need = Need {
                purpose: sources.purpose,
                language: Language::of(source),
                target: goal.target,
            };
            let Some(choice) = self
                .recipes
                .choose(executor, number, &module.settings, need)?
            else {
                return Ok(None);
            };
            // A generated `.s` file could only take numbers, and its generator has had the values.
            let takes_variant =
                need.purpose == Purpose::Source || need.language != Language::Assembly;
            let mut defines = choice.defines;
            if takes_variant && !module.variant.is_empty() {
                defines = [&defines[..], &module.variant].concat().into();
            }
            units.push(Unit::new(
                choice.recipe,
                sources.dir.clone(),
                source.clone(),
                defines,
            ));
        }
        Ok(Some(units))
    }

    /// The link of parts that were compiled for `purpose`, or `None` while its recipe is missing.
    fn link(
        &mut self,
        executor: &mut Executor,
        number: usize,
        purpose: Purpose,
    ) -> Result<Option<Link>> {
        let goal = self.goals[number];
        let settings = &self.modules[goal.module].settings;
        // Only the link of a HIP source tells lld how to generate code from bitcode.
        let language = match purpose {
            Purpose::Relocatable => Language::Hip,
            _ => Language::Assembly,
        };
        let need = Need {
            purpose: Purpose::Link,
            language,
            target: goal.target,
        };
        let Some(choice) = self.recipes.choose(executor, number, settings, need)? else {
            return Ok(None);
        };
        Ok(Some(Link {
            recipe: choice.recipe,
            dir: settings.dir.clone(),
            files: Vec::new(),
        }))
    }
}
