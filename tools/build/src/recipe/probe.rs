//! Asks a compiler what it would do. The answer is cached like any job's, with its own facts.

use std::io::Read;

use hipkiln_jobs::Runner;
use serde::Serialize;

pub(crate) use super::driver::UNIT;
use super::driver::{self, Told};
use super::{Arg, Script, Shape, Step, passes};
use crate::digest::{Digest, Key, encode};
use crate::engine::{Engine, Failure, Made, Scratch};
use crate::inputs::{Basis, Facts, Search};
use crate::paths::{canonical, file_name, join, names_in, parent, which};
use crate::{Error, lock};

/// Variables that a driver turns into arguments, or that choose its tools.
const DRIVER_VARIABLES: [&str; 17] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "LIBRARY_PATH",
    "GCC_EXEC_PREFIX",
    "CCC_OVERRIDE_OPTIONS",
    "CLANG_NO_DEFAULT_CONFIG",
    "ROCM_PATH",
    "HIP_PATH",
    "HIP_DEVICE_LIB_PATH",
    "HIP_CLANG_PATH",
    "DEVICE_LIB_PATH",
    "HIPCC_*",
];

/// Variables that the steps themselves may read.
pub(crate) const STEP_VARIABLES: [&str; 6] = [
    "SOURCE_DATE_EPOCH",
    "LLD_VERSION",
    "OFFLOAD_BUNDLER_*",
    "COMPRESSED_BUNDLE_*",
    "LD_RUN_PATH",
    "AMD_*",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) enum Question {
    /// How clang compiles a source with these arguments.
    Steps,
    /// Into which passes a compiler splits a whole command line, for a source with this suffix.
    Passes(&'static str),
    /// Where the system's C++ compiler looks for headers, and which macros it defines.
    Host,
    /// Which AMDGPU processors clang knows.
    Processors,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Probe {
    pub question: Question,
    pub program: String,
    pub args: Vec<String>,
    pub dir: String,
}

impl Probe {
    /// The folder is left out, so that another checkout finds the answer too.
    pub fn key(&self, engine: &Engine) -> Digest {
        let variables = engine.variables.settings(DRIVER_VARIABLES.iter().chain(&STEP_VARIABLES));
        Key::new("probe")
            .with_value(&(self.question, &self.program, &self.args, variables))
            .finish()
    }

    pub fn run(&self, engine: &Engine, runner: &mut Runner) -> Result<Made, Failure> {
        let scratch = engine.scratch();
        let define = format!("-D{}", driver::DEFINE);
        // Where no flag names the language, the driver goes by the suffix.
        let source = match self.question {
            Question::Passes(suffix) => scratch.write(&format!("source.{suffix}"), "")?,
            _ => driver::SOURCE.into(),
        };
        let asking: &[&str] = match self.question {
            Question::Steps => &[
                "-Wno-unused-command-line-argument",
                &define,
                driver::SOURCE,
                "-o",
                driver::OUTPUT,
            ],
            Question::Passes(_) => &[&define, &source, "-o", driver::OUTPUT],
            Question::Host => &["-w", "-x", "c++", "-E", "-dM", "-v", driver::SOURCE],
            Question::Processors => {
                &["--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]
            }
        };
        let mut args = self.args.clone();
        args.extend(asking.iter().map(|&arg| arg.into()));
        if let Question::Steps | Question::Passes(_) = self.question {
            // First, where no option that lacks its value can swallow it.
            args.insert(0, "-###".into());
        }
        let mut command = scratch.command(&self.program, args, &self.dir)?;
        // GCC translates the lines that are read below.
        let text = Scratch::outcome(runner.run_tree(command.env("LC_ALL", "C")), &self.program);
        let text = text.map_err(|failure| self.refusal(failure))?;
        let commands = driver::commands(&text);
        let mut script = match self.question {
            Question::Steps => self.steps(&commands, &text),
            Question::Passes(_) => self.passes(&commands, &text, &source),
            Question::Host => self.host(engine, &commands, &text),
            Question::Processors => Script { answer: text.clone(), ..Script::default() },
        };

        let mut facts = self.surroundings(engine, &script, &text);
        let steps = script.passes.iter().flat_map(|(_, pass)| &pass.steps).chain(&script.steps);
        script.tools.extend(steps.map(|step| step.program.clone()));
        script.tools.push(self.program.clone());
        let path = engine.variables.path();
        script.tools = script
            .tools
            .iter()
            .map(|tool| which(tool, path, &self.dir).unwrap_or(tool.clone()))
            .collect();
        for tool in script.tools.clone() {
            script.tools.extend(libraries(engine, &tool, runner, &scratch));
        }
        script.tools.sort();
        script.tools.dedup();
        script
            .tools
            .iter()
            .for_each(|tool| _ = facts.add_content(&engine.inputs.files, &self.dir, tool));

        // A wrapper can consult anything, and `native` is another processor on the next machine.
        let home = |program: &str| canonical(program).map(|path| parent(&path).to_owned());
        let elsewhere =
            commands.first().is_some_and(|first| home(&first[0]) != home(&self.program));
        let is_wrapper =
            elsewhere || file_name(&self.program).contains("hipcc") || !is_elf(&self.program);
        let is_fickle = |arg: &String| arg.ends_with("=native") || names_more_flags(arg);
        let fickle =
            is_wrapper || self.args.iter().any(is_fickle) || settings_nest(&facts, &self.dir);
        let basis = (!fickle).then(|| Basis::new(facts));
        Ok(engine.keep(self.key(engine), encode(&script), basis.as_ref(), String::new(), runner))
    }

    fn refusal(&self, failure: Failure) -> Failure {
        let Failure::Exit { text, .. } = &failure else { return failure };
        let errors: Vec<&str> = text.lines().filter(|line| line.contains("error:")).collect();
        let said = if errors.is_empty() { text.trim_end().to_owned() } else { errors.join("\n") };
        let message = format!("{} refuses these flags or targets:\n{said}", self.program);
        Failure::Other(Error::Toolchain(message))
    }

    fn steps(&self, commands: &[Vec<String>], text: &str) -> Script {
        let keeps_files =
            self.args.iter().any(|arg| arg.trim_start_matches('-').starts_with("save-temps"));
        let plain = !keeps_files
            && commands.last().and_then(|last| driver::output(last)) == Some(driver::OUTPUT);
        let told = Told { source: driver::SOURCE, dir: &self.dir };
        let script = driver::script(commands, told).filter(|_| plain).unwrap_or_else(|| {
            let holes =
                [Arg::Defines("-D".into()), Arg::Source, Arg::Text("-o".into()), Arg::Output];
            let args = self.args.iter().cloned().map(Arg::Text).chain(holes).collect();
            Script {
                shape: Shape::Driver,
                steps: vec![Step { program: self.program.clone(), args }],
                search: commands.first().map(|first| Search::of_clang(first)).unwrap_or_default(),
                doubt: Some(format!("{} takes unfamiliar steps with these flags", self.program)),
                ..Script::default()
            }
        });
        Script { warnings: warnings(text), ..script }
    }

    fn passes(&self, commands: &[Vec<String>], text: &str, source: &str) -> Script {
        // Each pass will be given the unit's id, so the driver must have a use for it too.
        let has_id = |words: &Vec<String>| words.iter().any(|word| word == UNIT);
        let agrees = commands.first().is_some_and(|first| has_id(first) == has_id(&self.args));
        let passes = passes::split(commands, Told { source, dir: &self.dir }).filter(|_| agrees);
        let mut passes = passes.unwrap_or_default();
        let search = commands.first().map(|first| Search::of_clang(first)).unwrap_or_default();
        // These are about the arguments that the probe adds.
        let ours = |line: &&str| line.contains(driver::DEFINE) || line.contains(UNIT);
        // They go with a pass, since the compiler gives them itself for a line that is declined.
        if let Some((_, first)) = passes.first_mut() {
            first.warnings = warnings(text).split_inclusive('\n').filter(|l| !ours(l)).collect();
        }
        Script { passes, search, ..Script::default() }
    }

    fn host(&self, engine: &Engine, commands: &[Vec<String>], text: &str) -> Script {
        let search = Search::of_listing(text);
        let cc1plus = text
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(|w| w.ends_with("/cc1plus"));
        let binutils = ["as", "ld"]
            .into_iter()
            .filter_map(|tool| which(tool, engine.variables.path(), &self.dir));
        let front_ends =
            cc1plus.map(str::to_owned).chain(commands.iter().filter_map(|c| c.first().cloned()));
        let mut macros: Vec<&str> =
            text.lines().filter(|line| line.starts_with("#define ")).collect();
        macros.sort();
        let forced = Search::of_clang(&self.args).forced;
        Script {
            shape: Shape::Host,
            steps: vec![Step {
                program: self.program.clone(),
                args: self.args.iter().cloned().map(Arg::Text).collect(),
            }],
            doubt: search
                .is_none()
                .then(|| format!("{} does not list its include folders", self.program)),
            search: Search { forced, ..search.unwrap_or_default() },
            tools: front_ends.chain(binutils).collect(),
            uses_dir: self.args.iter().any(|arg| arg.starts_with("-g") || arg.contains("coverage")),
            answer: Key::new(crate::host::RECIPE).with_all(macros).finish().to_string(),
            ..Script::default()
        }
    }

    /// What the driver consults besides its arguments: its settings, and the installed GCCs and HIP.
    fn surroundings(&self, engine: &Engine, script: &Script, text: &str) -> Facts {
        let (files, dir) = (&engine.inputs.files, &*self.dir);
        let mut facts = Facts::default();
        let real = canonical(&self.program).unwrap_or_default();
        let mut settings: Vec<String> =
            [parent(&self.program), parent(&real), "/etc/clang"].map(Into::into).into();
        settings.extend(engine.variables.get("HOME").map(|home| join(home, ".config/clang")));
        for line in text.lines() {
            settings.extend(line.strip_prefix("InstalledDir: ").map(Into::into));
            if let Some(file) = line.strip_prefix("Configuration file: ") {
                facts.add_content(files, dir, file);
                settings.push(parent(file).into());
            }
        }
        for folder in &settings {
            facts.add_listing(files, dir, folder);
            for name in names_in(join(dir, folder)).iter().filter(|name| name.ends_with(".cfg")) {
                facts.add_content(files, dir, &join(folder, name));
            }
        }
        let mut folders: Vec<String> =
            ["/usr/lib/gcc", "/usr/include/c++", "/opt/rh"].map(Into::into).into();
        for folder in script.search.folders() {
            let Some((prefix, rest)) = folder.split_once("/gcc/") else { continue };
            let triple = format!("{prefix}/gcc/{}", rest.split('/').next().unwrap_or(rest));
            folders
                .extend(names_in(join(dir, &triple)).iter().map(|version| join(&triple, version)));
            folders.extend([format!("{prefix}/gcc"), triple]);
        }
        for (option, value) in self.args.iter().filter_map(|arg| arg.split_once('=')) {
            if ["--rocm-path", "--hip-path"].contains(&option) {
                for version in ["share/hip/version", "bin/.hipVersion"] {
                    facts.add_content(files, dir, &join(value, version));
                }
            } else if option.ends_with("device-lib-path") || option.starts_with("--gcc") {
                folders.push(value.into());
            }
        }
        folders.iter().for_each(|folder| facts.add_listing(files, dir, folder));
        // `-include x.h` becomes `-include-pch` once that file exists.
        for header in script.search.forced.iter().filter(|header| *header != super::WRAPPER) {
            ["pch", "gch"]
                .iter()
                .for_each(|end| _ = facts.add_probe(files, dir, "", &format!("{header}.{end}")));
        }
        facts
    }
}

fn names_more_flags(word: &str) -> bool {
    word.starts_with('@') || word.starts_with("--config")
}

/// Whether a configuration file takes flags from another than its neighbours, which are facts too.
fn settings_nest(facts: &Facts, dir: &str) -> bool {
    let is_neighbour =
        |word: &str| word.starts_with('@') && word.ends_with(".cfg") && !word.contains('/');
    facts.read().filter(|path| path.ends_with(".cfg")).any(|path| {
        let text = std::fs::read_to_string(join(dir, path)).unwrap_or_default();
        crate::flags::split(&text).iter().any(|word| names_more_flags(word) && !is_neighbour(word))
    })
}

fn warnings(text: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !line.starts_with(' ') && line.contains("warning: "))
        .collect()
}

fn is_elf(path: &str) -> bool {
    let mut magic = [0; 4];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

/// The shared libraries that the dynamic loader would give `tool`.
fn libraries(engine: &Engine, tool: &str, runner: &mut Runner, scratch: &Scratch) -> Vec<String> {
    if let Some(known) = lock(&engine.libraries).get(tool) {
        return known.clone();
    }
    // A static program ignores the variable, and only prints its version.
    let command =
        is_elf(tool).then(|| scratch.command(tool, vec!["--version".into()], "/").ok()).flatten();
    let output = command
        .and_then(|mut command| runner.run(command.env("LD_TRACE_LOADED_OBJECTS", "1")).ok());
    let text =
        String::from_utf8_lossy(&output.map(|output| output.text).unwrap_or_default()).into_owned();
    let path = |line: &str| {
        Some(line.rsplit("=> ").next()?.trim_start().rsplit_once(" (0x")?.0.to_owned())
    };
    let found: Vec<String> =
        text.lines().filter_map(path).filter(|path| path.starts_with('/')).collect();
    lock(&engine.libraries).insert(tool.to_owned(), found.clone());
    found
}
