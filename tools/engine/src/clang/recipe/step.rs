//! One command, with placeholders for all that differs between the sources that share it.

use serde::{Deserialize, Serialize};

use crate::base::paths::file_name;

/// A file that passes between steps or jobs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileRef {
    /// The output of the step with this number. The last step's is the job's.
    Step(usize),
    /// The output of the job's input with this number.
    Input(usize),
    /// The output of each of the job's inputs, as an argument of its own.
    AllInputs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arg {
    Text(String),
    Source,
    /// The source's name without its folder.
    SourceName,
    /// Each of the unit's macros, after this option.
    Defines(String),
    /// This option, with the working folder joined on.
    Folder(String),
    File {
        before: String,
        file: FileRef,
        after: String,
    },
}

impl Arg {
    pub fn file(file: FileRef) -> Arg {
        Arg::File {
            before: String::new(),
            file,
            after: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub program: String,
    pub args: Vec<Arg>,
}

/// What replaces the placeholders.
#[derive(Default)]
pub struct Substitutions<'a> {
    pub dir: &'a str,
    pub source: &'a str,
    pub defines: &'a [String],
    pub inputs: &'a [String],
    /// The output of each step.
    pub outputs: &'a [String],
}

impl Step {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.args.iter().filter_map(|arg| match arg {
            Arg::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The word after each use of `option`.
    pub fn values_of(&self, option: &str) -> impl Iterator<Item = &str> {
        let pairs = self.texts().zip(self.texts().skip(1));
        pairs
            .filter(move |(first, _)| *first == option)
            .map(|(_, value)| value)
    }

    pub fn is_assembler(&self) -> bool {
        self.texts().next() == Some("-cc1as")
    }

    pub fn is_for_device(&self) -> bool {
        self.texts().any(|text| text == "-fcuda-is-device")
    }

    pub fn is_linker(&self) -> bool {
        matches!(file_name(&self.program), "lld" | "ld.lld")
    }

    /// Without inputs, an input's placeholder is left out together with its option.
    pub fn arguments(&self, with: &Substitutions) -> Vec<String> {
        let mut args = Vec::with_capacity(self.args.len() + 16);
        for arg in &self.args {
            match arg {
                Arg::Text(text) => args.push(text.clone()),
                Arg::Source => args.push(with.source.into()),
                Arg::SourceName => args.push(file_name(with.source).into()),
                Arg::Defines(option) => {
                    for define in with.defines {
                        args.extend([option.clone(), define.clone()]);
                    }
                }
                Arg::Folder(option) => args.push(format!("{option}{}", with.dir)),
                Arg::File {
                    before,
                    file: FileRef::Input(_),
                    ..
                } if with.inputs.is_empty() => {
                    args.truncate(args.len() - usize::from(before.is_empty()));
                }
                Arg::File {
                    before,
                    file,
                    after,
                } => {
                    let paths = match *file {
                        FileRef::Step(number) => &with.outputs[number..=number],
                        FileRef::Input(number) => &with.inputs[number..=number],
                        FileRef::AllInputs => with.inputs,
                    };
                    args.extend(paths.iter().map(|path| format!("{before}{path}{after}")));
                }
            }
        }
        args
    }
}

/// Makes a front end's line do something else than write an object or bitcode.
pub fn replace_action(args: &mut Vec<String>, action: &[&str]) {
    args.retain(|word| !["-emit-obj", "-emit-llvm-bc"].contains(&word.as_str()));
    args.extend(action.iter().map(|&word| word.into()));
}
