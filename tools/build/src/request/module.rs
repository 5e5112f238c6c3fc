//! A module: what becomes one code object for each target.

use std::collections::HashSet;
use std::sync::Arc;

use crate::generator::Generator;
use hipkiln_object::{Processor, Target};

use hipkiln_engine::base::paths;
use hipkiln_engine::{Error, Result};

#[derive(Clone)]
pub(crate) struct Module {
    pub name: Arc<str>,
    pub origin: Origin,
    pub settings: Arc<Settings>,
    /// The variant, as `NAME=VALUE`.
    pub variant: Vec<String>,
}

/// What the variants of one module share.
#[derive(Clone)]
pub(crate) struct Settings {
    /// The absolute folder that paths start from, and that commands run in.
    pub dir: Arc<str>,
    pub flags: Vec<Flags>,
    pub cuda_spellings: bool,
    /// Patterns of the targets that it suits; `None` for all.
    pub only: Option<Vec<glob::Pattern>>,
}

/// Compiler flags that were given together.
#[derive(Clone)]
pub(crate) struct Flags {
    /// The pattern of the targets that get them; `None` for all.
    pub only: Option<glob::Pattern>,
    pub words: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Source(Arc<str>),
    /// Several HIP sources, which may call each other's device functions.
    Sources(Arc<[Arc<str>]>),
    Generator(Box<Generator>),
}

impl Settings {
    pub fn suits(&self, target: Target) -> bool {
        self.only
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|it| matches(it, target)))
    }

    /// The user's flags for one target, in order.
    pub fn flags_for(&self, target: Target) -> Vec<String> {
        let applies = |flags: &&Flags| flags.only.as_ref().is_none_or(|it| matches(it, target));
        self.flags
            .iter()
            .filter(applies)
            .flat_map(|flags| flags.words.clone())
            .collect()
    }
}

/// A processor's name also stands for that processor with any features.
fn matches(pattern: &glob::Pattern, target: Target) -> bool {
    pattern.matches(&target.to_string())
        || target
            .amd()
            .is_some_and(|amd| pattern.matches(&amd.processor.to_string()))
}

/// A pattern of targets. One that could never match is a mistake, as it would drop a module or flag.
pub(crate) fn pattern(text: &str) -> std::result::Result<glob::Pattern, String> {
    let text = text
        .parse()
        .map_or(text.to_ascii_lowercase(), |target: Target| {
            target.to_string()
        });
    let pattern = glob::Pattern::new(&text)
        .map_err(|error| format!("`{text}` is not a pattern: {}", error.msg))?;
    let known = Processor::known().into_iter().flat_map(|processor| {
        ["", ":xnack+", ":xnack-", ":sramecc+", ":sramecc-"]
            .map(|feature| format!("{processor}{feature}"))
    });
    let mut names = known
        .chain((50..130).map(|version| format!("sm_{version}")))
        .chain(["host".into()]);
    if text.parse::<Target>().is_ok() || names.any(|name| pattern.matches(&name)) {
        return Ok(pattern);
    }
    Err(format!(
        "`{text}` matches no target; write one such as gfx90a, or a pattern such as gfx11*"
    ))
}

impl Module {
    /// Its only or first source.
    pub fn source(&self) -> Option<&Arc<str>> {
        match &self.origin {
            Origin::Source(source) => Some(source),
            Origin::Sources(sources) => sources.first(),
            Origin::Generator(_) => None,
        }
    }

    pub fn is_assembly(&self) -> bool {
        self.source()
            .is_some_and(|source| Language::of(source) != Language::Hip)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Hip,
    Assembly,
    /// Assembly that goes through the preprocessor first.
    Macros,
}

impl Language {
    pub fn of(path: &str) -> Language {
        match path.rsplit_once('.') {
            Some((_, "s")) => Language::Assembly,
            Some((_, "S")) => Language::Macros,
            _ => Language::Hip,
        }
    }
}

/// A name becomes a file in the output folder, so it must stay inside and clash with nothing.
pub(crate) fn check_name(name: &str) -> std::result::Result<(), String> {
    let rule = if name.is_empty() || name.len() > 240 {
        "must have 1 to 240 bytes"
    } else if name.starts_with('.') || name.ends_with(".hipfb") {
        "cannot start with `.` or end in `.hipfb`"
    } else if name.contains(|c: char| c == '/' || c.is_control()) {
        "cannot hold `/` or a control character"
    } else {
        return Ok(());
    };
    Err(format!("{name:?} cannot name a module: a name {rule}"))
}

/// The path as a compiler must be given it, or why it cannot be compiled.
pub(crate) fn check_source(path: &str, dir: &str) -> std::result::Result<Arc<str>, String> {
    match std::fs::metadata(paths::join(dir, path)) {
        Err(error) => Err(format!("cannot read the source {path}: {error}")),
        Ok(file) if !file.is_file() => Err(format!("the source {path} is not a file")),
        Ok(_) if path.ends_with(".toml") => {
            Err(format!("{path} looks like a manifest: give it with -f"))
        }
        Ok(_) if path.starts_with(['-', '@']) => Ok(format!("./{path}").into()),
        Ok(_) => Ok(path.into()),
    }
}

/// The origin of a module with these sources, or why there can be no such module.
pub(crate) fn check_sources(paths: &[String], dir: &str) -> std::result::Result<Origin, String> {
    let (mut sources, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        sources.push(check_source(path, dir)?);
        if paths.len() > 1 && Language::of(path) != Language::Hip {
            return Err(format!(
                "{path} is assembly, which cannot share a module; give it one of its own"
            ));
        }
        if !seen.insert(paths::canonical(&paths::join(dir, path))) {
            return Err(format!(
                "the source {path} is named twice in one module; name it once"
            ));
        }
    }
    match sources.len() {
        0 => Err("a module needs at least one source".into()),
        1 => Ok(Origin::Source(sources.swap_remove(0))),
        _ => Ok(Origin::Sources(sources.into())),
    }
}

pub(crate) fn check_unique(modules: &[Module]) -> Result<()> {
    let mut names = HashSet::with_capacity(modules.len());
    let Some(second) = modules.iter().find(|module| !names.insert(&module.name)) else {
        return Ok(());
    };
    let sources = modules
        .iter()
        .filter(|module| module.name == second.name)
        .take(2);
    let sources: Vec<&str> = sources
        .map(|module| module.source().map_or("a generator", |s| s))
        .collect();
    Err(Error::Usage(format!(
        "two modules are named `{}`, from {}; rename a source, or give it a `name` in a manifest",
        second.name,
        sources.join(" and ")
    )))
}
