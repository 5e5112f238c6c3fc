//! Reads `kiln.toml`.

mod file;
mod inputs;
mod memory;
mod reader;
mod schema;
mod variants;

use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{Error, Result};

use self::file::File;
use self::reader::Reader;
use super::module::{Module, Settings};

#[derive(Default)]
pub(crate) struct Manifest {
    pub targets: Option<TargetList>,
    pub modules: Vec<Module>,
    /// The files, and the folders of patterns, that it was read from.
    pub files_read: Vec<String>,
}

/// Reads `path` as seen from the folder of `build`, whose flags and spellings go to every module.
pub(crate) fn read(path: &str, build: &Settings) -> Result<Manifest> {
    let absolute = paths::join(&build.dir, path);
    let text = paths::read_settings(&absolute)
        .map_err(|error| Error::usage_at(format!("cannot read the manifest {path}"), error))?;

    let mut inherited = build.clone();
    if let Some(dir) = paths::canonical(paths::parent(&absolute)) {
        inherited.dir = dir.into();
    }
    if inherited.dir != build.dir {
        for group in &mut inherited.flags {
            group.words = flags::rebase(&group.words, &build.dir);
        }
    }
    let mut reader = Reader::new(File { path, text: &text }, inherited);
    reader.manifest.files_read.push(absolute);
    reader.read()?;
    Ok(reader.manifest)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::generator::{PLACEHOLDERS, template};
    use crate::request::module::{Input, Role};

    #[test]
    fn hostile_manifests() {
        let samples = [
            "targets = ['gfx90a']\nflags = ['-DA']\n[[module]]\nsource = 'src/lib.rs'\n\
             name = 'a{M}{{{N}}}'\n\
             variants = { M = [1, 2.5], N = ['x', true] }\nonly = ['gfx9*']\n\
             flags_for = { 'sm_*' = ['-DB'], host = [] }\ncuda_spellings = true\n",
            "[[module]]\nname = 'b..c'\ngenerate = ['p', '{target}{{', '{out}']\nenv = ['E']\n\
             jobserver = 'fifo'\n",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let text = &String::from_utf8_lossy(bytes);
            // These would have it read whatever path the damage spells.
            if text.contains("inputs") || text.contains('@') {
                return false;
            }
            let inherited = Settings {
                dir: env!("CARGO_MANIFEST_DIR").into(),
                flags: Vec::new(),
                cuda_spellings: false,
                only: None,
                role: Role::Code,
            };
            let mut reader = Reader::new(File { path: "", text }, inherited);
            let result = reader.read();
            for Module { name, input, .. } in &reader.manifest.modules {
                let path = Path::new(&**name);
                assert!(
                    path.file_name() == Some(path.as_os_str()),
                    "{name} leaves the folder"
                );
                if let Input::Generator(generator) = input {
                    let values = PLACEHOLDERS.map(|name| (name, "{"));
                    for word in &generator.command {
                        template::fill(word, &values, &[]).unwrap();
                    }
                }
            }
            result.is_ok()
        });
    }
}
