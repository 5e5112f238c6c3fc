//! All that a [`Build`] names: read and checked before anything runs.

pub mod instantiate;
mod manifest;
pub mod module;
pub mod wrapper;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_object::{Target, TargetPattern};

use self::module::{Flags, Input, Module, Role, Settings};
use crate::builder::Build;
use crate::host;

pub(crate) struct Request {
    pub modules: Vec<Module>,
    /// The targets as they were typed, if any were.
    pub targets: Option<TargetList>,
    /// The manifests and response files, and the folders that their patterns search.
    pub files_read: Vec<String>,
}

impl Request {
    pub fn new(
        build: &Build,
        variables: &Variables,
        cwd: &str,
        progress: &mut dyn Progress,
    ) -> Result<Request> {
        let mut files_read = Vec::new();
        let settings = Arc::new(Settings {
            dir: cwd.into(),
            flags: read_flags(build, variables, cwd, &mut files_read)?,
            cuda_spellings: build.cuda_spellings,
            only: None,
            role: Role::Code,
        });

        let mut modules = Vec::new();
        for file in merge_patterns(build)? {
            modules.push(module_of_file(file, &settings)?);
        }
        for (name, files) in &build.modules {
            modules.push(named_module(name, files, &settings)?);
        }
        let mut defaults = Vec::new();
        for path in &build.manifests {
            let manifest = manifest::read(&paths::text(path)?, &settings)?;
            modules.extend(manifest.modules);
            defaults.extend(manifest.targets);
            files_read.extend(manifest.files_read);
        }
        module::check_unique(&modules)?;

        if let Some(text) = &build.default_targets {
            defaults.push(TargetList::new(text, "the default targets"));
        }
        Ok(Request {
            modules,
            targets: choose_targets(build, variables, defaults, progress),
            files_read,
        })
    }
}

/// The build's own list wins over the variables, and they over the first of the `defaults`.
fn choose_targets(
    build: &Build,
    variables: &Variables,
    defaults: Vec<TargetList>,
    progress: &mut dyn Progress,
) -> Option<TargetList> {
    if let Some(text) = &build.targets {
        let list = TargetList::new(text, "the target list");
        if !list.is_unset() {
            return Some(list);
        }
    }
    let mut notes = Vec::new();
    let list = TargetList::from_variables(variables, &mut notes);
    for note in notes {
        progress.event(Event::Note(&note));
    }
    list.or_else(|| defaults.into_iter().find(|list| !list.is_unset()))
}

/// The flags that the build gives to every module.
fn read_flags(
    build: &Build,
    variables: &Variables,
    cwd: &str,
    files_read: &mut Vec<String>,
) -> Result<Vec<Flags>> {
    let mut groups = Vec::new();
    // Neighbours with one pattern are checked together, as an option's value may be the next flag.
    for group in build.flags.chunk_by(|a, b| a.0 == b.0) {
        let (pattern, _) = &group[0];
        let words: Vec<String> = group.iter().map(|(_, flag)| flag.clone()).collect();
        let words = flags::expand(&words, cwd, files_read)?;
        flags::check(&words).map_err(Error::Usage)?;
        let only = pattern.as_deref().map(TargetPattern::parse).transpose();
        let only = only.map_err(Error::Usage)?;
        groups.push(Flags { only, words });
    }
    let by_variable = variables.switch("HIPKILN_CHECK")?.unwrap_or(false);
    if build.check_host.unwrap_or(by_variable) {
        groups.push(Flags {
            only: Some(TargetPattern::of(Target::Host)),
            words: vec![host::CHECKED.into()],
        });
    }
    Ok(groups)
}

/// A source that is a module by itself.
struct SourceFile<'a> {
    path: &'a Path,
    /// The targets that it suits; `None` for all.
    only: Option<Vec<TargetPattern>>,
}

/// The sources, where one that was given with several patterns is listed once, with all of them.
fn merge_patterns(build: &Build) -> Result<Vec<SourceFile<'_>>> {
    let mut files: Vec<SourceFile> = Vec::new();
    for (pattern, path) in &build.files {
        let Some(pattern) = pattern else {
            files.push(SourceFile { path, only: None });
            continue;
        };
        let pattern = TargetPattern::parse(pattern).map_err(Error::Usage)?;
        let earlier = files.iter_mut().find(|file| file.path == path);
        match earlier.and_then(|file| file.only.as_mut()) {
            Some(patterns) => patterns.push(pattern),
            None => files.push(SourceFile {
                path,
                only: Some(vec![pattern]),
            }),
        }
    }
    Ok(files)
}

fn module_of_file(file: SourceFile, settings: &Arc<Settings>) -> Result<Module> {
    let source = module::check_source(&paths::text(file.path)?, &settings.dir)?;
    let name = paths::stem(&source);
    module::check_name(name)?;
    let mut settings = settings.clone();
    if file.only.is_some() {
        Arc::make_mut(&mut settings).only = file.only;
    }
    Ok(Module {
        name: name.into(),
        input: Input::Source(source),
        settings,
        variant: Vec::new(),
    })
}

fn named_module(name: &str, files: &[PathBuf], settings: &Arc<Settings>) -> Result<Module> {
    let mut sources = Vec::new();
    for file in files {
        sources.push(paths::text(file)?);
    }
    let input = Input::of_sources(&sources, &settings.dir)
        .map_err(|error| Error::usage_at(format!("the module `{name}`"), error))?;
    module::check_name(name)?;
    Ok(Module {
        name: name.into(),
        input,
        settings: settings.clone(),
        variant: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modules(build: &Build) -> Result<Vec<Module>> {
        let unset = Variables::new([("", ""); 0]);
        let dir = env!("CARGO_MANIFEST_DIR");
        Ok(Request::new(build, &unset, dir, &mut |_: Event| {})?.modules)
    }

    #[test]
    fn a_file_goes_to_the_targets_that_match_any_of_its_patterns() {
        let mut build = Build::new();
        build.file_for("gfx9*", "src/lib.rs");
        build.file("LICENSE-MIT");
        build.file_for("host", "src/lib.rs");
        let [some, all] = &modules(&build).unwrap()[..] else {
            panic!("there must be two modules")
        };
        for (target, suits) in [("gfx90a:xnack-", true), ("host", true), ("sm_90", false)] {
            let target = target.parse().unwrap();
            assert_eq!(some.settings.suits(target), suits);
            assert!(all.settings.suits(target));
        }
    }

    #[test]
    fn a_flag_goes_to_the_targets_that_match_its_pattern() {
        let mut build = Build::new();
        build.file("src/lib.rs").flag("-O1");
        build
            .flag_for("sm_*", "-D")
            .flag_for("sm_*", "A")
            .flag("-g");
        let settings = &modules(&build).unwrap()[0].settings;
        for (target, flags) in [
            ("gfx90a:xnack-", "-O1 -g"),
            ("host", "-O1 -g"),
            ("sm_90", "-O1 -D A -g"),
        ] {
            assert_eq!(settings.flags_for(target.parse().unwrap()).join(" "), flags);
        }
    }

    #[test]
    fn a_wrong_flag_for_some_targets_is_refused() {
        for (pattern, flag, cause) in [("gfz*", "-g", "no target"), ("host", "-I", "is missing")] {
            let mut build = Build::new();
            build.flag_for(pattern, flag).flag("-w");
            let error = modules(&build).err().unwrap();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
