//! One target's deferred compile of a source.

use std::ops::Range;

use hipkiln_engine::actions::compile::finishing_commands;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::clang::recipe::{Product, Unit};
use hipkiln_engine::graph::Tools;
use serde::{Deserialize, Serialize};

use crate::finishing::{folders_of, is_library, is_llvm_library};
use crate::ir::Kernel;

/// In a command, the file with the pass's IR, or the overlay of its sources.
const INPUT: &str = "{hipkiln-input}";

#[derive(Serialize, Deserialize)]
pub struct Pass {
    /// Covers all that its code depends on, in 32 hexadecimal digits.
    pub id: String,
    pub target: String,
    /// Each is a program and its arguments.
    commands: Vec<Vec<String>>,
    /// The files of the toolchain that decide the code, with the content that they had.
    tools: Vec<(String, Digest)>,
    /// Where the compiler found its shared libraries.
    pub(crate) library_folders: Vec<String>,
    /// The folder of the compile, if the text is its sources.
    pub(crate) dir: Option<String>,
    /// Its place among the container's texts.
    pub(crate) text: Range<usize>,
    /// If they can be generated apart, its kernels. Otherwise all names that the host may use.
    pub(crate) kernels: Vec<Kernel>,
}

/// In a command, the file that the command with this number writes.
fn output(number: usize) -> String {
    format!("{{hipkiln-output-{number}}}")
}

impl Pass {
    /// It has no id yet.
    pub(crate) fn of(unit: &Unit, text: Range<usize>, kernels: Vec<Kernel>) -> Pass {
        let pipeline = &unit.recipe.pipeline;
        let outputs: Vec<String> = (0..pipeline.steps.len()).map(output).collect();
        let commands = finishing_commands(unit, INPUT, &outputs);
        let has_sources = unit.product == Product::Source;
        let mut tools = Vec::new();
        let paths = unit.recipe.files.iter().map(|(path, _)| &**path);
        let library_folders = folders_of(paths.filter(|path| is_library(path)));
        for (path, content) in &unit.recipe.files {
            // IR has the device libraries in it.
            let is_needed = commands.iter().any(|command| command[0] == *path)
                || is_llvm_library(path)
                || has_sources && path.ends_with(".bc");
            if is_needed {
                tools.push((path.clone(), *content));
            }
        }
        Pass {
            id: String::new(),
            target: pipeline
                .target()
                .map(|it| it.to_string())
                .unwrap_or_default(),
            commands,
            tools,
            library_folders,
            dir: has_sources.then(|| unit.dir.to_string()),
            text,
            kernels,
        }
    }

    /// The id that it has with this text. A part of a whole source must never meet one of a split one.
    pub(crate) fn id_with(&self, source: &str, is_whole: bool, text: &[u8]) -> String {
        let mut key = Key::new("deferred pass 1")
            .with(source)
            .with([u8::from(is_whole)])
            .with(text)
            .with_all(self.tools.iter().map(|(_, content)| content));
        for command in &self.commands {
            key = key.with_all(command);
        }
        format!("{:.32}", key.finish())
    }

    pub fn symbols(&self) -> impl ExactSizeIterator<Item = &str> {
        self.kernels.iter().map(|kernel| &*kernel.symbol)
    }

    pub(crate) fn command_count(&self) -> usize {
        self.commands.len()
    }

    /// Each program and its arguments, with a path for each command's output.
    pub(crate) fn commands(&self, input: &str, outputs: &[String]) -> Vec<(&str, Vec<String>)> {
        let fill_in = |word: &String| {
            let mut word = word.replace(INPUT, input);
            for (number, path) in outputs.iter().enumerate() {
                word = word.replace(&output(number), path);
            }
            word
        };
        let commands = self.commands.iter().filter_map(|words| words.split_first());
        commands
            .map(|(program, args)| (&**program, args.iter().map(fill_in).collect()))
            .collect()
    }
}

impl Tools for Pass {
    fn files(&self) -> &[(String, Digest)] {
        &self.tools
    }
}
