//! The commands that compile one kind of source for one target, with holes for the source.
//!
//! clang's driver prints its steps when given `-###`. Running those steps ourselves lets a
//! precompiled header in, and means that a key covers what really runs.

mod driver;
mod passes;
pub(crate) mod probe;

use hipkiln_object::Target;
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Key};
use crate::flags::Property;
use crate::inputs::{Files, Search};
use crate::paths::join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Arg {
    Text(String),
    Source,
    /// The source's name without its folder.
    SourceName,
    /// Each of the unit's macros, after this option.
    Defines(String),
    /// This option, with the working folder joined on.
    Dir(String),
    /// The output of the step with this number.
    Temporary(usize),
    Output,
    /// An option, with one of the above joined on.
    Joined(String, Box<Arg>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub program: String,
    pub args: Vec<Arg>,
}

impl Step {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.args
            .iter()
            .filter_map(|arg| if let Arg::Text(text) = arg { Some(&**text) } else { None })
    }

    pub fn is_assembler(&self) -> bool {
        self.texts().next() == Some("-cc1as")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// The driver's own steps.
    #[default]
    Replay,
    /// The driver itself, as its steps were not understood.
    Driver,
    /// The system's C++ compiler, and its flags.
    Host,
}

/// What a probe has found out about a compiler.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Script {
    pub shape: Shape,
    pub steps: Vec<Step>,
    pub search: Search,
    /// The programs, and the shared libraries in which most of their code is.
    pub tools: Vec<String>,
    /// Why results must not be cached.
    pub doubt: Option<String>,
    /// Whether the working folder ends up in the output, as it does in debug sections.
    pub uses_dir: bool,
    /// What else the compiler told: its macros or its processors.
    pub answer: String,
    pub warnings: String,
    /// The parts of a command line that was given to the launcher, if they were all understood.
    pub passes: Vec<(Pass, Script)>,
}

/// A part of a compile for several targets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Pass {
    /// Makes the code for one target.
    Device,
    /// Joins the outputs of the device passes.
    Bundle,
    /// Makes the object, which embeds the bundle.
    Host,
}

impl Script {
    /// The AMDGPU target of the first step.
    pub fn target(&self) -> Option<Target> {
        let texts: Vec<&str> = self.steps.first()?.texts().collect();
        let after =
            |option| texts.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1]);
        let features = after("-target-feature").filter_map(|feature| {
            let (sign, name) = feature.split_at_checked(1)?;
            ["xnack", "sramecc"].contains(&name).then(|| format!(":{name}{sign}"))
        });
        let id = after("-target-cpu").next()?.to_owned() + &features.collect::<String>();
        id.parse().ok().map(Target::Amd)
    }
}

pub(crate) struct Recipe {
    pub script: Script,
    /// Covers the steps, and the content of `files`.
    pub key: Digest,
    /// The tools, and every file that a step names, such as the device libraries.
    pub files: Vec<(String, Digest)>,
}

impl Recipe {
    pub fn new(mut script: Script, files: &Files, dir: &str, variables: &[String]) -> Recipe {
        let texts = script.steps.iter().flat_map(Step::texts);
        let named = texts.flat_map(|text| [text, text.rsplit(['=', ',']).next().unwrap_or(text)]);
        let mut found = Vec::new();
        for name in script
            .tools
            .iter()
            .map(String::as_str)
            .chain(named.filter(|name| !name.starts_with('-')))
        {
            let path = join(dir, name);
            if let Some(digest) =
                files.digest(&path).filter(|_| found.iter().all(|(p, _)| *p != path))
            {
                found.push((path, digest));
            }
        }
        if let Some(tool) =
            script.tools.iter().find(|tool| files.digest(&join(dir, tool)).is_none())
        {
            script.doubt = Some(format!("{tool} cannot be read"));
        }
        let key = Key::new("recipe").with_value(&(&script.steps, &script.search, &script.answer));
        let key = key.with_all(variables).with_all(found.iter().map(|(_, digest)| digest)).finish();
        Recipe { script, key, files: found }
    }

    /// Whether the first step is a clang front end whose results can be trusted.
    pub fn can_precompile(&self) -> bool {
        let Script { shape, steps, doubt, search, .. } = &self.script;
        if *shape != Shape::Replay || doubt.is_some() {
            return false;
        }
        let (mut words, mut optimises) = (steps[0].texts(), false);
        while let Some(word) = words.next() {
            if word.starts_with('-') && !Property::SafeWithPch.of(word) {
                return false;
            }
            if Property::FrontEndValue.of(word) {
                words.next();
            } else if word.starts_with("-O") {
                optimises = word != "-O0";
            }
        }
        // Unoptimised device code keeps the runtime's stubs, which come out in another order.
        search.forced.first().is_some_and(|h| h == WRAPPER) && (optimises || !self.is_device())
    }

    pub fn is_device(&self) -> bool {
        self.script.steps[0].texts().any(|text| text == "-fcuda-is-device")
    }
}

/// The header that the driver forces into every HIP compile.
pub(crate) const WRAPPER: &str = "__clang_hip_runtime_wrapper.h";

/// The option that gives a host pass its bundle.
pub(crate) const EMBED: &str = "-fcuda-include-gpubinary";
