//! Reads and checks all that a [`Build`] names, before anything runs.

pub mod builder;
pub mod instantiate;
mod manifest;
pub mod module;

use std::path::Path;
use std::sync::Arc;

use crate::host;
use crate::request::builder::Build;
use crate::request::module::{Flags, Module, Origin, Settings};
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::{Event, Progress};

pub(crate) struct Request {
    pub modules: Vec<Module>,
    /// The targets as they were typed, if any were.
    pub list: Option<TargetList>,
    /// The manifests and response files, and the folders that their patterns search.
    pub read: Vec<String>,
}

impl Request {
    pub fn new(
        build: &Build,
        variables: &Variables,
        cwd: &str,
        progress: &mut dyn Progress,
    ) -> Result<Request> {
        let mut read = Vec::new();
        let mut flags = read_flags(build, cwd, &mut read)?;
        if build.check_host.or(variables.switch("HIPKILN_CHECK")?) == Some(true) {
            let only = pattern(&Some("host".into()))?;
            flags.push(Flags {
                only,
                words: vec![host::CHECKED.into()],
            });
        }
        let cuda_spellings = build.cuda_spellings;
        let settings = Arc::new(Settings {
            dir: cwd.into(),
            flags,
            cuda_spellings,
            only: None,
        });
        let mut modules = Vec::new();
        let mut add = |name: &str, origin, only: Only| {
            module::check_name(name).map_err(Error::Usage)?;
            let settings = match only {
                None => settings.clone(),
                only => Arc::new(Settings {
                    only,
                    ..Settings::clone(&settings)
                }),
            };
            modules.push(Module {
                name: name.into(),
                origin,
                settings,
                variant: Vec::new(),
            });
            Ok::<(), Error>(())
        };
        for (file, only) in files_with_patterns(build)? {
            let source = module::check_source(&paths::text(file)?, cwd).map_err(Error::Usage)?;
            add(paths::stem(&source), Origin::Source(source.clone()), only)?;
        }
        for (name, files) in &build.modules {
            let files = files
                .iter()
                .map(|file| paths::text(file))
                .collect::<Result<Vec<_>>>()?;
            let origin = module::check_sources(&files, cwd);
            let named = |why| Error::Usage(format!("the module `{name}`: {why}"));
            add(name, origin.map_err(named)?, None)?;
        }
        let mut fallbacks = Vec::new();
        for path in &build.manifests {
            let manifest = manifest::read(&paths::text(path)?, &settings)?;
            modules.extend(manifest.modules);
            fallbacks.extend(manifest.targets);
            read.extend(manifest.read);
        }
        module::check_unique(&modules)?;

        let given = |text: &Option<String>, origin: &str| {
            text.clone().map(|text| TargetList::new(text, origin))
        };
        fallbacks.extend(given(&build.default_targets, "the default targets"));
        let mut notes = Vec::new();
        let list = given(&build.targets, "the target list").filter(|list| !list.is_unset());
        let list = list.or_else(|| TargetList::from_variables(variables, &mut notes));
        for note in notes {
            progress.event(Event::Note(&note));
        }
        let list = list.or(fallbacks.into_iter().find(|list| !list.is_unset()));
        Ok(Request {
            modules,
            list,
            read,
        })
    }
}

/// The patterns of a module's targets; `None` for all.
type Only = Option<Vec<glob::Pattern>>;

fn pattern(text: &Option<String>) -> Result<Option<glob::Pattern>> {
    text.as_deref()
        .map(module::pattern)
        .transpose()
        .map_err(Error::Usage)
}

/// Neighbours with one pattern are checked together, as an option's value may be the next flag.
fn read_flags(build: &Build, cwd: &str, read: &mut Vec<String>) -> Result<Vec<Flags>> {
    let mut groups = Vec::new();
    for group in build.flags.chunk_by(|a, b| a.0 == b.0) {
        let words: Vec<String> = group.iter().map(|(_, flag)| flag.clone()).collect();
        let words = flags::expand(&words, cwd, read)?;
        flags::check(&words).map_err(Error::Usage)?;
        groups.push(Flags {
            only: pattern(&group[0].0)?,
            words,
        });
    }
    Ok(groups)
}

/// The sources, where one that was given with several patterns is listed once, with all of them.
fn files_with_patterns(build: &Build) -> Result<Vec<(&Path, Only)>> {
    let mut files: Vec<(&Path, Only)> = Vec::new();
    for (text, path) in &build.files {
        let Some(pattern) = pattern(text)? else {
            files.push((path, None));
            continue;
        };
        match files.iter_mut().find(|(known, _)| known == path) {
            Some((_, Some(patterns))) => patterns.push(pattern),
            _ => files.push((path, Some(vec![pattern]))),
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn modules(build: &Build) -> Result<Vec<Module>> {
        let dir = env!("CARGO_MANIFEST_DIR");
        Ok(Request::new(build, &Variables::of_process(), dir, &mut |_: Event| {})?.modules)
    }

    #[test]
    fn files_and_flags_go_to_the_targets_that_match() {
        let mut build = Build::new();
        build
            .file_for("gfx9*", "src/lib.rs")
            .file("src/log.rs")
            .file_for("host", "src/lib.rs");
        build
            .flag("-O1")
            .flag_for("sm_*", "-D")
            .flag_for("sm_*", "A")
            .flag("-g");
        let [some, all] = &modules(&build).unwrap()[..] else {
            panic!()
        };
        for (target, suits, flags) in [
            ("gfx90a:xnack-", true, "-O1 -g"),
            ("host", true, "-O1 -g"),
            ("sm_90", false, "-O1 -D A -g"),
        ] {
            let target = target.parse().unwrap();
            assert_eq!(
                (some.settings.suits(target), all.settings.suits(target)),
                (suits, true)
            );
            assert_eq!(all.settings.flags_for(target).join(" "), flags);
        }
        for (pattern, flag, cause) in [("gfz*", "-g", "no target"), ("host", "-I", "is missing")] {
            let error = modules(build.clone().flag_for(pattern, flag).flag("-w"))
                .err()
                .unwrap();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
