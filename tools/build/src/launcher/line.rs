//! Reads a compiler's command line, as far as is needed to put holes in it.

use crate::flags;
use crate::inputs::depfile::escape;
use crate::recipe::probe::UNIT;

const SUFFIXES: [&str; 9] = ["hip", "cu", "cpp", "cc", "cxx", "C", "c", "s", "S"];

/// Options whose value may be the next word. The value of any other looks like a second source.
const WITH_VALUE: [&str; 22] = [
    "-D",
    "-U",
    "-I",
    "-x",
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
    "-isysroot",
    "--sysroot",
    "-target",
    "-mllvm",
    "-Xclang",
    "-Xlinker",
    "-Xassembler",
    "-Xpreprocessor",
    "-Xoffload-linker",
];

/// With these the compiler does something else than make one object.
const OTHER_MODES: [&str; 12] = [
    "-E",
    "-S",
    "-M",
    "-MM",
    "-MG",
    "-v",
    "-###",
    "-",
    "-H",
    "-fsyntax-only",
    "-emit-llvm",
    "-fgpu-rdc",
];
const OTHER_MODE_STARTS: [&str; 10] = [
    "--output",
    "-save-temps",
    "--save-temps",
    "-MJ",
    "-Wp,-M",
    "--version",
    "--help",
    "-print",
    "--print",
    "-fuse-cuid=random",
];

const DEVICE_ONLY: [&str; 3] = ["--cuda-device-only", "--offload-device-only", "--genco"];

/// A compile of one HIP or assembly source.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Line {
    /// What is left for the driver to interpret.
    pub args: Vec<String>,
    pub defines: Vec<String>,
    pub source: String,
    pub suffix: &'static str,
    pub output: String,
    pub depfile: Option<Depfile>,
    /// `-parallel-jobs`.
    pub jobs: Option<usize>,
    pub id: UnitId,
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

#[derive(Debug, Default, PartialEq)]
pub(super) struct Depfile {
    pub path: String,
    /// As the rule spells them.
    pub targets: Vec<String>,
    pub system_headers: bool,
    pub phony: bool,
}

pub(super) fn names_target(arg: &str) -> bool {
    ["--offload-arch=", "--amdgpu-target=", "--cuda-gpu-arch="]
        .iter()
        .any(|option| arg.starts_with(option))
}

impl Line {
    /// `None` for all that must go to the compiler as it is.
    pub fn parse(words: &[String], is_hipcc: bool) -> Option<Line> {
        let (mut line, mut depfile) = (Line::default(), Depfile::default());
        let (mut wants_depfile, mut language) = (false, None);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if OTHER_MODES.contains(&word)
                || OTHER_MODE_STARTS.iter().any(|start| word.starts_with(start))
            {
                return None;
            }
            let separate = WITH_VALUE.contains(&word) || word.starts_with("-Xarch_");
            let joined = ["-MF", "-MT", "-MQ", "-x", "-o", "-parallel-jobs="]
                .into_iter()
                .find(|o| word.starts_with(o));
            let (option, value) = match joined.filter(|_| !word.starts_with("-obj")) {
                _ if separate => (word, words.next()?),
                Some(option) => word.split_at(option.len()),
                None => (word, ""),
            };
            match option {
                "-o" => line.output = value.into(),
                "-MF" => depfile.path = value.into(),
                "-MT" => depfile.targets.push(value.into()),
                "-MQ" => depfile.targets.push(escape(value)),
                "-MP" => depfile.phony = true,
                "-MD" | "-MMD" => (wants_depfile, depfile.system_headers) = (true, option == "-MD"),
                "-parallel-jobs=" => line.jobs = Some(value.parse().ok()?),
                // After the source it would not apply to it.
                "-x" if !line.source.is_empty() => return None,
                _ if !option.starts_with('-') => {
                    line.source.is_empty().then(|| line.source = word.into())?
                }
                _ => {
                    language = if option == "-x" { Some(value) } else { language };
                    line.args.extend(
                        [word].into_iter().chain(separate.then_some(value)).map(String::from),
                    );
                }
            }
        }
        let (stem, suffix) = line.source.rsplit_once('.')?;
        line.suffix = SUFFIXES.into_iter().find(|known| *known == suffix)?;
        let is_assembly =
            language.map_or(suffix.eq_ignore_ascii_case("s"), |name| name.starts_with("assembler"));
        let is_hip =
            !is_assembly && language.map_or(suffix == "hip" || is_hipcc, |name| name == "hip");
        let has = |options: &[&str]| {
            line.args.iter().any(|arg| options.iter().any(|o| arg.starts_with(o)))
        };
        let compiles = line.args.iter().any(|arg| arg == "-c") || has(&DEVICE_ONLY);
        if !compiles
            || !(is_hip || is_assembly && line.args.iter().any(|arg| arg.contains("amdgcn")))
        {
            return None;
        }
        if line.output.is_empty() && !has(&DEVICE_ONLY) {
            line.output = format!("{}.o", crate::paths::file_name(stem));
        }
        if line.output.is_empty() || line.output == "-" || depfile.path == "-" {
            return None;
        }

        let is_id = |arg: &String| arg.starts_with("-cuid=");
        let given = line.args.iter().rfind(|arg| is_id(arg)).cloned();
        let has_id = is_hip && (given.is_some() || !has(&["-fuse-cuid=none"]));
        line.id = match given {
            Some(option) if has_id && option.len() > "-cuid=".len() => UnitId::Given(option),
            Some(_) => return None,
            None if has_id && !has(&DEVICE_ONLY) => UnitId::Derived,
            None => UnitId::None,
        };
        line.args.retain(|arg| !is_id(arg));
        // hipcc passes its arguments through a shell, which must see what it would change.
        let is_plain = |define: &String| {
            define.bytes().all(|b| b.is_ascii_alphanumeric() || b"_=.+-".contains(&b))
        };
        let (rest, defines) = flags::take_defines(&line.args);
        if is_hip && (!is_hipcc || defines.iter().all(is_plain)) {
            (line.args, line.defines) = (rest, defines);
        }
        line.args.extend(has_id.then(|| UNIT.into()));
        if depfile.path.is_empty() {
            depfile.path = std::path::Path::new(&line.output).with_extension("d").to_str()?.into();
        }
        if depfile.targets.is_empty() {
            depfile.targets.push(escape(&line.output));
        }
        line.depfile = wants_depfile.then_some(depfile);
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Line> {
        Line::parse(&flags::split(text), false)
    }

    #[test]
    fn a_cmake_line_is_taken_apart() {
        let line = parse("-DA=1 -I inc --offload-arch=gfx90a -parallel-jobs=3 -MD -MT k.o -MF k.o.d -o k.o -x hip -c a/k.cpp").unwrap();
        assert_eq!(
            line.args,
            flags::split(&format!("-I inc --offload-arch=gfx90a -x hip -c {UNIT}"))
        );
        assert_eq!(
            (&*line.source, &*line.output, line.jobs, line.id),
            ("a/k.cpp", "k.o", Some(3), UnitId::Derived)
        );
        assert_eq!(
            (line.defines, line.depfile.unwrap().path),
            (vec!["A=1".into()], "k.o.d".into())
        );
    }

    #[test]
    fn outputs_have_the_compilers_defaults() {
        let line = parse("-MMD -c a/k.hip").unwrap();
        let depfile = line.depfile.unwrap();
        assert_eq!((&*line.output, &*depfile.path, &*depfile.targets[0]), ("k.o", "k.d", "k.o"));
    }

    #[test]
    fn all_else_is_left_alone() {
        for text in [
            "k.hip -o app",
            "-c k.cpp",
            "-c a.hip b.hip",
            "-c k.hip -fgpu-rdc",
            "-c k.hip -E",
            "-c k.cpp -x hip",
            "-c k.hip -o",
            "-c k.hip -o -",
            "-c k.s",
            "-c k.hip --output=b.o",
            "-x assembler -target amdgcn-amd-amdhsa -c -",
            "--version",
            "",
        ] {
            assert_eq!(parse(text), None, "{text}");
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
            let quote =
                |word: &String| format!("\"{}\" ", word.replace('\\', "\\\\").replace('"', "\\\""));
            assert_eq!(flags::split(&words.iter().map(quote).collect::<String>()), words);
            let _ = (flags::check(&words), flags::rebase(&words, "/none"));
            let Some(line) = Line::parse(&words, bytes.len() % 2 == 0) else { return false };
            // It reads and writes the files that were named, and invents no argument.
            assert!(words.contains(&line.source) && !["", "-"].contains(&&*line.output));
            assert!(line.args.iter().all(|arg| arg == UNIT || words.contains(arg)));
            true
        });
    }
}
