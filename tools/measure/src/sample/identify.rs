//! Reads from a command line which program it is, and what it compiles for which target.

use std::path::Path;

use hipkiln_engine::Job;
use hipkiln_object::Target;

const SOURCES: [&str; 10] = ["hip", "cu", "c", "cc", "cpp", "cxx", "C", "s", "S", "ll"];

/// The name under which a program is listed: `python` for `/usr/bin/python3.11`.
pub fn program(path: &str) -> &str {
    // Some programs put a whole command line there, and its arguments may be secrets.
    let path = match path.split_once(char::is_whitespace) {
        Some((first, _)) if !Path::new(path).is_file() => first,
        _ => path,
    };
    let name = path.rsplit('/').next().unwrap_or(path);
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    match unversioned {
        "python" => "python",
        "clang" | "clang++" | "amdclang" | "amdclang++" => "clang",
        "lld" | "ld.lld" | "amdlld" => "lld",
        _ => name,
    }
}

/// The job that a compiler, an assembler or a device linker is doing.
pub fn job(program: &str, arguments: &[String]) -> Option<Job> {
    let line = Arguments(arguments.get(1..)?);
    let (kind, target, source) = match program {
        // The driver only prints its steps, or hipkiln only checks a header's macros.
        _ if line.has("-###") || line.has("-Eonly") => return None,
        "lld" => {
            let features = line
                .joined("-plugin-opt=-mattr=")
                .flat_map(|list| list.split(','));
            (
                "link",
                target_id(line.joined("-plugin-opt=mcpu=").next()?, features),
                None,
            )
        }
        "cc1" | "cc1plus" => ("compile", "host".into(), Some(line.source()?)),
        "clang" | "llvm-mc" => {
            let source = line.source();
            let inner = line.has("-cc1") || line.has("-cc1as");
            let source = source.or(line.after("-main-file-name").next())?;
            let assembly = line.has("-cc1as") || source.ends_with(".s") || source.ends_with(".S");
            let target = if inner {
                line.inner_target()
            } else {
                line.driver_target(source)
            };
            (
                if assembly { "assemble" } else { "compile" },
                target,
                Some(source),
            )
        }
        _ => return None,
    };
    let mut job = Job::default();
    job.kind = kind.into();
    job.target = target
        .parse::<Target>()
        .map_or(target, |target| target.to_string());
    job.sampled = true;
    source.inspect(|source| set_source(&mut job, source));
    Some(job)
}

pub fn set_source(job: &mut Job, source: &str) {
    job.module = Path::new(source)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into();
    job.source = Some(source.into());
}

/// LLVM writes a feature as `+xnack`, and a target id as `:xnack+`.
fn target_id<'a>(cpu: &str, features: impl Iterator<Item = &'a str>) -> String {
    features
        .filter_map(|word| word.split_at_checked(1))
        .filter(|(_, name)| ["sramecc", "xnack"].contains(name))
        .fold(cpu.into(), |id, (sign, name)| format!("{id}:{name}{sign}"))
}

struct Arguments<'a>(&'a [String]);

impl<'a> Arguments<'a> {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word == flag)
    }

    fn after(&self, flag: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0
            .windows(2)
            .filter(move |pair| pair[0] == flag)
            .map(|pair| &*pair[1])
    }

    fn joined(&self, flag: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0
            .iter()
            .filter_map(move |word| word.strip_prefix(flag))
    }

    fn source(&self) -> Option<&'a str> {
        let mut previous = "";
        self.0.iter().map(String::as_str).find(|word| {
            let is_value = [
                "-o",
                "-include",
                "-main-file-name",
                "-dumpbase",
                "-dumpbase-ext",
            ]
            .contains(&std::mem::replace(&mut previous, word));
            let is_source = word
                .rsplit_once('.')
                .is_some_and(|(_, end)| SOURCES.contains(&end));
            is_source && !is_value && !word.starts_with('-')
        })
    }

    /// The host pass of a HIP compile names the device too, but only as its `-aux-triple`.
    fn inner_target(&self) -> String {
        let on_device = |cpu: &&str| cpu.starts_with("gfx") || cpu.starts_with("sm_");
        let Some(cpu) = self.after("-target-cpu").find(on_device) else {
            return "host".into();
        };
        target_id(cpu, self.after("-target-feature"))
    }

    /// Empty for a driver that has several passes to run.
    fn driver_target(&self, source: &str) -> String {
        let named: Vec<&str> = self
            .joined("--offload-arch=")
            .flat_map(|l| l.split(','))
            .collect();
        let device_only = self.has("--offload-device-only") || self.has("--cuda-device-only");
        let is_hip = source.ends_with(".hip") || self.after("-x").any(|language| language == "hip");
        match (
            &named[..],
            self.joined("-mcpu=").find(|cpu| cpu.starts_with("gfx")),
        ) {
            ([only], _) if device_only => (*only).into(),
            ([], Some(cpu)) => cpu.into(),
            ([], None) if !is_hip => "host".into(),
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    fn read(line: &str) -> Option<String> {
        let words: Vec<String> = line.split(' ').map(Into::into).collect();
        let job = super::job(super::program(&words[0]), &words)?;
        Some(format!(
            "{} {} {}",
            job.kind,
            job.target,
            job.source.unwrap_or_default()
        ))
    }

    #[test]
    fn targets_and_sources_are_read() {
        for (line, expected) in [
            (
                "/x/clang-19 -cc1 -main-file-name a.hip -target-cpu gfx90a -target-feature +xnack \
                 -target-feature -sramecc -o a.s -x hip src/a.hip",
                "compile gfx90a:sramecc-:xnack+ src/a.hip",
            ),
            (
                "clang -cc1 -aux-triple amdgcn -target-cpu x86-64 -x hip a.cu",
                "compile host a.cu",
            ),
            (
                "amdclang++ -x assembler -mcpu=gfx942 -c -o k.o k.s",
                "assemble gfx942 k.s",
            ),
            (
                "clang++ --offload-arch=gfx90a --cuda-device-only a.hip",
                "compile gfx90a a.hip",
            ),
            (
                "clang++ --offload-arch=gfx90a,gfx908 -c a.hip",
                "compile  a.hip",
            ),
            (
                "cc1plus -quiet b.cpp -dumpbase b.cpp -o t.s",
                "compile host b.cpp",
            ),
            (
                "lld -plugin-opt=mcpu=gfx90a -plugin-opt=-mattr=+xnack a.o",
                "link gfx90a:xnack+ ",
            ),
        ] {
            assert_eq!(read(line).as_deref(), Some(expected));
        }
        for line in [
            "clang a.o -o a.s",
            "python3.11 gen.py a.hip",
            "ld.lld a.o",
            "clang -### a.hip",
        ] {
            assert_eq!(read(line), None);
        }
    }
}
