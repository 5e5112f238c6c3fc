//! Reads a compiler's command line, as far as is needed to put holes in it.

use super::depfile::Depfile;
use super::reason::Reason;
use crate::digest::Key;
use crate::flags::{self, Property};
use crate::inputs::depfile::escape;
use crate::paths;
use crate::recipe::transcript::UNIT;

const SUFFIXES: [&str; 9] = ["hip", "cu", "cpp", "cc", "cxx", "C", "c", "s", "S"];

/// A compile of one HIP or assembly source.
#[derive(Debug, Default, PartialEq)]
pub(super) struct CommandLine {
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

impl CommandLine {
    pub fn parse(words: &[String], is_hipcc: bool) -> Result<CommandLine, Reason> {
        let (mut line, mut depfile) = (CommandLine::default(), Depfile::default());
        let (mut wants_depfile, mut language) = (false, None);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if Property::OtherMode.of(word) || Property::Relocatable.of(word) {
                return Err(Reason::Option(word.into()));
            }
            let separate = Property::SeparateValue.of(word);
            let joined = ["-MF", "-MT", "-MQ", "-x", "-o", "-parallel-jobs="];
            let (option, value) = match joined.into_iter().find(|option| word.starts_with(option)) {
                _ if separate => (word, words.next().ok_or(Reason::Malformed)?),
                Some(option) if !word.starts_with("-obj") => word.split_at(option.len()),
                _ => (word, ""),
            };
            match option {
                "-o" => line.output = value.into(),
                "-MF" => depfile.path = value.into(),
                "-MT" => depfile.targets.push(value.into()),
                "-MQ" => depfile.targets.push(escape(value.as_bytes())),
                "-MP" => depfile.phony = true,
                "-MD" | "-MMD" => (wants_depfile, depfile.system_headers) = (true, option == "-MD"),
                "-parallel-jobs=" => {
                    line.jobs = Some(value.parse().map_err(|_| Reason::Malformed)?)
                }
                // After the source it would not apply to it.
                "-x" if !line.source.is_empty() => {
                    return Err(Reason::Option("-x after the source".into()));
                }
                _ if !option.starts_with('-') && !line.source.is_empty() => {
                    return Err(Reason::SeveralSources);
                }
                _ if !option.starts_with('-') => line.source = word.into(),
                _ => {
                    language = if option == "-x" { Some(value) } else { language };
                    line.args.push(word.into());
                    line.args.extend(separate.then(|| value.into()));
                }
            }
        }
        let (stem, suffix) = line.source.rsplit_once('.').ok_or(Reason::NotHip)?;
        line.suffix = SUFFIXES.into_iter().find(|known| *known == suffix).ok_or(Reason::NotHip)?;
        let is_assembly =
            language.map_or(suffix.eq_ignore_ascii_case("s"), |name| name.starts_with("assembler"));
        let is_hip =
            !is_assembly && language.map_or(suffix == "hip" || is_hipcc, |name| name == "hip");
        if !(is_hip || is_assembly && line.args.iter().any(|arg| arg.contains("amdgcn"))) {
            return Err(Reason::NotHip);
        }
        let is_device_only = line.args.iter().any(|arg| Property::DeviceOnly.of(arg));
        if !is_device_only && !line.args.iter().any(|arg| arg == "-c") {
            return Err(Reason::Links);
        }
        if line.output.is_empty() && !is_device_only {
            line.output = format!("{}.o", paths::file_name(stem));
        }
        if line.output.is_empty() || line.output == "-" || depfile.path == "-" {
            return Err(Reason::Option("no named output".into()));
        }

        let is_id = |arg: &String| arg.starts_with("-cuid=");
        let given = line.args.iter().rfind(|arg| is_id(arg)).cloned();
        let has_id =
            is_hip && (given.is_some() || !line.args.iter().any(|arg| arg == "-fuse-cuid=none"));
        line.id = match given {
            Some(option) if has_id && option.len() > "-cuid=".len() => UnitId::Given(option),
            Some(_) => return Err(Reason::Malformed),
            None if has_id && !is_device_only => UnitId::Derived,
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
            depfile.path =
                std::path::Path::new(&line.output).with_extension("d").display().to_string();
        }
        if depfile.targets.is_empty() {
            depfile.targets.push(escape(line.output.as_bytes()));
        }
        line.depfile = wants_depfile.then_some(depfile);
        Ok(line)
    }

    /// The `-cuid=` option of every pass. A derived one must differ between the units of one
    /// program, but unlike clang's it ignores the targets, so that a new one spoils no hit.
    pub fn unit_id(&self, dir: &str) -> Option<Box<str>> {
        match &self.id {
            UnitId::None => None,
            UnitId::Given(option) => Some(option.as_str().into()),
            UnitId::Derived => {
                let key = Key::new("unit").with(paths::join(dir, &self.source)).with(&self.output);
                let args = self.args.iter().filter(|arg| !Property::NamesTarget.of(arg));
                let hash = key.with_all(&self.defines).with_all(args).finish().short();
                Some(format!("-cuid={hash:016x}").into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<CommandLine> {
        CommandLine::parse(&flags::split(text), false).ok()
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
        assert_eq!(
            (&*line.output, &*depfile.path, &*depfile.targets[0]),
            ("k.o", "k.d", &b"k.o"[..])
        );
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
            assert_eq!(flags::split(&flags::quote(&words)), words);
            let _ = (flags::check(&words), flags::rebase(&words, "/none"));
            let Ok(line) = CommandLine::parse(&words, bytes.len() % 2 == 0) else { return false };
            // It reads and writes the files that were named, and invents no argument.
            assert!(words.contains(&line.source) && !["", "-"].contains(&&*line.output));
            assert!(line.args.iter().all(|arg| arg == UNIT || words.contains(arg)));
            true
        });
    }
}
