//! The commands that compile one kind of source for one target, with placeholders for the source.
//!
//! clang's driver prints its steps when given `-###`. Running those steps ourselves lets a
//! precompiled header in, and means that a key covers what really runs.

mod portable;
mod step;
pub mod transcript;

use std::sync::Arc;

use hipkiln_object::Target;
use serde::{Deserialize, Serialize};

pub use self::step::{Arg, FileRef, Step, Substitutions, replace_action};
use crate::base::digest::{Digest, Key};
use crate::base::paths::{self, join};
use crate::clang::flags::Property;
use crate::inputs::{Files, Roots, Search};

/// The header that the driver forces into every HIP compile.
pub const WRAPPER: &str = "__clang_hip_runtime_wrapper.h";

/// Variables that the steps themselves may read.
pub const STEP_VARIABLES: [&str; 6] = [
    "SOURCE_DATE_EPOCH",
    "LLD_VERSION",
    "OFFLOAD_BUNDLER_*",
    "COMPRESSED_BUNDLE_*",
    "LD_RUN_PATH",
    "AMD_*",
];

/// What the steps of a pipeline are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Style {
    /// The driver's own steps.
    #[default]
    Replay,
    /// The driver itself, as its steps were not understood.
    Driver,
    /// The system's C++ compiler, and its flags.
    Host,
}

/// The steps of one job, as a probe found them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pipeline {
    pub style: Style,
    pub steps: Vec<Step>,
    pub search: Search,
    /// The programs, and the shared libraries in which most of their code is.
    pub tools: Vec<String>,
    /// Why results must not be cached.
    pub uncacheable: Option<String>,
    /// Whether each option of the front end is one whose effects hipkiln knows.
    pub has_known_options: bool,
    /// Why no header may be precompiled for it.
    pub no_pch: Option<String>,
    /// Why it must not run as a front end and a back end.
    pub no_stages: Option<String>,
    /// Whether the working folder ends up in the output, as it does in debug sections.
    pub records_folder: bool,
    /// For the system's compiler, a hash of its predefined macros.
    pub fingerprint: String,
}

impl Pipeline {
    /// The first step's target, if it is for AMD's GPUs.
    pub fn target(&self) -> Option<Target> {
        let step = self.steps.first()?;
        if self.triple() == "spirv64-amd-amdhsa" {
            return Some(Target::Spirv);
        }
        let for_linker = |option| {
            step.texts()
                .filter_map(move |text| text.strip_prefix(option))
        };
        let mut id = match step
            .values_of("-target-cpu")
            .chain(for_linker("-plugin-opt=mcpu="))
            .next()
        {
            Some(processor) => processor.to_owned(),
            // The triple may name the processor instead, as `amdgpu9.42-amd-amdhsa` does.
            None => self
                .triple()
                .split('-')
                .next()?
                .replace("amdgpu", "gfx")
                .replace('.', ""),
        };
        let linkers = for_linker("-plugin-opt=-mattr=").flat_map(|list| list.split(','));
        for feature in step.values_of("-target-feature").chain(linkers) {
            if let Some((sign, name @ ("xnack" | "sramecc"))) = feature.split_at_checked(1) {
                id += &format!(":{name}{sign}");
            }
        }
        id.parse().ok().map(Target::Amd)
    }

    pub fn triple(&self) -> &str {
        self.steps[0]
            .values_of("-triple")
            .next()
            .unwrap_or_default()
    }

    pub fn is_device(&self) -> bool {
        self.steps[0].is_for_device()
    }

    /// Whether it is a host pass whose object depends on its one input only by embedding it.
    pub fn only_embeds_bundle(&self) -> bool {
        let [step] = &self.steps[..] else {
            return false;
        };
        let embeds = |pair: &[Arg]| match pair {
            [
                Arg::Text(option),
                Arg::File {
                    file: FileRef::Input(0),
                    ..
                },
            ] => {
                ["-fcuda-include-gpubinary", "-foffload-include-binary"].contains(&option.as_str())
            }
            _ => false,
        };
        step.args.windows(2).any(embeds)
            && step.texts().any(|word| word == "-emit-obj")
            && !step.texts().any(|word| Property::NeedsBundle.of(word))
    }

    /// Whether the output holds the bitcode that the front end wrote.
    pub fn keeps_bitcode(&self) -> bool {
        let has = |option| self.steps[0].texts().any(|word| word == option);
        self.steps.len() == 1 && has("-emit-llvm-bc") || has("-ffat-lto-objects")
    }

    /// Whether the output holds the front end's options, so that none may be added.
    pub fn embeds_options(&self) -> bool {
        self.steps[0]
            .texts()
            .any(|word| Property::EmbedsOptions.of(word))
    }

    pub fn is_optimised(&self) -> bool {
        let levels = self.steps[0].texts().filter(|word| word.starts_with("-O"));
        levels.last().is_some_and(|level| level != "-O0")
    }

    pub fn has_debug_information(&self) -> bool {
        self.steps[0]
            .texts()
            .any(|word| word.starts_with("-debug-info-kind"))
    }

    /// The steps that make an object, and the step that links any number of such objects.
    pub fn split_link(&self) -> Option<(Pipeline, Pipeline)> {
        let (link, compile) = self
            .steps
            .split_last()
            .filter(|(_, compile)| !compile.is_empty())?;
        let mut link = link.clone();
        for arg in &mut link.args {
            if let Arg::File { file, .. } = arg {
                let is_output = *file == FileRef::Step(compile.len());
                *file = if is_output {
                    FileRef::Step(0)
                } else {
                    FileRef::AllInputs
                };
            }
        }
        let compile = Pipeline {
            steps: compile.to_vec(),
            ..self.clone()
        };
        Some((
            compile,
            Pipeline {
                steps: vec![link],
                records_folder: false,
                ..self.clone()
            },
        ))
    }
}

/// A pipeline, bound to the present content of its tools.
pub struct Recipe {
    pub pipeline: Pipeline,
    /// Covers the steps, and the content of `files`.
    pub key: Digest,
    /// The tools and the device libraries.
    pub files: Vec<(String, Digest)>,
    /// The part of the key that covers the files and the variables.
    surroundings: Digest,
    /// The folders whose paths its compiles leave out of their keys.
    movable: Vec<String>,
    /// Whether the source's folder is one more of those.
    pub moves_source: bool,
}

impl Recipe {
    pub fn new(mut pipeline: Pipeline, files: &Files, dir: &str, variables: &[String]) -> Recipe {
        let mut names: Vec<&str> = pipeline.tools.iter().map(String::as_str).collect();
        names.extend(pipeline.steps[0].values_of("-mlink-builtin-bitcode"));
        let mut found = Vec::new();
        let mut unreadable = None;
        for path in names.into_iter().map(|name| join(dir, name)) {
            match files.digest(&path) {
                Some(digest) => found.push((path, digest)),
                None => unreadable = Some(format!("{path} cannot be read")),
            }
        }
        pipeline.uncacheable = unreadable.or(pipeline.uncacheable);
        let contents = found.iter().map(|(_, digest)| digest);
        let surroundings = Key::new("surroundings")
            .with_all(variables)
            .with_all(contents)
            .finish();
        Recipe::with_key(pipeline, found, surroundings)
    }

    /// Whether the key covers the content of this file.
    pub fn has_file(&self, path: &str) -> bool {
        self.files.iter().any(|(own, _)| own == path)
    }

    pub fn with_key(
        pipeline: Pipeline,
        files: Vec<(String, Digest)>,
        surroundings: Digest,
    ) -> Recipe {
        let Pipeline {
            steps,
            search,
            fingerprint,
            ..
        } = &pipeline;
        let key = Key::new("recipe")
            .with_value(&(steps, search, fingerprint))
            .with(surroundings)
            .finish();
        Recipe {
            pipeline,
            key,
            files,
            surroundings,
            movable: Vec::new(),
            moves_source: false,
        }
    }

    /// Leaves folders out of its compiles' keys: all of them if the build `relocates`, and otherwise
    /// those below `unpacked`, which hold hipkiln's own headers and are named after their content.
    pub fn movable(mut self, relocates: bool, unpacked: Option<&str>) -> Recipe {
        self.moves_source = relocates && self.pipeline.can_move();
        for folder in self.pipeline.folders() {
            if self.moves_source {
                self.movable.push(folder.into());
            } else if let Some(unpacked) = unpacked.filter(|it| paths::below(it, folder).is_some())
            {
                self.movable.push(unpacked.into());
            }
        }
        self
    }

    /// The front end alone, searching only those of the user's folders that are `needed`.
    pub fn front_end(&self, needed: impl Fn(&str) -> bool) -> Recipe {
        let whole = &self.pipeline.steps[0];
        let mut args = Vec::new();
        for arg in &whole.args {
            match (args.last(), arg) {
                (Some(Arg::Text(option)), Arg::Text(folder))
                    if Property::FolderValue.of(option)
                        && !option.starts_with("-internal")
                        && !needed(folder) =>
                {
                    args.pop();
                }
                _ => args.push(arg.clone()),
            }
        }
        let step = Step {
            program: whole.program.clone(),
            args,
        };
        let search = Search::of_clang(&step.texts().map(String::from).collect::<Vec<_>>());
        let pipeline = Pipeline {
            steps: vec![step],
            search,
            ..self.pipeline.clone()
        };
        Recipe::with_key(pipeline, self.files.clone(), self.surroundings)
    }
}

/// How far a compile goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    /// Through all of its recipe's steps.
    Code,
    /// To the front end's unoptimised IR.
    Ir,
    /// To [the source and all that it includes](crate::clang::sources).
    Source,
}

/// One source, and the recipe that compiles it.
#[derive(Clone)]
pub struct Unit {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    pub source: Arc<str>,
    pub defines: Arc<[String]>,
    /// Options of the front end that no header can notice, such as the unit's id. They are no part of
    /// the recipe, which other units share.
    pub own_options: Vec<String>,
    /// Whether it is a host pass that embeds [a placeholder](crate::clang::placeholder) in the place
    /// of its one input.
    pub embeds_placeholder: bool,
    pub product: Product,
}

impl Unit {
    /// One with no options of its own.
    pub fn new(
        recipe: Arc<Recipe>,
        dir: Arc<str>,
        source: Arc<str>,
        defines: Arc<[String]>,
    ) -> Unit {
        Unit {
            recipe,
            dir,
            source,
            defines,
            own_options: Vec::new(),
            embeds_placeholder: false,
            product: Product::Code,
        }
    }

    pub fn path(&self) -> String {
        join(&self.dir, &self.source)
    }

    /// The front end's arguments other than placeholders, and the unit's macros.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.recipe.pipeline.steps[0]
            .texts()
            .chain(self.defines.iter().map(String::as_str))
    }

    pub fn roots(&self) -> Roots {
        let own = self
            .recipe
            .moves_source
            .then(|| paths::parent(&self.source));
        Roots::new(self.recipe.movable.iter().map(String::as_str).chain(own))
    }

    pub fn substitutions<'a>(
        &'a self,
        inputs: &'a [String],
        outputs: &'a [String],
    ) -> Substitutions<'a> {
        let dir = &*self.dir;
        let source = &*self.source;
        let defines = &*self.defines;
        Substitutions {
            dir,
            source,
            defines,
            inputs,
            outputs,
        }
    }
}
