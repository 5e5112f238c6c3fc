//! Which compiler, with which arguments, builds a file for a target.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

use crate::host;
use crate::host::compiler::host_compiler;
use crate::host::headers::{CUDA_SPELLINGS, Headers, PORTABLE};
use crate::request::module::{Language, Settings};
use hipkiln_engine::actions::{Answer, Probe, Query};
use hipkiln_engine::clang::recipe::Recipe;
use hipkiln_engine::clang::recipe::Style;
use hipkiln_engine::clang::toolchain::Fault;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::clang::{cuda, flags, targets};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::executor::Executor;
use hipkiln_engine::graph::Job;

/// What a recipe is wanted for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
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

pub type Need = (Purpose, Language, Target);

/// A recipe, and the `-D`s that were left out of it.
#[derive(Clone)]
pub struct Choice {
    pub recipe: Arc<Recipe>,
    pub defines: Arc<[String]>,
}

struct Question {
    dir: String,
    /// Present once the probe has answered.
    recipe: Option<Arc<Recipe>>,
    /// The slots to plan when it has.
    waiting: Vec<usize>,
}

enum Progress {
    /// The number of the question, and the `-D`s that were left out of it.
    Asked(usize, Arc<[String]>),
    Chosen(Choice),
}

pub struct Compilers<'a> {
    toolchain: &'a Toolchain,
    questions: Vec<Question>,
    numbers: HashMap<Probe, usize>,
    /// By the address of the settings, which the variants of a module share.
    needs: HashMap<(*const Settings, Need), Progress>,
}

impl<'a> Compilers<'a> {
    pub fn new(toolchain: &'a Toolchain) -> Compilers<'a> {
        let (questions, numbers, needs) = Default::default();
        Compilers {
            toolchain,
            questions,
            numbers,
            needs,
        }
    }

    /// The recipe for a need. If its probe has yet to answer, [`Compilers::learn`] will return `slot`.
    pub fn choose(
        &mut self,
        executor: &mut Executor,
        slot: usize,
        settings: &Settings,
        need: Need,
    ) -> Result<Option<Choice>> {
        let key = (std::ptr::from_ref(settings), need);
        let (number, defines) = match self.needs.get(&key) {
            Some(Progress::Chosen(choice)) => return Ok(Some(choice.clone())),
            Some(Progress::Asked(number, defines)) => (*number, defines.clone()),
            None => self.ask(executor, settings, need)?,
        };
        let Some(mut recipe) = self.questions[number].recipe.clone() else {
            self.questions[number].waiting.push(slot);
            self.needs.insert(key, Progress::Asked(number, defines));
            return Ok(None);
        };
        if let (purpose @ (Purpose::Part | Purpose::Link), ..) = need {
            let Some((compile, link)) = recipe.pipeline.split_link() else {
                let why = recipe
                    .pipeline
                    .uncacheable
                    .as_deref()
                    .unwrap_or("the compiler has no link step");
                return Err(Error::Toolchain(format!(
                    "cannot link the parts of a module: {why}"
                )));
            };
            recipe = executor.context.recipe(
                if purpose == Purpose::Part {
                    compile
                } else {
                    link
                },
                &settings.dir,
            );
        }
        let choice = Choice { recipe, defines };
        self.needs.insert(key, Progress::Chosen(choice.clone()));
        Ok(Some(choice))
    }

    /// Adds a probe to the graph, unless the same one has been added.
    fn ask(
        &mut self,
        executor: &mut Executor,
        settings: &Settings,
        (purpose, language, target): Need,
    ) -> Result<(usize, Arc<[String]>)> {
        let context = executor.context;
        let (query, mut words) = self.command(context, settings, language, target, &|files| {
            unpack(context, files)
        })?;
        let own = settings.flags_for(target);
        match purpose {
            Purpose::Source => words.extend(own),
            Purpose::Relocatable => words.extend(own.into_iter().chain(["-fgpu-rdc".into()])),
            _ => words.extend(flags::rebase(&own, &settings.dir)),
        }
        targets::check_code_object_version(target, &words)?;
        if language == Language::Hip && target.amd().is_some() {
            for warning in [&self.toolchain.hip_warning, &self.toolchain.bitcode_warning]
                .into_iter()
                .flatten()
            {
                executor.reporter.note(warning);
            }
        }
        let (args, mut defines) = flags::take_defines(&words[1..]);
        // As in a plain compile, `-D` means nothing to a `.s` file.
        if language == Language::Assembly
            && !args.iter().any(|arg| arg.ends_with("assembler-with-cpp"))
        {
            defines.clear();
        }
        let probe = Probe {
            query,
            program: words.swap_remove(0),
            args,
            dir: settings.dir.to_string(),
        };
        let fresh = self.questions.len();
        let number = *self.numbers.entry(probe.clone()).or_insert(fresh);
        if number == fresh {
            self.questions.push(Question {
                dir: probe.dir.clone(),
                recipe: None,
                waiting: Vec::new(),
            });
            executor.graph.add(Job {
                owner: number,
                ..probe.into_job()
            });
        }
        Ok((number, defines.into()))
    }

    /// Takes a probe's answer, and returns the slots that have waited for it.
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

    pub fn recipes(&self) -> impl Iterator<Item = (&str, &Recipe)> {
        self.questions
            .iter()
            .filter_map(|question| Some((&*question.dir, &**question.recipe.as_ref()?)))
    }

    /// What to do about a failed job's output, if the toolchain is at fault.
    pub fn cure(
        &self,
        context: &Context,
        settings: &Settings,
        target: Target,
        output: &str,
    ) -> Option<String> {
        let fault = Fault::in_output(output)?;
        // Assembly needs no HIP headers, so there may be no command for HIP.
        let command = |language| {
            self.command(context, settings, language, target, &|files| {
                unpack(context, files)
            })
        };
        let (_, mut words) = command(Language::Hip)
            .or_else(|_| command(Language::Assembly))
            .ok()?;
        words.extend(settings.flags_for(target));
        Some(fault.cure(&words[0], &words[1..], &settings.dir))
    }

    /// Adds the cure to a driver's refusal, if the toolchain is at fault.
    pub fn explain(&self, error: Error) -> Error {
        let (Error::Toolchain(text), Ok(clang)) = (&error, &self.toolchain.clang) else {
            return error;
        };
        match Fault::in_output(text) {
            Some(fault) => Error::Toolchain(format!("{text}\n{}", fault.cure(clang, &[], "."))),
            None => error,
        }
    }

    /// The program, and the arguments that come before the user's. `unpack` returns a folder that
    /// holds the given headers of ours.
    pub fn command(
        &self,
        context: &Context,
        settings: &Settings,
        language: Language,
        target: Target,
        unpack: &dyn Fn(&Headers) -> Result<String>,
    ) -> Result<(Query, Vec<String>)> {
        let (query, mut words) =
            self.for_target(context, &settings.dir, language, target, unpack)?;
        if settings.cuda_spellings && language == Language::Hip {
            // The folder comes before HIP's, as it replaces two of its headers.
            let at = words
                .iter()
                .position(|word| word == "-isystem")
                .unwrap_or(words.len());
            words.splice(at..at, ["-isystem".into(), unpack(CUDA_SPELLINGS)?]);
            // nvcc also includes this header before every source.
            words.extend(["-include", "cuda_runtime.h"].map(Into::into));
        }
        Ok((query, words))
    }

    fn for_target(
        &self,
        context: &Context,
        dir: &str,
        language: Language,
        target: Target,
        unpack: &dyn Fn(&Headers) -> Result<String>,
    ) -> Result<(Query, Vec<String>)> {
        let variables = context.variables;
        let text = |flags: Vec<std::ffi::OsString>| {
            flags
                .into_iter()
                .map(|flag| flag.to_string_lossy().into_owned())
        };
        if target == Target::Host {
            let mut words = host_compiler(variables, &context.state, dir)?;
            words.extend(text(host::flags(unpack(PORTABLE)?.as_ref())));
            return Ok((Query::Host, words));
        }
        let mut words = vec![self.toolchain.clang.clone()?];
        let version = if target.amd().is_some_and(|amd| amd.processor.is_generic()) {
            6
        } else {
            4
        };
        let version = format!("-mcode-object-version={version}");
        match (target, language) {
            (Target::Cuda(sm), _) => {
                words.extend(cuda::flags(sm, &unpack(PORTABLE)?));
                words.push("-O3".into());
            }
            (_, Language::Hip) => {
                words.extend(flags::split(
                    "-x hip --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none -c -O3",
                ));
                // The compiler's configuration file may name targets of its own.
                words.push("--no-offload-arch=all".into());
                words.extend([format!("--offload-arch={target}"), version]);
                words.extend(self.toolchain.hip_flags()?);
                // Spack puts here what hipcc needs to find its GCC. The targets are ours to choose.
                let name = "HIPCC_COMPILE_FLAGS_APPEND";
                let mut appended = flags::split(variables.get(name).unwrap_or_default());
                let ours = ["--offload-arch=", "--amdgpu-target=", "-parallel-jobs="];
                appended.retain(|flag| !ours.iter().any(|option| flag.starts_with(option)));
                flags::check(&appended).map_err(|text| Error::Usage(format!("{name}: {text}")))?;
                words.extend(appended);
            }
            _ => {
                let language = if language == Language::Macros {
                    "assembler-with-cpp"
                } else {
                    "assembler"
                };
                words.extend(
                    ["-x", language, "--target=amdgcn-amd-amdhsa", "-nogpulib"].map(Into::into),
                );
                words.extend([format!("-mcpu={target}"), version]);
            }
        }
        Ok((Query::Steps, words))
    }
}

fn unpack(context: &Context, headers: &Headers) -> Result<String> {
    let folder = context.state.unpack(headers, &context.scratch)?;
    // Seen now, a header that was only just written is not taken for one being edited.
    for (name, _) in headers {
        context.inputs.files.digest(&format!("{folder}/{name}"));
    }
    Ok(folder)
}
