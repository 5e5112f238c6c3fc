//! Reads from a command line which program it is, and what it compiles for which target.

use std::path::Path;

use hipkiln_engine::Job;
use hipkiln_launcher::line::{Input, Language, Line, Meaning, Program};
use hipkiln_object::Target;

use crate::report::names::{NOT_HIP, OPENMP};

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
    let words = arguments.get(1..)?;
    match program {
        "lld" => device_link(words),
        "cc1" | "cc1plus" => {
            let line = Line::parse(Program::Wrapper, words);
            let mut job = sampled("compile", NOT_HIP);
            set_source(&mut job, &source_of(&line)?.path);
            Some(job)
        }
        "clang" | "llvm-mc" => compile(&Line::parse(Program::Clang, words)),
        _ => None,
    }
}

pub fn set_source(job: &mut Job, source: &str) {
    let stem = Path::new(source).file_stem().unwrap_or_default();
    job.module = stem.to_string_lossy().into();
    job.source = Some(source.into());
}

fn sampled(kind: &str, target: &str) -> Job {
    let mut job = Job::default();
    job.kind = kind.into();
    job.target = match target.parse::<Target>() {
        Ok(canonical) => canonical.to_string(),
        Err(_) => target.into(),
    };
    job.sampled = true;
    job
}

/// A linker's options are not a compiler's, so the two that matter are sought here.
fn device_link(words: &[String]) -> Option<Job> {
    let mut cpu = None;
    let mut features = Vec::new();
    for word in words {
        if let Some(name) = word.strip_prefix("-plugin-opt=mcpu=") {
            cpu.get_or_insert(name);
        } else if let Some(list) = word.strip_prefix("-plugin-opt=-mattr=") {
            features.extend(list.split(','));
        }
    }
    Some(sampled("link", &target_id(cpu?, features)))
}

fn compile(line: &Line) -> Option<Job> {
    // The driver only prints its steps, or hipkiln only checks a header's macros.
    if line.has(Meaning::PrintSteps) || line.words().any(|word| word == "-Eonly") {
        return None;
    }
    let input = source_of(line);
    let source = match input {
        Some(input) => &input.path,
        None => line.value(Meaning::MainFile)?,
    };
    let reads_assembly = input.is_some_and(|input| input.language == Language::Assembly);
    let kind = if reads_assembly || line.has(Meaning::Assembler) {
        "assemble"
    } else if offloads_with_openmp(line) {
        OPENMP
    } else {
        "compile"
    };
    let mut job = if line.is_step() {
        sampled(kind, &target_of_step(line))
    } else {
        sampled(kind, target_of_driver(line))
    };
    set_source(&mut job, source);
    Some(job)
}

/// A step has many options that the reader does not know, so only a suffix tells its source.
fn source_of(line: &Line) -> Option<&Input> {
    line.inputs().iter().find(|input| input.suffix.is_some())
}

/// The host pass of a HIP compile names the device too, but only as its `-aux-triple`.
fn target_of_step(line: &Line) -> String {
    for cpu in line.values(Meaning::TargetCpu) {
        if cpu.starts_with("gfx") || cpu.starts_with("sm_") {
            return target_id(cpu, line.values(Meaning::TargetFeature));
        }
    }
    if has_hip_source(line) {
        "host".into()
    } else {
        NOT_HIP.into()
    }
}

fn offloads_with_openmp(line: &Line) -> bool {
    let is_openmp = line.words().any(|word| word == "-fopenmp-is-target-device");
    is_openmp && !has_hip_source(line)
}

fn has_hip_source(line: &Line) -> bool {
    line.inputs()
        .iter()
        .any(|input| input.language == Language::Hip)
}

/// Empty for a driver that has several passes to run.
fn target_of_driver(line: &Line) -> &str {
    match line.targets()[..] {
        [only] if line.is_device_only() => return only,
        [] => {}
        _ => return "",
    }
    match line.value(Meaning::Processor) {
        Some(cpu) if cpu.starts_with("gfx") => cpu,
        _ if line.compiles_hip() => "",
        _ => NOT_HIP,
    }
}

/// LLVM writes a feature as `+xnack`, and a target id as `:xnack+`.
fn target_id<'a>(cpu: &str, features: impl IntoIterator<Item = &'a str>) -> String {
    let mut id = cpu.to_owned();
    for feature in features {
        if let Some((sign, name @ ("sramecc" | "xnack"))) = feature.split_at_checked(1) {
            id += &format!(":{name}{sign}");
        }
    }
    id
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
    fn a_compilers_line_gives_its_job() {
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
            ("clang++ -xhip -c a.cuh", "compile  a.cuh"),
            (
                "clang++ -imacros m.c -c a.cpp --output=a.o",
                "compile (not HIP) a.cpp",
            ),
            (
                "cc1plus -quiet b.cpp -dumpbase b.cpp -o t.s",
                "compile (not HIP) b.cpp",
            ),
            (
                "lld -plugin-opt=mcpu=gfx90a -plugin-opt=-mattr=+xnack a.o",
                "link gfx90a:xnack+ ",
            ),
        ] {
            assert_eq!(read(line).as_deref(), Some(expected));
        }
    }

    #[test]
    fn other_lines_give_none() {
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
