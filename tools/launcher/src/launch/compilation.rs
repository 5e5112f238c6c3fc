//! Takes a line apart for the engine: what the driver is asked, and what hipkiln does itself.

use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::recipe::transcript::UNIT;

use super::depfile::Depfile;
use super::reason::Reason;
use crate::line::{Argument, Input, Language, Line, Meaning, Mode, Program};

/// What makes a line that links only compile its sources.
const COMPILE_ONLY: [&str; 2] = ["-c", "-Qunused-arguments"];

/// These only describe a depfile, and do not ask for one.
const DEPFILE_DETAILS: [Meaning; 4] = [
    Meaning::DepfilePath,
    Meaning::DepfileTarget,
    Meaning::DepfileQuotedTarget,
    Meaning::PhonyHeaders,
];

/// A line that seems to compile HIP or AMDGPU assembly. The driver has the last word on that.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Compilation {
    /// What is left for the driver to interpret.
    pub args: Vec<String>,
    pub defines: Vec<String>,
    /// The first input that looks like a source. A line that only links has its output here.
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
    pub steps: Steps,
}

/// What the launcher runs for a line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Steps {
    /// The driver's steps for `args`.
    #[default]
    Compile,
    /// Those, which then only compile the sources, and a link with `-fgpu-rdc`.
    CompileThenDeviceLink,
    /// Only such a link.
    DeviceLink,
}

/// The id that all passes of a compile share. It stays out of their recipes, as no header sees it.
#[derive(Debug, Default, PartialEq)]
pub(super) enum UnitId {
    #[default]
    None,
    /// The value of the user's `-cuid=`.
    Given(String),
    Derived,
}

impl Compilation {
    pub fn of(line: &Line) -> Result<Compilation, Reason> {
        if line.is_cut_short() {
            return Err(Reason::Malformed);
        }
        let mut compilation = Compilation {
            jobs: parallel_jobs(line)?,
            ..Compilation::default()
        };
        let source = main_source(line);
        let obstacle = obstacle(line);
        if line.links() && line.is_relocatable() && obstacle.is_none() {
            if line.depfile().is_some() {
                return Err(Reason::Option("a depfile for a link with -fgpu-rdc".into()));
            }
            compilation.steps = Steps::CompileThenDeviceLink;
            if source.is_none() {
                compilation.steps = Steps::DeviceLink;
                compilation.output = line.output_of("");
                compilation.source = compilation.output.clone().unwrap_or_default();
                compilation.take_arguments(line, None);
                return Ok(compilation);
            }
        }
        let Some(source) = source else {
            return Err(Reason::NotHip);
        };
        if let Some(option) = obstacle {
            return Err(Reason::Option(option));
        }
        compilation.take_files(line, source)?;
        compilation.id = unit_id(line)?;
        compilation.take_arguments(line, Some(source));
        Ok(compilation)
    }

    /// Fills in the source, the output and the depfile.
    fn take_files(&mut self, line: &Line, source: &Input) -> Result<(), Reason> {
        self.source = source.path.clone();
        self.output = line.output().map(String::from);
        if is_surely_only_input(line, source) {
            self.output = line.output_of(&source.path);
            // A wrapper may choose flags by the source's name, so it must be shown that.
            if self.output.is_some() && line.program() != Program::Wrapper {
                self.suffix = source.suffix;
            }
        }
        if let Some(options) = line.depfile() {
            let Some(output) = &self.output else {
                return Err(Reason::Option("a depfile without -o".into()));
            };
            self.depfile = Some(Depfile::new(options, output));
        }
        // This comes last, as the driver does not name a depfile after `a.out`.
        if line.links() {
            self.output = line.output_of(&source.path);
        }
        Ok(())
    }

    /// Fills in the macros, and the arguments that are left for the driver.
    fn take_arguments(&mut self, line: &Line, source: Option<&Input>) {
        let is_hip = line.compiles_hip();
        let takes_defines = is_hip && may_take_defines(line);
        let source_index = source.map(|source| source.index);
        for (index, argument) in line.arguments().iter().enumerate() {
            match argument.meaning() {
                Meaning::Output | Meaning::ParallelJobs => {}
                Meaning::Depfile | Meaning::UserDepfile => {}
                meaning if DEPFILE_DETAILS.contains(&meaning) => {}
                Meaning::UnitId if is_hip => {}
                Meaning::Input if self.suffix.is_some() && source_index == Some(index) => {}
                Meaning::Define if takes_defines => self.defines.push(argument.value().into()),
                _ => self.args.extend_from_slice(argument.words()),
            }
        }
        if self.steps != Steps::Compile {
            self.args.extend(COMPILE_ONLY.map(String::from));
        }
        if is_hip && !refuses_unit_id(line) {
            self.args.push(UNIT.into());
        }
    }
}

fn parallel_jobs(line: &Line) -> Result<Option<usize>, Reason> {
    let mut jobs = None;
    for value in line.values(Meaning::ParallelJobs) {
        jobs = Some(value.parse().map_err(|_| Reason::Malformed)?);
    }
    Ok(jobs)
}

/// The first input in HIP or in AMDGPU's assembly. One with a source's suffix is preferred, as any
/// other may be the value of an unknown option.
fn main_source(line: &Line) -> Option<&Input> {
    if line.is_step() {
        return None;
    }
    let mut sources = Vec::new();
    for input in line.inputs() {
        match input.language {
            Language::Hip => sources.push(input),
            Language::Assembly if mentions_amdgpu(line) => sources.push(input),
            _ => {}
        }
    }
    let likely = sources.iter().find(|source| source.suffix.is_some());
    likely.or(sources.first()).copied()
}

/// Whether the line's assembly may be for a GPU. There are many ways to name that triple.
fn mentions_amdgpu(line: &Line) -> bool {
    let mut words = line.words();
    words.any(|word| word.contains("amdgcn") || word.contains("amdgpu"))
}

/// What sends the line to the compiler as it is, as the user has spelled it.
fn obstacle(line: &Line) -> Option<String> {
    if let Some(option) = line.arguments().iter().find_map(obstacle_in) {
        return Some(option);
    }
    if line.has(Meaning::EmitLlvm) && line.output().is_none() {
        return Some("-emit-llvm without -o".into());
    }
    let describes_depfile = DEPFILE_DETAILS.iter().any(|&detail| line.has(detail));
    if describes_depfile && line.depfile().is_none() {
        // The compiler warns of these, which `-Werror` makes a failure.
        return Some("-MF without -MD".into());
    }
    None
}

fn obstacle_in(argument: &Argument) -> Option<String> {
    let option = match (argument.meaning(), argument.value()) {
        (Meaning::Output, "-") => "-o -",
        (Meaning::DepfilePath, "-") => "-MF -",
        (Meaning::Stop(Mode::Object), _) => return None,
        (Meaning::Input, "-")
        | (Meaning::UnitIdMethod, "random")
        | (Meaning::Stop(_), _)
        | (Meaning::PrintSteps | Meaning::ExtraOutput | Meaning::PreprocessorDepfile, _) => {
            argument.first_word()
        }
        _ => return None,
    };
    Some(option.into())
}

/// Whether a stand-in with the same suffix, at the line's end, would be compiled as `source` is.
fn is_surely_only_input(line: &Line, source: &Input) -> bool {
    if line.links() || line.inputs().len() > 1 || source.suffix.is_none() {
        return false;
    }
    let mut later = line.arguments()[source.index..].iter();
    !later.any(|argument| argument.meaning() == Meaning::Language)
}

fn refuses_unit_id(line: &Line) -> bool {
    !line.has(Meaning::UnitId) && line.value(Meaning::UnitIdMethod) == Some("none")
}

fn unit_id(line: &Line) -> Result<UnitId, Reason> {
    if !line.compiles_hip() || refuses_unit_id(line) {
        return Ok(UnitId::None);
    }
    match line.value(Meaning::UnitId) {
        Some("") => Err(Reason::Malformed),
        Some(id) => Ok(UnitId::Given(id.into())),
        // A code object on its own needs no id.
        None if line.is_device_only() && !line.is_relocatable() => Ok(UnitId::None),
        None => Ok(UnitId::Derived),
    }
}

/// Whether the `-D`s may be kept from the driver, and be given to its steps instead.
fn may_take_defines(line: &Line) -> bool {
    if flags::order_of_defines_matters(line.arguments()) {
        return false;
    }
    match line.program() {
        Program::Clang => true,
        // hipcc passes its arguments through a shell, which must see what it would change.
        Program::Hipcc => line.values(Meaning::Define).all(is_plain),
        // A wrapper may choose flags by a macro.
        Program::Wrapper => false,
    }
}

fn is_plain(define: &str) -> bool {
    let mut bytes = define.bytes();
    bytes.all(|byte| byte.is_ascii_alphanumeric() || b"_=.+-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under(program: Program, text: &str) -> Result<Compilation, Reason> {
        Compilation::of(&Line::parse(program, &flags::split(text)))
    }

    fn parse(text: &str) -> Result<Compilation, Reason> {
        under(Program::Clang, text)
    }

    #[test]
    fn a_cmake_line_is_taken_apart() {
        let text = "-DA=1 -I inc --offload-arch=gfx90a -parallel-jobs=3 -MD -MT k.o -MF k.o.d \
                    -o k.o -x hip -c a/k.cpp";
        let taken = parse(text).unwrap();
        let args = format!("-I inc --offload-arch=gfx90a -x hip -c {UNIT}");
        assert_eq!(taken.args, flags::split(&args));
        assert_eq!(taken.defines, ["A=1"]);
        assert_eq!(taken.source, "a/k.cpp");
        assert_eq!(taken.suffix, Some("cpp"));
        assert_eq!(taken.output.unwrap(), "k.o");
        assert_eq!(taken.depfile.unwrap().path, "k.o.d");
        assert_eq!(taken.jobs, Some(3));
        assert_eq!(taken.id, UnitId::Derived);
    }

    #[test]
    fn outputs_have_the_compilers_defaults() {
        let taken = parse("-MMD -c a/k.hip").unwrap();
        let depfile = taken.depfile.unwrap();
        assert_eq!(taken.output.unwrap(), "k.o");
        assert_eq!(depfile.path, "k.d");
        assert_eq!(depfile.targets, [b"k.o"]);
        assert_eq!(parse("k.hip").unwrap().output, Some("a.out".into()));
        assert_eq!(parse("-c a.hip b.hip").unwrap().output, None);
    }

    #[test]
    fn the_long_spellings_of_the_output_are_read_like_the_short_one() {
        let short = parse("-MD -c k.hip -o b.o").unwrap();
        assert_eq!(parse("-MD -c k.hip --output b.o").unwrap(), short);
        assert_eq!(parse("-MD -c k.hip --output=b.o").unwrap(), short);
    }

    #[test]
    fn hipccs_c_source_is_left_alone() {
        assert_eq!(under(Program::Hipcc, "-c k.c"), Err(Reason::NotHip));
    }

    #[test]
    fn hipccs_cuda_header_is_taken() {
        let taken = under(Program::Hipcc, "-c k.cuh").unwrap();
        assert_eq!(taken.suffix, Some("cuh"));
    }

    #[test]
    fn a_relocatable_link_first_compiles_its_sources() {
        let taken = parse("-fgpu-rdc k.hip a.o -o app").unwrap();
        let args = format!("-fgpu-rdc k.hip a.o -c -Qunused-arguments {UNIT}");
        assert_eq!(taken.args, flags::split(&args));
        assert_eq!(taken.steps, Steps::CompileThenDeviceLink);
        assert_eq!(parse("-fgpu-rdc a.o").unwrap().steps, Steps::DeviceLink);
    }

    #[test]
    fn where_a_word_may_or_may_not_be_a_source_the_driver_is_given_them_all() {
        for text in [
            "-x hip --unheard-of value.cpp -c k.cpp",
            "k.hip -lm -o app",
            "-c a.hip b.hip",
            "-c k.hip -x c++",
            "--cuda-device-only -c k.hip",
        ] {
            let taken = parse(text).unwrap();
            assert_eq!(taken.suffix, None, "{text}");
            assert!(taken.args.contains(&taken.source), "{text}");
        }
    }

    #[test]
    fn all_else_is_left_alone_for_a_reason() {
        for (text, reason) in [
            ("-c k.cpp -E", "it is no HIP compile"),
            ("-c k.cpp -x hip", "it is no HIP compile"),
            ("-c k.s", "it is no HIP compile"),
            ("a.o b.o -o app", "it is no HIP compile"),
            ("-cc1 -x hip k.hip", "it is no HIP compile"),
            ("--version", "it is no HIP compile"),
            ("", "it is no HIP compile"),
            (
                "k.hip -MD -fgpu-rdc -o app",
                "a depfile for a link with -fgpu-rdc",
            ),
            ("k.hip -MD", "a depfile without -o"),
            ("-c k.hip -MP", "-MF without -MD"),
            ("-c k.hip -E", "-E"),
            ("-c k.hip -Wp,-MD,d", "-Wp,-MD,d"),
            ("-c k.hip -o", "the line is not understood"),
            ("-c k.hip -o -", "-o -"),
            ("-c k.hip --output=-", "-o -"),
            ("-x assembler -target amdgcn-amd-amdhsa -c -", "-"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), reason, "{text}");
        }
    }

    #[test]
    fn hostile_command_lines() {
        let samples = [
            "-DA=1 -D 'B=\"x y\"' -I inc --offload-arch=gfx90a -parallel-jobs=3 -MD -MQ k.o -MF d \
             -o k.o -x hip -c a/k.cpp",
            "-x assembler -target amdgcn-amd-amdhsa -Xarch_device -O2 -MMD -MP -c k\\ 2.s -ok.o",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let words = flags::split(&String::from_utf8_lossy(bytes));
            let program = [Program::Clang, Program::Hipcc, Program::Wrapper][bytes.len() % 3];
            let Ok(taken) = Compilation::of(&Line::parse(program, &words)) else {
                return false;
            };
            // It reads and writes the files that were named, and invents no argument.
            if taken.steps == Steps::Compile {
                assert!(words.contains(&taken.source));
                assert_ne!(taken.output.as_deref(), Some("-"));
                for arg in &taken.args {
                    assert!(arg == UNIT || words.contains(arg));
                }
            }
            true
        });
    }
}
