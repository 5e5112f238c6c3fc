//! Asks the compilers for their steps, once for each command, and keeps the answers as recipes.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_engine::actions::{Answer, Probe, Query};
use hipkiln_engine::clang::recipe::{Recipe, Style};
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::clang::{flags, targets};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::executor::Executor;
use hipkiln_object::Target;

use crate::host;
use crate::library::compilers::Compilers;
use crate::request::module::{Language, Settings};

/// What a recipe is wanted for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// To make a code object of the module's source.
    Source,
    /// The same for a generated file, which is compiled in its own folder.
    Generated,
    /// To make an object of a generated file.
    Part,
    /// To make bitcode of one of a module's several sources.
    Relocatable,
    /// To link such objects, or such bitcode.
    Link,
}

/// With a module's settings, this decides the recipe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Need {
    pub purpose: Purpose,
    pub language: Language,
    pub target: Target,
}

/// A recipe, and the `-D`s that were left out of it.
#[derive(Clone)]
pub(super) struct Choice {
    pub recipe: Arc<Recipe>,
    pub defines: Arc<[String]>,
}

/// A probe that has been added to the graph.
struct Question {
    dir: String,
    /// Present once the probe has answered.
    recipe: Option<Arc<Recipe>>,
    /// The goals to plan when it has.
    waiting: Vec<usize>,
}

/// The question that will meet a need, and the `-D`s that were left out of it.
struct Asked {
    question: usize,
    defines: Arc<[String]>,
}

/// A need, with the address of the settings, which the variants of a module share.
type NeedKey = (*const Settings, Need);

pub(in crate::library) struct Recipes<'a> {
    toolchain: &'a Toolchain,
    questions: Vec<Question>,
    /// The place of each probe among the questions.
    numbers: HashMap<Probe, usize>,
    /// The needs whose probe had not answered when they were last looked at.
    asked: HashMap<NeedKey, Asked>,
    chosen: HashMap<NeedKey, Choice>,
}

impl<'a> Recipes<'a> {
    pub fn new(toolchain: &'a Toolchain) -> Recipes<'a> {
        Recipes {
            toolchain,
            questions: Vec::new(),
            numbers: HashMap::new(),
            asked: HashMap::new(),
            chosen: HashMap::new(),
        }
    }

    /// The recipe for a need. If its probe has not answered, [`Recipes::learn`] will return `goal`.
    pub(super) fn choose(
        &mut self,
        executor: &mut Executor,
        goal: usize,
        settings: &Settings,
        need: Need,
    ) -> Result<Option<Choice>> {
        let key = (std::ptr::from_ref(settings), need);
        if let Some(choice) = self.chosen.get(&key) {
            return Ok(Some(choice.clone()));
        }
        let asked = match self.asked.remove(&key) {
            Some(asked) => asked,
            None => self.ask(executor, settings, need)?,
        };
        let question = &mut self.questions[asked.question];
        let Some(whole) = &question.recipe else {
            question.waiting.push(goal);
            self.asked.insert(key, asked);
            return Ok(None);
        };
        let choice = Choice {
            recipe: steps_for(need.purpose, whole, executor.context, &settings.dir)?,
            defines: asked.defines,
        };
        self.chosen.insert(key, choice.clone());
        Ok(Some(choice))
    }

    /// Takes the answer to the question with this number, and returns the goals that wait for it.
    pub fn learn(
        &mut self,
        executor: &mut Executor,
        number: usize,
        mut answer: Answer,
    ) -> Vec<usize> {
        for warning in answer.text.lines() {
            executor.reporter.note(warning);
        }
        let question = &mut self.questions[number];
        if let Some(mut pass) = answer.plan.passes.pop() {
            if pass.pipeline.style == Style::Host {
                pass.pipeline.fingerprint += &host::recipe().to_string();
            }
            question.recipe = Some(executor.context.recipe(pass.pipeline, &question.dir));
        }
        std::mem::take(&mut question.waiting)
    }

    /// Every recipe that was found, and the folder in which it was asked for.
    pub fn known(&self) -> Vec<(&str, &Recipe)> {
        let mut known = Vec::new();
        for question in &self.questions {
            if let Some(recipe) = &question.recipe {
                known.push((question.dir.as_str(), recipe.as_ref()));
            }
        }
        known
    }

    fn ask(&mut self, executor: &mut Executor, settings: &Settings, need: Need) -> Result<Asked> {
        let mut words = self.command(executor.context, settings, need)?;
        if need.language == Language::Hip && need.target.amd().is_some() {
            let warnings = [&self.toolchain.hip_warning, &self.toolchain.bitcode_warning];
            for warning in warnings.into_iter().flatten() {
                executor.reporter.note(warning);
            }
        }
        let program = words.remove(0);
        let (args, mut defines) = flags::take_defines(&words);
        // As in a plain compile, `-D` means nothing to a `.s` file.
        let is_preprocessed = args.iter().any(|arg| arg.ends_with("assembler-with-cpp"));
        if need.language == Language::Assembly && !is_preprocessed {
            defines.clear();
        }
        let query = match need.target {
            Target::Host => Query::Host,
            _ => Query::Steps,
        };
        let probe = Probe {
            query,
            program,
            args,
            dir: settings.dir.to_string(),
        };
        Ok(Asked {
            question: self.add_question(executor, probe),
            defines: defines.into(),
        })
    }

    /// The program, our arguments and the user's.
    fn command(&self, context: &Context, settings: &Settings, need: Need) -> Result<Vec<String>> {
        let compilers = Compilers::new(context, self.toolchain);
        let mut words = compilers.command(settings, need.language, need.target)?;
        let users = settings.flags_for(need.target);
        match need.purpose {
            Purpose::Source => words.extend(users),
            Purpose::Relocatable => {
                words.extend(users);
                words.push("-fgpu-rdc".into());
            }
            Purpose::Generated | Purpose::Part | Purpose::Link => {
                words.extend(flags::rebase(&users, &settings.dir));
            }
        }
        targets::check_code_object_version(need.target, &words)?;
        Ok(words)
    }

    /// Adds a probe to the graph, unless the same one has been added, and returns its number.
    fn add_question(&mut self, executor: &mut Executor, probe: Probe) -> usize {
        if let Some(&number) = self.numbers.get(&probe) {
            return number;
        }
        let number = self.questions.len();
        self.numbers.insert(probe.clone(), number);
        self.questions.push(Question {
            dir: probe.dir.clone(),
            recipe: None,
            waiting: Vec::new(),
        });
        let mut job = probe.into_job();
        job.owner = number;
        executor.graph.add(job);
        number
    }
}

/// A part takes the driver's steps before the link, and a link takes only that one.
fn steps_for(
    purpose: Purpose,
    whole: &Arc<Recipe>,
    context: &Context,
    dir: &str,
) -> Result<Arc<Recipe>> {
    if !matches!(purpose, Purpose::Part | Purpose::Link) {
        return Ok(whole.clone());
    }
    let Some((compile, link)) = whole.pipeline.split_link() else {
        let why = whole.pipeline.uncacheable.as_deref();
        let why = why.unwrap_or("the compiler has no link step");
        return Err(Error::Toolchain(format!(
            "cannot link the parts of a module: {why}"
        )));
    };
    if purpose == Purpose::Part {
        Ok(context.recipe(compile, dir))
    } else {
        Ok(context.recipe(link, dir))
    }
}
