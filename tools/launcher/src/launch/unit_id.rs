//! Derives the id of a unit, which must differ between the objects of one program.
//!
//! clang hashes the source's path and the whole line. This id leaves out the targets, so that a new
//! one spoils no hit, and any folder that moves with a checkout. Objects that differ only in those
//! are told apart by where they are written.

use std::path::Path;

use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags::Property;
use hipkiln_engine::clang::recipe::transcript::Plan;
use hipkiln_engine::context::origin::Origin;

use super::compilation::{Compilation, UnitId};
use super::request::Request;
use crate::line::{Line, Meaning};

/// From this version on, clang hashes the source's path as it is spelled, and not the real one.
const HASHES_SPELLING: u32 = 20;

pub(super) struct UnitIds<'a> {
    line: &'a Line,
    compilation: &'a Compilation,
    /// The real path of the folder in which the line runs.
    dir: &'a str,
    origin: &'a Origin,
    hashes_spelling: bool,
}

impl<'a> UnitIds<'a> {
    pub fn new(request: &'a Request, origin: &'a Origin, plan: &Plan) -> Self {
        UnitIds {
            line: request.line,
            compilation: &request.compilation,
            dir: &request.folder.real,
            origin,
            hashes_spelling: clang_version(plan).is_some_and(|major| major >= HASHES_SPELLING),
        }
    }

    /// The `-cuid=` option of every pass of `source`. `content` gives the hash of a file.
    pub fn of(&self, source: &str, content: impl Fn(&str) -> Option<Digest>) -> Option<Box<str>> {
        let option = match &self.compilation.id {
            UnitId::None => return None,
            UnitId::Given(id) => format!("-cuid={id}"),
            UnitId::Derived => format!("-cuid={:016x}", self.derive(source, content).short()),
        };
        Some(option.into())
    }

    fn derive(&self, source: &str, content: impl Fn(&str) -> Option<Digest>) -> Digest {
        let path = paths::join(self.dir, source);
        let mut words = self.words_without_targets();
        let mut key = Key::new("unit").with(self.output_from(&path));
        if let Some(relative) = self.origin.relative(source, self.dir) {
            key = key.with(relative);
            // Two packages may each have a file by this name. Failing their names, its text tells
            // them apart.
            key = match &self.origin.package {
                Some(package) => key.with(package),
                None => key.with_all(content(&path)),
            };
            let portable = words.iter().filter_map(|word| self.portable(word));
            words = portable.collect();
        } else if self.hashes_spelling {
            key = key.with(source);
        } else {
            key = key.with(paths::canonical(&path).unwrap_or(path));
        }
        key.with_all(words).finish()
    }

    fn words_without_targets(&self) -> Vec<String> {
        let mut words = self.compilation.defines.clone();
        words.extend_from_slice(&self.compilation.args);
        for argument in self.line.arguments() {
            if argument.meaning() == Meaning::AddTargets {
                words.retain(|word| word != argument.first_word());
            }
        }
        words
    }

    /// The output's name in every checkout, or else its path from the folder of `source`.
    fn output_from(&self, source: &str) -> String {
        // The outputs of several sources are written into the working folder.
        let output = self.compilation.output.as_deref().unwrap_or("*");
        let output = with_real_folder(&paths::join(self.dir, output));
        if let Some(relative) = self.origin.relative(&output, self.dir) {
            return relative;
        }
        let source = with_real_folder(source);
        let relative = paths::path_from(Path::new(paths::parent(&source)), Path::new(&output));
        relative.display().to_string()
    }

    /// A word as it is in every checkout. One with a path from elsewhere has no such form.
    fn portable(&self, word: &str) -> Option<String> {
        let Some(slash) = word.find('/') else {
            return Some(word.into());
        };
        let (before, path) = word.split_at(slash);
        if !precedes_path(before) {
            return Some(word.into());
        }
        // A list, or a map from one folder to another, may hold further paths.
        if path.contains([':', ',', ';', '=', ' ']) {
            return None;
        }
        let relative = self.origin.relative(path, self.dir)?;
        Some(format!("{before}{relative}"))
    }
}

/// Whether a slash after this start of a word begins an absolute path.
fn precedes_path(start: &str) -> bool {
    if start.is_empty() || start.ends_with(['=', ',', '"']) {
        return true;
    }
    let mut options = Property::PathValue.names().chain(["-L", "-B"]);
    options.any(|option| start == option)
}

/// The major version, after which clang's resource folder is named.
fn clang_version(plan: &Plan) -> Option<u32> {
    let pass = plan.passes.iter().find(|pass| pass.compiles())?;
    let mut words = pass.pipeline.steps[0].texts();
    words.find(|word| *word == "-resource-dir")?;
    let version = paths::file_name(words.next()?);
    version.split('.').next()?.parse().ok()
}

fn with_real_folder(path: &str) -> String {
    match paths::canonical(paths::parent(path)) {
        Some(folder) => paths::join(&folder, paths::file_name(path)),
        None => path.into(),
    }
}
