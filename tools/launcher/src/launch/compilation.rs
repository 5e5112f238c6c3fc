//! Reads a compiler's command line, far enough to set apart its source, output, depfile and macros.

use super::depfile::Depfile;
use super::reason::Reason;
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags::{self, Property};
use hipkiln_engine::clang::recipe::transcript::UNIT;
use hipkiln_engine::inputs::depfile::escape;

const SUFFIXES: [&str; 9] = ["hip", "cu", "cpp", "cc", "cxx", "C", "c", "s", "S"];

/// What makes a line that links only compile its sources.
const COMPILE_ONLY: [&str; 2] = ["-c", "-Qunused-arguments"];

/// A line that seems to compile HIP or AMDGPU assembly. The driver has the last word on that.
#[derive(Debug, Default, PartialEq)]
pub(super) struct CommandLine {
    /// What is left for the driver to interpret.
    pub args: Vec<String>,
    pub defines: Vec<String>,
    /// The first word that looks like a source.
    pub source: String,
    /// Its suffix, if it is surely the only input. It is then left out of `args`, so that the
    /// driver's answer serves other sources too.
    pub suffix: Option<&'static str>,
    /// `None` if the driver names the outputs after the sources.
    pub output: Option<String>,
    pub depfile: Option<Depfile>,
    /// `-parallel-jobs`.
    pub jobs: Option<usize>,
    pub id: UnitId,
    /// For a line that links with `-fgpu-rdc`. The other fields then only compile its sources.
    pub device_link: Option<DeviceLink>,
}

/// What a line's arguments are given to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    Clang,
    Hipcc,
    /// Any other. It may choose flags by the source's name or by a macro, so it is shown both.
    Wrapper,
}

impl Program {
    pub fn at(path: &str) -> Program {
        let real = paths::canonical(path).unwrap_or_default();
        let name = paths::file_name(&real);
        if paths::file_name(path).contains("hipcc") {
            Program::Hipcc
        } else if paths::starts_with(path, b"\x7fELF")
            && (name.contains("clang") || name == "amdllvm")
        {
            Program::Clang
        } else {
            Program::Wrapper
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct DeviceLink {
    /// All the line's arguments.
    pub words: Vec<String>,
    pub has_sources: bool,
}

/// The id that all passes of a compile share. It stays out of their recipes, as no header sees it.
#[derive(Debug, Default, PartialEq)]
pub(super) enum UnitId {
    #[default]
    None,
    /// The user's whole `-cuid=` option.
    Given(String),
    Derived,
}

fn suffix(path: &str) -> Option<&'static str> {
    let (_, suffix) = path.rsplit_once('.')?;
    SUFFIXES.into_iter().find(|known| *known == suffix)
}

/// A word that is no option. It is an input, or the value of an option that hipkiln does not know.
struct Operand {
    /// Its place among the arguments.
    place: usize,
    /// The last `-x` before it.
    language: Option<String>,
}

impl CommandLine {
    pub fn parse(words: &[String], program: Program) -> Result<CommandLine, Reason> {
        let is_hipcc = program == Program::Hipcc;
        let mut line = CommandLine::default();
        let (operands, other_mode) = line.read(words)?;
        let is_for_amd = line
            .args
            .iter()
            .any(|arg| arg.contains("amdgcn") || arg.contains("amdgpu"));
        let mut sources = Vec::new();
        for Operand { place, language } in &operands {
            let is_hip = match (
                language.as_deref().filter(|name| *name != "none"),
                suffix(&line.args[*place]),
            ) {
                (Some("hip"), _) | (None, Some("hip")) => true,
                (Some("assembler" | "assembler-with-cpp"), _) | (None, Some("s" | "S"))
                    if is_for_amd =>
                {
                    false
                }
                (None, Some("cu" | "cpp" | "cc" | "cxx" | "C" | "c")) if is_hipcc => true,
                _ => continue,
            };
            sources.push((*place, is_hip));
        }
        let has = |property: Property| line.args.iter().any(|arg| property.of(arg));
        let (is_device_only, is_relocatable) =
            (has(Property::DeviceOnly), has(Property::Relocatable));
        let compiles_only = line.args.iter().any(|arg| arg == "-c");
        if is_relocatable && !compiles_only && !is_device_only && other_mode.is_none() {
            if line.depfile.is_some() {
                return Err(Reason::Option("a depfile for a link with -fgpu-rdc".into()));
            }
            let has_sources = !sources.is_empty();
            line.device_link = Some(DeviceLink {
                words: words.to_vec(),
                has_sources,
            });
            line.args.extend(COMPILE_ONLY.map(String::from));
            if !has_sources {
                line.source = line.output.get_or_insert("a.out".into()).clone();
                return Ok(line);
            }
        }
        let likely = sources
            .iter()
            .find(|(place, _)| suffix(&line.args[*place]).is_some());
        let &(place, _) = likely.or(sources.first()).ok_or(Reason::NotHip)?;
        if let Some(option) = other_mode {
            return Err(Reason::Option(option));
        }
        line.source = line.args[place].clone();

        let is_last_language = !line.args[place..].iter().any(|arg| arg.starts_with("-x"));
        let has_output = line.output.is_some() || !is_device_only;
        if operands.len() == 1
            && is_last_language
            && (compiles_only || is_device_only)
            && has_output
        {
            line.suffix = suffix(&line.source);
        }
        if line.suffix.is_some() {
            line.output
                .get_or_insert(format!("{}.o", paths::stem(&line.source)));
            if program == Program::Wrapper {
                line.suffix = None;
            } else {
                line.args.remove(place);
            }
        }
        line.complete_depfile()?;
        if !compiles_only && !is_device_only {
            line.output.get_or_insert("a.out".into());
        }
        if sources.iter().any(|(_, is_hip)| *is_hip) {
            line.take_unit_id(is_relocatable || !is_device_only)?;
            // hipcc passes its arguments through a shell, which must see what it would change.
            let is_plain = |define: &String| {
                define
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"_=.+-".contains(&b))
            };
            let (rest, defines) = flags::take_defines(&line.args);
            if program == Program::Clang || is_hipcc && defines.iter().all(is_plain) {
                (line.args, line.defines) = (rest, defines);
            }
        }
        Ok(line)
    }

    /// Sets the output, the depfile and the job count apart from the arguments. Returns the
    /// operands, and an option with which the line must go to the compiler as it is.
    fn read(&mut self, words: &[String]) -> Result<(Vec<Operand>, Option<String>), Reason> {
        let (mut depfile, mut wants_depfile) = (Depfile::default(), false);
        let (mut operands, mut other_mode, mut language) = (Vec::new(), None, None);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let separate = Property::SeparateValue.of(word);
            let joined = ["-MF", "-MT", "-MQ", "-x", "-o", "-parallel-jobs="];
            let (option, value) = match joined.into_iter().find(|option| word.starts_with(option)) {
                _ if separate => (word, words.next().ok_or(Reason::Malformed)?),
                Some(option) if !word.starts_with("-obj") => word.split_at(option.len()),
                _ => (word, ""),
            };
            if Property::OtherMode.of(word) || ["-o", "-MF"].contains(&option) && value == "-" {
                other_mode.get_or_insert(format!("{option} {value}").trim_end().into());
            }
            match option {
                "-o" => self.output = Some(value.into()),
                "-MF" => depfile.path = value.into(),
                "-MT" => depfile.targets.push(value.into()),
                "-MQ" => depfile.targets.push(escape(value.as_bytes())),
                "-MP" => depfile.phony = true,
                "-MD" | "-MMD" => (wants_depfile, depfile.system_headers) = (true, option == "-MD"),
                "-parallel-jobs=" => {
                    self.jobs = Some(value.parse().map_err(|_| Reason::Malformed)?)
                }
                _ => {
                    if option == "-x" {
                        language = Some(value.to_owned());
                    } else if !word.starts_with('-') || word == "-" {
                        operands.push(Operand {
                            place: self.args.len(),
                            language: language.clone(),
                        });
                    }
                    self.args.push(word.into());
                    self.args.extend(separate.then(|| value.into()));
                }
            }
        }
        if self.output.is_none() && self.args.iter().any(|arg| arg == "-emit-llvm") {
            other_mode.get_or_insert("-emit-llvm without -o".into());
        }
        if !wants_depfile && depfile != Depfile::default() {
            // The compiler warns of these, which `-Werror` makes a failure.
            other_mode.get_or_insert("-MF without -MD".into());
        }
        self.depfile = wants_depfile.then_some(depfile);
        Ok((operands, other_mode))
    }

    /// Gives the depfile the compiler's defaults, which follow from the output.
    fn complete_depfile(&mut self) -> Result<(), Reason> {
        let Some(depfile) = &mut self.depfile else {
            return Ok(());
        };
        let output = self
            .output
            .as_ref()
            .ok_or(Reason::Option("a depfile without -o".into()))?;
        if depfile.path.is_empty() {
            depfile.path = std::path::Path::new(output)
                .with_extension("d")
                .display()
                .to_string();
        }
        if depfile.targets.is_empty() {
            depfile.targets.push(escape(output.as_bytes()));
        }
        Ok(())
    }

    /// Replaces the unit's id by its stand-in. A code object on its own needs no id.
    fn take_unit_id(&mut self, is_needed: bool) -> Result<(), Reason> {
        let given = self
            .args
            .iter()
            .rfind(|arg| arg.starts_with("-cuid="))
            .cloned();
        self.args.retain(|arg| !arg.starts_with("-cuid="));
        self.id = match given {
            Some(option) if option == "-cuid=" => return Err(Reason::Malformed),
            Some(option) => UnitId::Given(option),
            None if self.args.iter().any(|arg| arg == "-fuse-cuid=none") => return Ok(()),
            None if is_needed => UnitId::Derived,
            None => UnitId::None,
        };
        self.args.push(UNIT.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<CommandLine, Reason> {
        CommandLine::parse(&flags::split(text), Program::Clang)
    }

    #[test]
    fn a_cmake_line_is_taken_apart() {
        let text = "-DA=1 -I inc --offload-arch=gfx90a -parallel-jobs=3 -MD -MT k.o -MF k.o.d -o k.o -x hip -c a/k.cpp";
        let line = parse(text).unwrap();
        assert_eq!(
            line.args,
            flags::split(&format!("-I inc --offload-arch=gfx90a -x hip -c {UNIT}"))
        );
        assert_eq!(
            (&*line.source, line.suffix, line.output),
            ("a/k.cpp", Some("cpp"), Some("k.o".into()))
        );
        assert_eq!((line.jobs, line.id), (Some(3), UnitId::Derived));
        assert_eq!(
            (line.defines, line.depfile.unwrap().path),
            (vec!["A=1".into()], "k.o.d".into())
        );
    }

    #[test]
    fn outputs_have_the_compilers_defaults() {
        let line = parse("-MMD -c a/k.hip").unwrap();
        let depfile = line.depfile.unwrap();
        assert_eq!(
            (&*line.output.unwrap(), &*depfile.path, &*depfile.targets[0]),
            ("k.o", "k.d", &b"k.o"[..])
        );
        assert_eq!(parse("k.hip").unwrap().output, Some("a.out".into()));
        assert_eq!(parse("-c a.hip b.hip").unwrap().output, None);
    }

    #[test]
    fn where_a_word_may_or_may_not_be_a_source_the_driver_is_given_them_all() {
        for text in [
            "-x hip --unheard-of value.cpp -c k.cpp",
            "k.hip -lm -o app",
            "-c a.hip b.hip",
            "-c k.hip -x c++",
        ] {
            let line = parse(text).unwrap();
            assert!(
                line.suffix.is_none() && line.args.contains(&line.source),
                "{text}"
            );
        }
    }

    #[test]
    fn all_else_is_left_alone_for_a_reason() {
        for (text, reason) in [
            ("-c k.cpp -E", "it is no HIP compile"),
            ("-c k.cpp -x hip", "it is no HIP compile"),
            ("-c k.s", "it is no HIP compile"),
            ("a.o b.o -o app", "it is no HIP compile"),
            ("--version", "it is no HIP compile"),
            ("", "it is no HIP compile"),
            (
                "k.hip -MD -fgpu-rdc -o app",
                "a depfile for a link with -fgpu-rdc",
            ),
            ("-c k.hip -E", "-E"),
            ("-c k.hip -o", "the line is not understood"),
            ("-c k.hip -o -", "-o -"),
            ("-c k.hip --output=b.o", "--output=b.o"),
            ("-x assembler -target amdgcn-amd-amdhsa -c -", "-"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), reason, "{text}");
        }
    }

    #[test]
    fn hostile_command_lines() {
        let samples = [
            "-DA=1 -D 'B=\"x y\"' -I inc --offload-arch=gfx90a -parallel-jobs=3 -MD -MQ k.o -MF d -o k.o -x hip -c a/k.cpp",
            "-x assembler -target amdgcn-amd-amdhsa -Xarch_device -O2 -MMD -MP -c k\\ 2.s -ok.o",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let words = flags::split(&String::from_utf8_lossy(bytes));
            assert_eq!(flags::split(&flags::quote(&words)), words);
            let _ = (flags::check(&words), flags::rebase(&words, "/none"));
            let program = [Program::Clang, Program::Hipcc, Program::Wrapper][bytes.len() % 3];
            let Ok(line) = CommandLine::parse(&words, program) else {
                return false;
            };
            // It reads and writes the files that were named, and invents no argument.
            if let Some(link) = line.device_link {
                assert_eq!(link.words, words);
                return true;
            }
            assert!(words.contains(&line.source) && line.output.as_deref() != Some("-"));
            assert!(
                line.args
                    .iter()
                    .all(|arg| arg == UNIT || words.contains(arg))
            );
            true
        });
    }
}
