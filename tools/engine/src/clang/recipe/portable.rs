//! Keys of a recipe that do not say where its tools and folders are.
//!
//! The content of every tool and of every file that a step names is still in each of them.

use super::{Arg, Pipeline, Recipe, Style};
use crate::base::digest::{Digest, Key};
use crate::base::paths::{file_name, parent};
use crate::clang::flags::Property;
use crate::inputs::Roots;

impl Pipeline {
    /// Whether all is known of how its options can bring a path into the output.
    pub(super) fn can_move(&self) -> bool {
        self.has_known_options
            && (self.style == Style::Host || self.steps[0].args.contains(&Arg::Source))
    }

    /// The folders in which the front end finds headers and libraries.
    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        let step = &self.steps[0];
        let files = self.search.forced.iter().map(String::as_str);
        let files = files.chain(step.values_of("-mlink-builtin-bitcode"));
        self.search
            .folders()
            .chain(step.values_of("-resource-dir"))
            .chain(files.map(parent))
    }
}

impl Recipe {
    /// Covers the steps, but for the paths of their programs and of these roots.
    pub fn key_without(&self, roots: &Roots) -> Digest {
        let mut key = Key::new("portable recipe").with(self.surroundings);
        for step in &self.pipeline.steps {
            key = key.with(file_name(&step.program));
            for arg in &step.args {
                key = match arg {
                    Arg::Text(text) => key.with(without(roots, text)),
                    _ => key.with_all([""; 0]).with_value(arg),
                };
            }
            key = key.with_all([""; 0]);
        }
        // The system's compiler has folders that are on no line.
        let folders = self
            .pipeline
            .search
            .folders()
            .map(|folder| roots.hide(folder).into_owned());
        key.with_all(folders)
            .with(&self.pipeline.fingerprint)
            .finish()
    }

    /// Covers what is left of the steps once the source has become bitcode.
    pub fn back_end_key(&self) -> Digest {
        let mut pipeline = Pipeline {
            steps: self.pipeline.steps.clone(),
            ..Pipeline::default()
        };
        let mut is_value = false;
        pipeline.steps[0].args.retain(|arg| {
            let was_value = std::mem::take(&mut is_value);
            let Arg::Text(text) = arg else {
                return !was_value;
            };
            let has_value = [
                Property::FrontEndInput,
                Property::FolderValue,
                Property::Preprocessor,
            ];
            is_value = !was_value && has_value.iter().any(|property| property.of(text));
            !was_value && !is_value && !Property::MapsPaths.of(text)
        });
        Recipe::with_key(pipeline, Vec::new(), self.surroundings).key_without(Roots::NONE)
    }
}

/// An argument with the path in it hidden, if it is a path or one of the options that hold one.
fn without(roots: &Roots, word: &str) -> String {
    if let Some((option, map)) = word.split_once("-prefix-map=") {
        let (from, to) = map.split_once('=').unwrap_or((map, ""));
        return format!("{option}-prefix-map={}={to}", roots.hide(from));
    }
    let joined = Property::PathValue
        .names()
        .find(|option| word.starts_with(option));
    let (option, path) = word.split_at(joined.map_or(0, str::len));
    [option, &roots.hide(path)].concat()
}
