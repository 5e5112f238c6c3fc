//! Derives the id of a unit, which must differ between the objects of one program.
//!
//! clang hashes the source's path and the whole line. This id leaves out the targets, so that a new
//! one spoils no hit, and any folder that moves with a checkout. Objects that differ only in those
//! are told apart by where they are written.

use std::path::{Component, Path, PathBuf};

use super::compilation::{CommandLine, UnitId};
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags::Property;
use hipkiln_engine::clang::recipe::transcript::Plan;
use hipkiln_engine::context::origin::Origin;

/// From this version on, clang hashes the source's path as it is spelled, and not the real one.
const HASHES_SPELLING: u32 = 20;

pub(super) struct UnitIds<'a> {
    line: &'a CommandLine,
    /// The real path of the folder in which the line runs.
    dir: &'a str,
    origin: &'a Origin,
    hashes_spelling: bool,
}

impl<'a> UnitIds<'a> {
    pub fn new(line: &'a CommandLine, dir: &'a str, origin: &'a Origin, plan: &Plan) -> Self {
        let hashes_spelling = clang_version(plan).is_some_and(|major| major >= HASHES_SPELLING);
        UnitIds {
            line,
            dir,
            origin,
            hashes_spelling,
        }
    }

    /// The `-cuid=` option of every pass of `source`. `content` gives the hash of the file at a path.
    pub fn of(&self, source: &str, content: impl Fn(&str) -> Option<Digest>) -> Option<Box<str>> {
        match &self.line.id {
            UnitId::None => return None,
            UnitId::Given(option) => return Some(option.as_str().into()),
            UnitId::Derived => {}
        }
        let path = paths::join(self.dir, source);
        let mut words = self.line.defines.clone();
        words.extend(
            self.line
                .args
                .iter()
                .filter(|arg| !Property::NamesTarget.of(arg))
                .cloned(),
        );
        let mut key = Key::new("unit").with(self.output_from(&path));
        if let Some(relative) = self.origin.relative(source, self.dir) {
            key = key.with(relative);
            // Two packages may each have a file by this name. Failing their names, its text tells
            // them apart.
            key = match &self.origin.package {
                Some(package) => key.with(package),
                None => key.with_all(content(&path)),
            };
            words = words
                .iter()
                .filter_map(|word| self.portable(word))
                .collect();
        } else if self.hashes_spelling {
            key = key.with(source);
        } else {
            key = key.with(paths::canonical(&path).unwrap_or(path));
        }
        Some(format!("-cuid={:016x}", key.with_all(words).finish().short()).into())
    }

    /// The output's name in every checkout, or else its path from the folder of `source`.
    fn output_from(&self, source: &str) -> String {
        // The outputs of several sources are written into the working folder.
        let output = paths::join(self.dir, self.line.output.as_deref().unwrap_or("*"));
        let output = with_real_folder(&output);
        if let Some(relative) = self.origin.relative(&output, self.dir) {
            return relative;
        }
        let source = with_real_folder(source);
        path_from(Path::new(paths::parent(&source)), Path::new(&output))
            .display()
            .to_string()
    }

    /// A word as it is in every checkout. One with a path from elsewhere has no such form.
    fn portable(&self, word: &str) -> Option<String> {
        let Some(slash) = word.find('/') else {
            return Some(word.into());
        };
        let (before, path) = word.split_at(slash);
        let is_absolute = before.is_empty()
            || before.ends_with(['=', ',', '"'])
            || Property::PathValue
                .names()
                .chain(["-L", "-B"])
                .any(|option| before == option);
        if !is_absolute {
            return Some(word.into());
        }
        // A list, or a map from one folder to another, may hold further paths.
        if path.contains([':', ',', ';', '=', ' ']) {
            return None;
        }
        Some(format!("{before}{}", self.origin.relative(path, self.dir)?))
    }
}

/// The major version, after which clang's resource folder is named.
fn clang_version(plan: &Plan) -> Option<u32> {
    let front_end = &plan
        .passes
        .iter()
        .find(|pass| pass.compiles())?
        .pipeline
        .steps[0];
    let folder = front_end
        .texts()
        .skip_while(|word| *word != "-resource-dir")
        .nth(1)?;
    paths::file_name(folder).split('.').next()?.parse().ok()
}

fn with_real_folder(path: &str) -> String {
    match paths::canonical(paths::parent(path)) {
        Some(folder) => paths::join(&folder, paths::file_name(path)),
        None => path.into(),
    }
}

/// The relative path that leads from `folder` to `file`.
fn path_from(folder: &Path, file: &Path) -> PathBuf {
    let shared = folder
        .components()
        .zip(file.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}
