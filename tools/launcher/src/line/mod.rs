//! The one reader of a compiler's line.
//!
//! A [`Line`] keeps every word in its order and spelling, and answers as the driver would: which
//! language each input has, how far it goes, for which targets, and which files it writes. The
//! options are those of the engine's table, by which a build script's flags are checked too.

mod input;
mod invocation;
mod outputs;
mod probe;
mod program;
mod stream;
#[cfg(test)]
mod tests;

pub use hipkiln_engine::clang::flags::{Argument, Meaning, Mode};

pub use self::input::{Input, Language};
pub(crate) use self::invocation::Invocation;
pub use self::outputs::{DepfileOptions, Output};
pub use self::probe::is_configure_probe;
pub use self::program::Program;
pub(crate) use self::stream::names_stream;

/// The arguments of a compiler.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    program: Program,
    arguments: Vec<Argument>,
    inputs: Vec<Input>,
}

impl Line {
    /// Reads the words after the program's name, whose `@files` have been expanded.
    pub fn parse(program: Program, words: &[String]) -> Line {
        let arguments = Argument::read_all(words);
        let inputs = input::find_all(program, &arguments);
        Line {
            program,
            arguments,
            inputs,
        }
    }

    /// What the arguments are given to.
    pub fn program(&self) -> Program {
        self.program
    }

    /// All the arguments, in their order.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The words that it was read from.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.arguments.iter().flat_map(Argument::words)
    }

    /// The inputs. The separate value of an unknown option looks like one too.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// Whether some argument has this meaning.
    pub fn has(&self, meaning: Meaning) -> bool {
        self.value(meaning).is_some()
    }

    /// The values of the arguments with this meaning.
    pub fn values(&self, meaning: Meaning) -> impl Iterator<Item = &str> {
        self.arguments
            .iter()
            .filter(move |argument| argument.meaning() == meaning)
            .map(Argument::value)
    }

    /// The last of those values, which is the one that counts.
    pub fn value(&self, meaning: Meaning) -> Option<&str> {
        self.values(meaning).last()
    }

    /// Whether the last option lacks its value, so that it would take any word added after it.
    pub fn is_cut_short(&self) -> bool {
        self.arguments.last().is_some_and(Argument::lacks_value)
    }

    /// Whether it is one of the steps that a driver runs, and no line for a driver.
    pub fn is_step(&self) -> bool {
        self.has(Meaning::FrontEnd) || self.has(Meaning::Assembler)
    }

    /// How far the driver goes.
    pub fn mode(&self) -> Mode {
        let mut mode = Mode::Link;
        for argument in &self.arguments {
            if let Meaning::Stop(stop) = argument.meaning() {
                mode = mode.min(stop);
            }
        }
        mode
    }

    /// Whether it ends in the host's linker.
    pub fn links(&self) -> bool {
        self.mode() == Mode::Link && !self.is_device_only()
    }

    /// Whether it has no host pass.
    pub fn is_device_only(&self) -> bool {
        self.is_switched_on(Meaning::DeviceOnly, Meaning::WithHost)
    }

    /// Whether its device code is linked with that of other sources.
    pub fn is_relocatable(&self) -> bool {
        self.is_switched_on(Meaning::Relocatable, Meaning::NotRelocatable)
    }

    fn is_switched_on(&self, on: Meaning, off: Meaning) -> bool {
        let mut meanings = self.arguments.iter().map(Argument::meaning);
        meanings.rfind(|meaning| [on, off].contains(meaning)) == Some(on)
    }

    /// The target ids that the line itself asks for, in its order.
    pub fn targets(&self) -> Vec<&str> {
        let mut targets = Vec::new();
        for argument in &self.arguments {
            for id in argument.value().split(',') {
                match argument.meaning() {
                    Meaning::AddTargets if !id.is_empty() && !targets.contains(&id) => {
                        targets.push(id);
                    }
                    Meaning::RemoveTargets if id == "all" => targets.clear(),
                    Meaning::RemoveTargets => targets.retain(|target| *target != id),
                    _ => {}
                }
            }
        }
        targets
    }

    /// The inputs that are compiled as HIP.
    pub fn hip_sources(&self) -> impl Iterator<Item = &Input> {
        let inputs = self.inputs.iter();
        inputs.filter(|input| input.language == Language::Hip)
    }

    /// Whether it gives a driver a HIP source, however far that goes with it.
    pub fn compiles_hip(&self) -> bool {
        !self.is_step() && self.hip_sources().next().is_some()
    }

    /// Whether it links HIP objects, and compiles none.
    pub fn only_links_hip(&self) -> bool {
        if self.is_step() || self.compiles_hip() || self.mode() != Mode::Link {
            return false;
        }
        // hipcc adds `--hip-link` to every link.
        let is_hipccs_link = self.program == Program::Hipcc && !self.inputs.is_empty();
        is_hipccs_link || self.has(Meaning::HipLink)
    }
}
