//! Recognises the line with which the generators compile their helper kernels.

use std::ffi::OsString;
use std::path::PathBuf;

use hipkiln_launcher::line::{Argument, Line, Meaning, Mode, Program};
use hipkiln_object::{AmdTarget, Target};

/// The compile, as the generators write it.
#[derive(Clone)]
pub(super) struct Compile {
    pub compiler: String,
    /// Those that are not about targets or about leaving the host out.
    pub flags: Vec<String>,
    pub linker_flags: Vec<String>,
    pub targets: Vec<AmdTarget>,
    pub source: PathBuf,
    pub output: PathBuf,
}

impl Compile {
    /// There is none if an option of the line might act otherwise on a part than on the whole.
    pub fn recognise(command: &[OsString]) -> Option<Compile> {
        let mut words = Vec::new();
        for word in command {
            words.push(word.to_str()?.to_owned());
        }
        let (compiler, arguments) = words.split_first()?;
        // The kind of program only decides the source's language, which the parts then share.
        let line = Line::parse(Program::Wrapper, arguments);
        let [options @ .., source, stop, output] = line.arguments() else {
            return None;
        };
        let ending = [source, stop, output].map(Argument::meaning);
        if ending != [Meaning::Input, Meaning::Stop(Mode::Object), Meaning::Output] {
            return None;
        }
        if line.is_cut_short() || !line.is_device_only() || line.targets().is_empty() {
            return None;
        }
        let mut compile = Compile {
            compiler: compiler.clone(),
            flags: Vec::new(),
            linker_flags: Vec::new(),
            targets: Vec::new(),
            source: source.value().into(),
            output: output.value().into(),
        };
        for id in line.targets() {
            compile.targets.push(id.parse::<Target>().ok()?.amd()?);
        }
        for option in options {
            compile.take(option)?;
        }
        Some(compile)
    }

    fn take(&mut self, option: &Argument) -> Option<()> {
        match option.meaning() {
            Meaning::AddTargets => {}
            Meaning::ForDeviceLinker if option.joined().is_empty() => {
                self.linker_flags.push("-Xlinker".into());
                self.linker_flags.push(option.value().into());
            }
            // This is hipcc's spelling, and the link of the parts is written for clang.
            Meaning::DeviceOnly if option.name() == "--genco" => return None,
            Meaning::DeviceOnly => {}
            Meaning::Language
            | Meaning::IncludeFolder
            | Meaning::Define
            | Meaning::Optimisation
            | Meaning::Standard => self.flags.extend_from_slice(option.words()),
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "clang++ --cuda-device-only -x hip -O3 -I inc --offload-arch=gfx90a";

    fn recognise(more: &str) -> Option<Compile> {
        let text = format!("{START} {more} K.cpp -c -o K.o");
        let command: Vec<OsString> = text.split_whitespace().map(Into::into).collect();
        Compile::recognise(&command)
    }

    #[test]
    fn the_generators_line_is_taken_apart() {
        let compile = recognise("-Xoffload-linker --build-id --offload-arch=gfx942").unwrap();
        assert_eq!(compile.flags.join(" "), "-x hip -O3 -I inc");
        assert_eq!(compile.linker_flags, ["-Xlinker", "--build-id"]);
        assert_eq!(compile.targets.len(), 2);
        assert_eq!(compile.source, PathBuf::from("K.cpp"));
        assert_eq!(compile.output, PathBuf::from("K.o"));
    }

    #[test]
    fn any_other_option_leaves_the_source_whole() {
        for more in ["-g", "--genco", "other.cpp", "@flags", "--cuda-host-only"] {
            assert!(recognise(more).is_none(), "{more}");
        }
    }
}
