//! Reads and checks all that a [`Build`] names, before anything runs.

use std::sync::Arc;

use crate::builder::Build;
use crate::error::{Error, Result};
use crate::module::{self, Module, Origin, Settings};
use crate::progress::{Event, Progress};
use crate::targets::List;
use crate::variables::Variables;
use crate::{flags, manifest, paths};

pub(crate) struct Request {
    pub modules: Vec<Module>,
    /// The targets as they were typed, if any were.
    pub list: Option<List>,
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
        let flags = flags::expand(&build.flags, cwd, &mut read)?;
        flags::check(&flags).map_err(Error::Usage)?;
        let settings = Arc::new(Settings { dir: cwd.into(), flags, only: None });
        let mut modules = Vec::new();
        let mut add = |name: &str, origin| {
            module::check_name(name).map_err(Error::Usage)?;
            let (name, settings, variant) = (name.into(), settings.clone(), Vec::new());
            modules.push(Module { name, origin, settings, variant });
            Ok::<(), Error>(())
        };
        for file in &build.files {
            let source = module::check_source(&paths::text(file)?, cwd).map_err(Error::Usage)?;
            add(module::stem(&source), Origin::Source(source.clone()))?;
        }
        for (name, files) in &build.modules {
            let files = files.iter().map(|file| paths::text(file)).collect::<Result<Vec<_>>>()?;
            let origin = module::check_sources(&files, cwd);
            add(name, origin.map_err(|why| Error::Usage(format!("the module `{name}`: {why}")))?)?;
        }
        let mut fallbacks = Vec::new();
        for path in &build.manifests {
            let manifest = manifest::read(&paths::text(path)?, cwd, &settings.flags)?;
            modules.extend(manifest.modules);
            fallbacks.extend(manifest.targets);
            read.extend(manifest.read);
        }
        module::check_unique(&modules)?;

        let given = |text: &Option<String>, origin: &str| {
            text.clone().map(|text| List { text, origin: origin.into() })
        };
        fallbacks.extend(given(&build.default_targets, "the default targets"));
        let mut notes = Vec::new();
        let list = given(&build.targets, "the target list").filter(|list| !list.is_unset());
        let list = list.or_else(|| List::from_variables(variables, &mut notes));
        for note in notes {
            progress.event(Event::Note(&note));
        }
        let list = list.or(fallbacks.into_iter().find(|list| !list.is_unset()));
        Ok(Request { modules, list, read })
    }
}
