//! Finds the files with deferred kernels below some paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_engine::Error;
use hipkiln_engine::base::paths::starts_with;
use hipkiln_io::input;
use hipkiln_object::bundle;
use object::{Object, ObjectKind};

use crate::binary::Binary;
use crate::module::{Library, Module};

#[derive(Default)]
pub(super) struct Found {
    pub binaries: Vec<Binary>,
    pub libraries: Vec<Library>,
    /// Their real paths.
    seen: HashSet<PathBuf>,
}

/// A link on the way that leads back, or nowhere.
fn is_dead_end(error: &walkdir::Error) -> bool {
    let is_gone = error.depth() > 0 && error.path().is_some_and(|path| !path.exists());
    is_gone || error.loop_ancestor().is_some()
}

impl Found {
    pub fn below(paths: &[PathBuf]) -> anyhow::Result<Found> {
        let mut found = Found::default();
        for path in paths {
            let mut has_any = false;
            for entry in walkdir::WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
            {
                if entry.as_ref().is_err_and(is_dead_end) {
                    continue;
                }
                let entry =
                    entry.map_err(|error| Error::usage_at("cannot search for programs", error))?;
                if entry.path().is_file() {
                    let cannot_read = || format!("cannot read {}", entry.path().display());
                    has_any |= found.add(entry.path()).with_context(cannot_read)?;
                }
            }
            let cause = format!(
                "{} has no program or shared library with deferred kernels; name one that was \
                 built with --on-demand, and not its objects or archives",
                path.display()
            );
            ensure!(has_any, Error::Usage(cause));
        }
        Ok(found)
    }

    /// Says whether the file has deferred kernels.
    fn add(&mut self, path: &Path) -> anyhow::Result<bool> {
        let name = path.to_string_lossy();
        let is_bundle = starts_with(&name, bundle::MAGIC);
        if !is_bundle && !starts_with(&name, &object::elf::ELFMAG) {
            return Ok(false);
        }
        let real = path.canonicalize()?;
        if self.seen.contains(&real) {
            return Ok(true);
        }
        let file = input::read(path, |_| Ok(()))?;
        let has_any = if is_bundle {
            self.add_module(path, &file)?
        } else {
            self.add_binary(path, &file)?
        };
        if has_any {
            self.seen.insert(real);
        }
        Ok(has_any)
    }

    fn add_binary(&mut self, path: &Path, file: &[u8]) -> anyhow::Result<bool> {
        if !object::File::parse(file).is_ok_and(|elf| elf.kind() != ObjectKind::Relocatable) {
            return Ok(false);
        }
        let binary = Binary::new(path, file)?;
        if binary.containers.is_empty() {
            return Ok(false);
        }
        self.binaries.push(binary);
        Ok(true)
    }

    fn add_module(&mut self, path: &Path, file: &[u8]) -> anyhow::Result<bool> {
        let Some(module) = Module::read(file)? else {
            return Ok(false);
        };
        let new = Library::of(path, module);
        match self.libraries.iter_mut().find(|it| it.folder == new.folder) {
            Some(library) => library.modules.extend(new.modules),
            None => self.libraries.push(new),
        }
        Ok(true)
    }
}
