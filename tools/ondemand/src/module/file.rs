//! The format of a module. It is a bundle, whose plain entries `runtime/modules.c` reads.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hipkiln_engine::Result;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::error::Doing;
use serde::{Deserialize, Serialize};

use crate::container::Container;
use crate::finishing::{folders_of, is_library, is_llvm_library};
use crate::packing::{Entries, MOST_BYTES, compress, damaged, decompress, is_id};

/// Kernels' texts are compressed together until they are this long, so that one is quickly had.
const BLOCK_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub target: String,
    pub kernels: Vec<Kernel>,
    /// The kernels that it holds which are not deferred.
    pub others: Vec<String>,
    /// The kernels of other modules in its folder that a call of one of its own may also launch.
    pub companions: Vec<String>,
    pub(crate) origin: Origin,
    /// Their places in `texts`.
    blocks: Vec<Range<usize>>,
    #[serde(skip)]
    texts: Vec<u8>,
    /// For a source, the container of all that stands before its kernels.
    #[serde(skip)]
    pub(super) frame: Option<Arc<Container>>,
}

#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// Covers all that its code depends on. A source's kernels have one for all.
    pub pass: String,
    pub(super) recipe: Recipe,
    block: usize,
    /// The place of its text in that block.
    text: Range<usize>,
}

/// Where a module's kernels come from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    /// Each text is what the generator needs to write one kernel's assembly.
    Generator(Generator),
    /// Each text is a piece of one source, to be included by its frame.
    Source,
}

/// What a kernel needs besides its text.
#[derive(Clone, Serialize, Deserialize)]
pub enum Recipe {
    /// The number of its commands among the generator's.
    Commands(usize),
    /// The directives that stand for it before a later piece, if it is left out itself.
    Piece { directives: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Generator {
    /// The hash of its archive, whose name in the module's folder is [`Generator::file_name`].
    pub id: String,
    pub python: String,
    /// The files of the toolchain that decide the code, with the content that they had.
    pub(super) tools: Vec<(String, Digest)>,
    /// All the variables of Python and of the commands.
    pub(super) variables: BTreeMap<String, String>,
    /// Sequences of commands that make a code object of assembly. In each, `{input}` stands for
    /// the `{output}` of the one before.
    pub commands: Vec<Vec<Vec<String>>>,
}

/// A kernel that is to be deferred.
pub struct NewKernel<'a> {
    pub name: &'a str,
    /// Covers all that a generator's assembly for it depends on.
    pub key: &'a str,
    pub text: &'a [u8],
    pub recipe: Recipe,
}

impl Generator {
    /// `files` are the assembler's programs and libraries, and Python's libraries.
    pub fn new(
        archive: &[u8],
        python: String,
        files: &[String],
        mut variables: BTreeMap<String, String>,
    ) -> Result<Generator> {
        let (libraries, programs): (Vec<&str>, Vec<&str>) = files
            .iter()
            .map(String::as_str)
            .partition(|path| is_library(path));
        let mut tools = Vec::new();
        for path in files {
            if !is_library(path) || is_llvm_library(path) {
                tools.push((path.clone(), Digest::of_file(path).doing("read", path)?));
            }
        }
        variables.insert("PATH".into(), folders_of(programs).join(":"));
        variables.insert("LD_LIBRARY_PATH".into(), folders_of(libraries).join(":"));
        Ok(Generator {
            id: format!("{:.32}", Digest::of(archive)),
            python,
            tools,
            variables,
            commands: Vec::new(),
        })
    }

    pub fn file_name(&self) -> String {
        format!("hipkiln-generator-{}.zip", self.id)
    }

    pub(super) fn commands_of(&self, recipe: &Recipe) -> Result<&[Vec<String>]> {
        let commands = match recipe {
            Recipe::Commands(number) => self.commands.get(*number),
            Recipe::Piece { .. } => None,
        };
        let commands = commands.filter(|it| it.iter().all(|words| !words.is_empty()));
        Ok(commands.ok_or_else(damaged)?)
    }
}

impl Module {
    pub fn of_generator(target: String, generator: Generator, new: &[NewKernel]) -> Result<Module> {
        let tools = generator.tools.iter().map(|(_, content)| content);
        let common = Key::new("generated kernel 1").with_all(tools).finish();
        let mut passes = Vec::new();
        for kernel in new {
            let commands = generator.commands_of(&kernel.recipe)?;
            let key = Key::new("kernel").with(common).with(kernel.key);
            passes.push(format!("{:.32}", key.with_value(&commands).finish()));
        }
        Module::new(target, Origin::Generator(generator), new, passes)
    }

    /// `frame` has a pass for the target, and includes the file that the macro `HIPKILN_KERNELS` names.
    pub fn of_source(target: String, frame: Arc<Container>, new: &[NewKernel]) -> Result<Module> {
        let pass = frame.passes.iter().find(|pass| pass.target == target);
        let key = Key::new("source's kernels 1").with(&pass.ok_or_else(damaged)?.id);
        let key = key.with_all(new.iter().map(|kernel| kernel.text));
        let passes = vec![format!("{:.32}", key.finish()); new.len()];
        Ok(Module {
            frame: Some(frame),
            ..Module::new(target, Origin::Source, new, passes)?
        })
    }

    fn new(
        target: String,
        origin: Origin,
        new: &[NewKernel],
        passes: Vec<String>,
    ) -> Result<Module> {
        let mut module = Module {
            target,
            kernels: Vec::new(),
            others: Vec::new(),
            companions: Vec::new(),
            origin,
            blocks: Vec::new(),
            texts: Vec::new(),
            frame: None,
        };
        let mut block = Vec::new();
        for (kernel, pass) in new.iter().zip(passes) {
            module.kernels.push(Kernel {
                name: kernel.name.into(),
                pass,
                recipe: kernel.recipe.clone(),
                block: module.blocks.len(),
                text: block.len()..block.len() + kernel.text.len(),
            });
            block.extend(kernel.text);
            if block.len() >= BLOCK_BYTES || module.kernels.len() == new.len() {
                let start = module.texts.len();
                module.texts.extend(compress([&*block])?);
                module.blocks.push(start..module.texts.len());
                block.clear();
            }
        }
        Ok(module)
    }

    /// `hipkiln` is the path of that command, and `rest` a code object with all that is not deferred.
    pub fn to_bytes(&self, hipkiln: &str, rest: &[u8]) -> Result<Vec<u8>> {
        let row = |kernel: &Kernel| format!("\n{} {}", kernel.name, kernel.pass);
        let rows: String = self.kernels.iter().map(row).collect();
        let description = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        let frame = self.frame.as_ref().map(|it| it.to_bytes(hipkiln, &[]));
        let entries = [
            ("module", rows.as_bytes()),
            ("rest", rest),
            ("description", &compress([&*description])?),
            ("frame", &frame.transpose()?.unwrap_or_default()),
            ("texts", &self.texts),
        ];
        Ok(Entries::write(hipkiln, &entries))
    }

    /// The module that a file is, if it is one.
    pub fn read(file: &[u8]) -> anyhow::Result<Option<Module>> {
        let Some(mut entries) = Entries::all_with("module", file)?.pop() else {
            return Ok(None);
        };
        let description = decompress(&entries.take("description")?, MOST_BYTES)?;
        let mut module: Module = serde_json::from_slice(&description).map_err(|_| damaged())?;
        module.texts = entries.take("texts")?;
        let has_origin = match &module.origin {
            Origin::Generator(generator) => is_id(&generator.id),
            Origin::Source => {
                let frame = Container::all_in(&entries.take("frame")?)?.pop();
                module.frame = frame.map(Arc::new);
                module.frame.is_some()
            }
        };
        if !has_origin || !module.kernels.iter().all(|kernel| is_id(&kernel.pass)) {
            return Err(damaged().into());
        }
        Ok(Some(module))
    }

    /// The id under which a build's report has it, and what is generated later is counted.
    pub fn account(&self) -> &str {
        match &self.origin {
            Origin::Generator(generator) => &generator.id,
            Origin::Source => self.kernels.first().map_or("", |kernel| &kernel.pass),
        }
    }

    /// The texts of the kernels with these numbers.
    pub(super) fn texts(&self, numbers: &[usize]) -> Result<Vec<Vec<u8>>> {
        let mut texts = Vec::new();
        for run in numbers.chunk_by(|&a, &b| self.kernels[a].block == self.kernels[b].block) {
            let place = self.blocks.get(self.kernels[run[0]].block);
            let packed = place.and_then(|place| self.texts.get(place.clone()));
            let block = decompress(packed.ok_or_else(damaged)?, MOST_BYTES)?;
            for &number in run {
                let text = block.get(self.kernels[number].text.clone());
                texts.push(text.ok_or_else(damaged)?.to_vec());
            }
        }
        Ok(texts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut generator =
            Generator::new(b"archive", "python".into(), &[], BTreeMap::new()).unwrap();
        generator.commands.push(vec![vec!["clang".into()]]);
        let kernel = NewKernel {
            name: "a",
            key: "a",
            text: b"text",
            recipe: Recipe::Commands(0),
        };
        let module = Module::of_generator("gfx942".into(), generator, &[kernel]).unwrap();
        module.to_bytes("hipkiln", b"rest").unwrap()
    }

    #[test]
    fn hostile_modules() {
        hipkiln_hostile::check(&[sample()], |bytes| {
            let Ok(Some(module)) = Module::read(bytes) else {
                return false;
            };
            assert_eq!(module.kernels[0].name, "a");
            module.texts(&[0]).is_ok_and(|texts| {
                assert_eq!(texts, [b"text"]);
                true
            })
        });
    }
}
