//! A folder of modules: what has been generated of them, and the jobs for what has not.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::graph::Job;
use hipkiln_engine::{Event, Result};

use super::assemble::Assemble;
use super::file::{Kernel, Module, Origin, Recipe};
use crate::binary::{DeferredPass, Generated, Symbol};
use crate::generate::{Generate, Pieces};
use crate::packing::damaged;
use crate::part::Part;
use crate::session::Session;

/// Beside the modules, the folder of their parts. Several modules may have one kernel.
pub(crate) const PARTS_FOLDER: &str = "hipkiln.kernels";

/// The most kernels of one job, which repeats Python's imports or the source's headers.
const MOST_GENERATED: usize = 16;
const MOST_PIECES: usize = 64;

/// The modules of one folder.
pub(crate) struct Library {
    /// Its real path.
    pub folder: PathBuf,
    pub modules: Vec<Arc<Module>>,
}

impl Library {
    /// The library of the module in this file, with that module alone.
    pub fn of(path: &Path, module: Module) -> Library {
        let real = path.canonicalize().unwrap_or(path.into());
        Library {
            folder: real.parent().unwrap_or(&real).into(),
            modules: vec![Arc::new(module)],
        }
    }

    /// What a program would find of each pass without hipkiln.
    pub fn generated<'a>(
        &self,
        kernels: impl IntoIterator<Item = &'a Kernel>,
    ) -> Result<HashMap<&'a str, Generated>> {
        let mut found = HashMap::new();
        for Kernel { pass, .. } in kernels {
            if !found.contains_key(&**pass) {
                let mut generated = Generated::default();
                generated.add_beside(pass, &self.folder.join(PARTS_FOLDER))?;
                found.insert(&**pass, generated);
            }
        }
        Ok(found)
    }

    /// The jobs for these kernels of a module, of which none has more than `share`.
    pub fn jobs(&self, module: &Arc<Module>, kernels: &[usize], share: usize) -> Result<Vec<Job>> {
        let most = match module.origin {
            Origin::Generator(_) => MOST_GENERATED,
            Origin::Source => MOST_PIECES,
        };
        let batches = kernels.chunks(share.clamp(1, most));
        batches.map(|it| self.job(module, it, false)).collect()
    }

    /// The job for the kernel that a running program asks for.
    pub fn job_at_first_use(&self, pass: &str, name: &str) -> anyhow::Result<Job> {
        let module = &self.modules[0];
        let mut kernels = module.kernels.iter();
        let number = kernels.position(|it| it.pass == pass && it.name == name);
        let number = number.ok_or_else(damaged);
        let number = number.with_context(|| format!("cannot read {}", self.folder.display()))?;
        Ok(self.job(module, &[number], true)?)
    }

    fn job(&self, module: &Arc<Module>, kernels: &[usize], keeps_warm: bool) -> Result<Job> {
        let Origin::Generator(generator) = &module.origin else {
            return job_for_pieces(module, kernels.to_vec());
        };
        let assemble = Assemble {
            module: module.clone(),
            generator: generator.clone(),
            folder: paths::text(&self.folder)?,
            kernels: kernels.to_vec(),
            keeps_warm,
        };
        Ok(assemble.job())
    }
}

fn job_for_pieces(module: &Arc<Module>, kernels: Vec<usize>) -> Result<Job> {
    let frame = module.frame.as_ref().ok_or_else(damaged)?;
    let pass = frame
        .passes
        .iter()
        .position(|it| it.target == module.target);
    let names = kernels
        .iter()
        .map(|&it| &*module.kernels[it].name)
        .collect();
    let own = module.clone();
    let pieces = Pieces {
        pass: module.account().into(),
        text: Box::new(move || join_pieces(&own, &kernels)),
    };
    Ok(Generate::of_pieces(frame, pass.ok_or_else(damaged)?, names, pieces).job())
}

/// These kernels, which are in order, each after the directives of all that come before it.
fn join_pieces(module: &Module, kernels: &[usize]) -> Result<Vec<u8>> {
    let mut source = Vec::new();
    let mut next = 0;
    for (&number, text) in kernels.iter().zip(module.texts(kernels)?) {
        for left_out in &module.kernels[next..number] {
            if let Recipe::Piece { directives } = &left_out.recipe {
                source.extend(directives.as_bytes());
            }
        }
        source.extend(text);
        next = number + 1;
    }
    Ok(source)
}

/// What `hipkiln inspect` shows of the module in this file.
pub fn describe(path: &Path, module: Module) -> Result<DeferredPass> {
    let library = Library::of(path, module);
    let module = &library.modules[0];
    let generated = library.generated(&module.kernels)?;
    let symbols = module.kernels.iter().map(|kernel| Symbol {
        name: kernel.name.clone(),
        generated: generated[&*kernel.pass].holds(&kernel.name),
    });
    Ok(DeferredPass {
        source: paths::file_name(&path.to_string_lossy()).into(),
        target: module.target.clone(),
        pass: module.account().into(),
        whole_because: None,
        symbols: symbols.collect(),
    })
}

/// Makes the code of a module's kernel from nothing but the files of its folder, as after an install.
pub fn generate_alone(path: &Path, module: Module, kernel: usize) -> anyhow::Result<Vec<u8>> {
    let library = Library::of(path, module);
    let variables = Variables::of_process();
    let session = Session::alone(&variables, None)?;
    let mut said = String::new();
    let mut hear = |event: Event| {
        if let Event::Message(message) = event {
            said += message.text;
        }
    };
    let mut code = None;
    let job = library.job(&library.modules[0], &[kernel], false)?;
    session.run([job], &mut hear, |_, bytes| {
        code = Part::all_in(bytes).pop().map(|part| part.code.to_vec());
        Ok(())
    })?;
    match code {
        Some(code) => Ok(code),
        None => bail!("{}", said.trim_end()),
    }
}
