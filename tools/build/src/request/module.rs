//! A module: what becomes one code object for each target.

use std::collections::HashSet;
use std::sync::Arc;

use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Error, Result};
use hipkiln_object::{Target, TargetPattern};

use crate::generator::Generator;

#[derive(Clone)]
pub(crate) struct Module {
    pub name: Arc<str>,
    pub input: Input,
    pub settings: Arc<Settings>,
    /// The variant, as `NAME=VALUE`.
    pub variant: Vec<String>,
}

/// What a module is made from.
#[derive(Clone)]
pub(crate) enum Input {
    Source(Arc<str>),
    /// Several HIP sources, which may call each other's device functions.
    Sources(Arc<[Arc<str>]>),
    Generator(Box<Generator>),
}

/// What the variants of one module share.
#[derive(Clone)]
pub(crate) struct Settings {
    /// The absolute folder that paths start from, and that commands run in.
    pub dir: Arc<str>,
    pub flags: Vec<Flags>,
    pub cuda_spellings: bool,
    /// The targets that it suits; `None` for all.
    pub only: Option<Vec<TargetPattern>>,
    pub role: Role,
}

/// What a module is compiled for.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "bindings"), allow(dead_code))]
pub(crate) enum Role {
    /// To be launched.
    Code,
    /// To show its kernels' types on this target.
    Probe(Target),
    /// To show them for a target that is not built. It is compiled for `host`, and may fail.
    StandIn,
}

/// Compiler flags that were given together.
#[derive(Clone)]
pub(crate) struct Flags {
    /// The targets that get them; `None` for all.
    pub only: Option<TargetPattern>,
    pub words: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Hip,
    Assembly,
    /// Assembly that goes through the preprocessor first.
    AssemblyWithCpp,
}

impl Module {
    /// Its sources. A generated module has none.
    pub fn sources(&self) -> &[Arc<str>] {
        match &self.input {
            Input::Source(source) => std::slice::from_ref(source),
            Input::Sources(sources) => sources,
            Input::Generator(_) => &[],
        }
    }

    /// Whether it is written in HIP. A generated module is neither that nor assembly.
    pub fn is_hip(&self) -> bool {
        self.language() == Some(Language::Hip)
    }

    pub fn is_assembly(&self) -> bool {
        self.language()
            .is_some_and(|language| language != Language::Hip)
    }

    fn language(&self) -> Option<Language> {
        Some(Language::of(self.sources().first()?))
    }
}

impl Input {
    /// These sources, as seen from `dir`, or why no module can have them.
    pub fn of_sources(files: &[String], dir: &str) -> Result<Input> {
        let mut sources = Vec::new();
        let mut seen = HashSet::new();
        for path in files {
            sources.push(check_source(path, dir)?);
            if files.len() > 1 && Language::of(path) != Language::Hip {
                return Err(Error::Usage(format!(
                    "{path} is assembly, which cannot share a module; give it one of its own"
                )));
            }
            if !seen.insert(paths::canonical(&paths::join(dir, path))) {
                return Err(Error::Usage(format!(
                    "the source {path} is named twice in one module; name it once"
                )));
            }
        }
        match sources.len() {
            0 => Err(Error::Usage("a module needs at least one source".into())),
            1 => Ok(Input::Source(sources.remove(0))),
            _ => Ok(Input::Sources(sources.into())),
        }
    }
}

impl Settings {
    pub fn suits(&self, target: Target) -> bool {
        match &self.only {
            Some(patterns) => patterns.iter().any(|pattern| pattern.matches(target)),
            None => true,
        }
    }

    /// Whether a pattern gives a GPU the module, or a flag, that its generic target does not get.
    pub fn singles_out(&self, gpu: Target, generic: Target) -> bool {
        if !self.suits(generic) {
            return self.suits(gpu);
        }
        let mut patterns = self.flags.iter().filter_map(|flags| flags.only.as_ref());
        patterns.any(|pattern| pattern.matches(gpu) && !pattern.matches(generic))
    }

    /// The user's flags for one target, in order.
    pub fn flags_for(&self, target: Target) -> Vec<String> {
        let mut words = Vec::new();
        for flags in &self.flags {
            if flags.only.as_ref().is_none_or(|only| only.matches(target)) {
                words.extend_from_slice(&flags.words);
            }
        }
        words
    }
}

impl Language {
    pub fn of(path: &str) -> Language {
        match path.rsplit_once('.') {
            Some((_, "s")) => Language::Assembly,
            Some((_, "S")) => Language::AssemblyWithCpp,
            _ => Language::Hip,
        }
    }
}

/// A name becomes a file in the output folder, so it must stay inside and clash with nothing.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let rule = if name.is_empty() || name.len() > 240 {
        "must have 1 to 240 bytes"
    } else if name.starts_with('.') || name.ends_with(".hipfb") {
        "cannot start with `.` or end in `.hipfb`"
    } else if name.contains(|c: char| c == '/' || c.is_control()) {
        "cannot hold `/` or a control character"
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!(
        "{name:?} cannot name a module: a name {rule}"
    )))
}

/// The path as a compiler must be given it, or why it cannot be compiled.
pub(crate) fn check_source(path: &str, dir: &str) -> Result<Arc<str>> {
    let file = std::fs::metadata(paths::join(dir, path))
        .map_err(|error| Error::usage_at(format!("cannot read the source {path}"), error))?;
    if !file.is_file() {
        return Err(Error::Usage(format!("the source {path} is not a file")));
    }
    if path.ends_with(".toml") {
        return Err(Error::Usage(format!(
            "{path} looks like a manifest: give it with -f"
        )));
    }
    Ok(as_argument(path))
}

/// A path in a form that no compiler takes for an option or a response file.
pub(crate) fn as_argument(path: &str) -> Arc<str> {
    if path.starts_with(['-', '@']) {
        format!("./{path}").into()
    } else {
        path.into()
    }
}

pub(crate) fn check_unique(modules: &[Module]) -> Result<()> {
    let mut names = HashSet::with_capacity(modules.len());
    for (number, second) in modules.iter().enumerate() {
        if names.insert(&second.name) {
            continue;
        }
        let mut inputs = Vec::new();
        for module in &modules[..=number] {
            if module.name == second.name {
                inputs.push(module.sources().first().map_or("a generator", |path| path));
            }
        }
        return Err(Error::Usage(format!(
            "two modules are named `{}`, from {}; rename a source, or give it a `name` in a \
             manifest",
            second.name,
            inputs.join(" and ")
        )));
    }
    Ok(())
}
