//! A program or library with deferred kernels, and the parts that lie beside it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hipkiln_engine::base::paths::names_in;
use hipkiln_engine::error::{Doing, unless_gone};
use serde::Serialize;

use crate::container::Container;
use crate::part::Part;
use crate::pass::Pass;

pub struct Binary {
    /// Its real path, with `.kernels` added. Each pass has a folder of parts in it.
    pub folder: PathBuf,
    pub containers: Vec<Arc<Container>>,
}

/// What `hipkiln inspect` shows of a pass.
#[derive(Serialize)]
pub struct DeferredPass {
    pub source: String,
    pub target: String,
    pub pass: String,
    pub whole_because: Option<String>,
    pub symbols: Vec<Symbol>,
}

/// A kernel, or in a whole source also a device variable.
#[derive(Serialize)]
pub struct Symbol {
    pub name: String,
    pub generated: bool,
}

/// What there is of one pass's code.
#[derive(Default)]
pub(crate) struct Generated {
    is_whole: bool,
    symbols: HashSet<String>,
    /// The files among its parts that are damaged.
    damaged: Vec<PathBuf>,
}

impl Generated {
    pub fn holds(&self, symbol: &str) -> bool {
        self.is_whole || self.symbols.contains(symbol)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Says whether any of these parts is a sound one of the pass.
    fn add(&mut self, pass: &str, bytes: &[u8]) -> bool {
        let mut parts = Part::all_in(bytes);
        parts.retain(|part| part.pass == pass);
        for part in &parts {
            self.is_whole |= part.names.is_empty();
            self.symbols.extend(part.names.lines().map(String::from));
        }
        !parts.is_empty()
    }

    /// In `folder`, a pass has a folder of parts, or is a file if it has only one kernel.
    pub(crate) fn add_beside(&mut self, pass: &str, folder: &Path) -> hipkiln_engine::Result<()> {
        let own = folder.join(pass);
        let mut names = names_in(&own);
        // That is a part which another `fill` is still writing.
        names.retain(|name| !name.starts_with('.'));
        let mut paths: Vec<PathBuf> = names.iter().map(|name| own.join(name)).collect();
        if own.is_file() {
            paths.push(own);
        }
        for path in paths {
            // Another `fill` may have removed a damaged part meanwhile.
            let bytes = unless_gone(fs::read(&path)).doing("read", &path)?;
            if !self.add(pass, &bytes) {
                self.damaged.push(path);
            }
        }
        Ok(())
    }

    pub(crate) fn remove_damaged(&self) -> hipkiln_engine::Result<()> {
        let remove = |path| unless_gone(fs::remove_file(path)).doing("remove the damaged", path);
        self.damaged.iter().try_for_each(remove)
    }
}

impl Binary {
    /// `file` is the content of `path`.
    pub fn new(path: &Path, file: &[u8]) -> anyhow::Result<Binary> {
        // A pipe has no real path, and nothing beside it.
        let real = path.canonicalize().unwrap_or(path.into());
        let mut folder = real.into_os_string();
        folder.push(".kernels");
        let containers = Container::all_in(file)?.into_iter().map(Arc::new);
        Ok(Binary {
            folder: folder.into(),
            containers: containers.collect(),
        })
    }

    pub fn describe(&self) -> anyhow::Result<Vec<DeferredPass>> {
        let mut passes = Vec::new();
        for container in &self.containers {
            for pass in &container.passes {
                let generated = self.generated(container, pass)?;
                let symbols = pass.symbols().map(|name| Symbol {
                    name: name.into(),
                    generated: generated.holds(name),
                });
                passes.push(DeferredPass {
                    source: container.source.clone(),
                    target: pass.target.clone(),
                    pass: pass.id.clone(),
                    whole_because: container.whole_because.clone(),
                    symbols: symbols.collect(),
                });
            }
        }
        Ok(passes)
    }

    /// What the program would find without hipkiln: in the container, and beside its file.
    pub(crate) fn generated(
        &self,
        container: &Container,
        pass: &Pass,
    ) -> anyhow::Result<Generated> {
        let mut generated = Generated::default();
        generated.add(&pass.id, &container.parts);
        generated.add_beside(&pass.id, &self.folder)?;
        Ok(generated)
    }
}
