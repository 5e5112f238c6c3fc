//! Asks a compiler what it would do. The answer is cached like any job's output.

use std::any::Any;
use std::process::Command;
use std::sync::Arc;

use hipkiln_jobs::trace::{Found, Scope};
use serde::{Deserialize, Serialize};

use crate::base::digest::{Digest, Key, encode};
use crate::base::paths::{self, canonical, file_name, parent, which};
use crate::clang::flags::{self, Property};
use crate::clang::recipe::transcript::{self, DEFINE, OUTPUT, Pass, Plan, StandIns, UNIT, wrapper};
use crate::clang::recipe::{Arg, FileRef, Pipeline, STEP_VARIABLES, Step, Style};
use crate::context::Context;
use crate::error::Error;
use crate::events::label::{Kind, Label};
use crate::executor::Executor;
use crate::graph::{Action, Artifact, Cause, Failure, Job, Policy, Produced, Role, Run};
use crate::inputs::{Observed, Roots, Search, Snapshot};
use crate::lock;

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

/// Variables under which the driver or the linker writes a file that no step names.
const LOG_VARIABLES: [&str; 3] = ["CC_PRINT_*", "CC_LOG_*", "LLD_REPRODUCE"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Query {
    /// How clang compiles a source for one target with these arguments.
    Steps,
    /// What a compiler does with a whole command line. With a suffix, a stand-in for the one source
    /// is added to it. With `names_output`, so is one for the output.
    Line {
        suffix: Option<&'static str>,
        names_output: bool,
    },
    /// What a driver prints as the steps of a line, as it stands.
    Transcript,
    /// Where the system's C++ compiler looks for headers, and which macros it defines.
    Host,
    /// Which AMDGPU processors clang knows.
    Processors,
    /// Only which files a program is made of. It is not run.
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub query: Query,
    pub program: String,
    pub args: Vec<String>,
    pub dir: String,
}

/// A probe's output.
#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// It has one pass, except for [`Query::Line`] and [`Query::Processors`].
    pub plan: Plan,
    /// Why the plan for [`Query::Line`] is empty.
    pub unfamiliar: Option<String>,
    /// The driver's warnings, or its list of processors.
    pub text: String,
}

impl Answer {
    pub fn of(artifact: &Artifact) -> crate::Result<Answer> {
        let answer = rmp_serde::from_slice(artifact.bytes().unwrap_or_default());
        answer
            .map_err(|_| Error::Io("the cache holds an entry of another hipkiln; clear it".into()))
    }

    fn one(pipeline: Pipeline, text: String) -> Answer {
        let plan = Plan {
            passes: vec![Pass {
                pipeline,
                ..Pass::default()
            }],
            remainder: None,
        };
        Answer {
            plan,
            unfamiliar: None,
            text,
        }
    }
}

impl Action for Probe {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            role: Role::Question,
            is_local: true,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.dir
    }

    /// The folder is left out, so that another checkout finds the answer too.
    fn key(&self, context: &Context, _: &[Digest]) -> crate::Result<Digest> {
        let question = (
            self.query,
            &self.program,
            &self.args,
            self.variables(context),
        );
        Ok(Key::new("probe").with_value(&question).finish())
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        self.answer(run)
    }
}

impl Probe {
    /// The job that asks it.
    pub fn into_job(self) -> Job {
        let label = Label {
            kind: Kind::Probe,
            module: file_name(&self.program).into(),
            target: None,
            source: None,
        };
        Job::new(label, self)
    }

    /// Has it answered, while the graph holds nothing else that is unfinished.
    pub fn ask(self, executor: &mut Executor) -> crate::Result<Answer> {
        executor.graph.add(self.into_job());
        let finished = executor.next_finished()?.expect("a question always runs");
        Answer::of(&*finished.result.map_err(Error::Toolchain)?)
    }

    fn variables(&self, context: &Context) -> Vec<String> {
        context.variables.settings(
            DRIVER_VARIABLES
                .iter()
                .chain(&STEP_VARIABLES)
                .chain(&LOG_VARIABLES),
        )
    }

    fn answer(&self, run: &mut Run) -> Result<Produced, Failure> {
        let context = run.context;
        // Where no flag names the language, the driver goes by the suffix.
        let source = match self.query {
            Query::Line {
                suffix: Some(suffix),
                ..
            } => Some(run.files.write(&format!("source.{suffix}"), "")?),
            Query::Line { suffix: None, .. } | Query::Transcript => None,
            _ => Some("/dev/null".into()),
        };
        // A wrapper's answer is never cached, and it may start a server that must outlive it.
        if !self.looks_like_wrapper() {
            run.observe(Scope::Everything);
        }
        let printed = self.run_driver(source.as_deref(), run)?;
        let commands = transcript::commands(&printed);
        let stand_ins = StandIns {
            source: source.as_deref(),
            dir: &self.dir,
        };
        let given = self.given(run);
        let mut writes = context.variables.settings(LOG_VARIABLES);
        writes.extend(
            given
                .iter()
                .filter(|word| Property::DriverWrites.of(word))
                .cloned(),
        );
        let mut answer = match self.query {
            Query::Steps => {
                let pipeline = self.steps(&commands, stand_ins, writes.is_empty());
                Answer::one(pipeline, warnings(&printed))
            }
            Query::Line { .. } if !writes.is_empty() => {
                let unfamiliar = Some(format!("{} makes the driver write more", writes[0]));
                Answer {
                    unfamiliar,
                    ..Answer::default()
                }
            }
            Query::Line { .. } => match self.plan(commands.clone(), stand_ins, run)? {
                Ok(plan) => Answer {
                    plan,
                    unfamiliar: None,
                    text: warnings(&printed),
                },
                Err(why) => Answer {
                    unfamiliar: Some(why),
                    ..Answer::default()
                },
            },
            Query::Host => Answer::one(self.host(context, &commands, &printed), String::new()),
            Query::Tool => {
                let steps = vec![Step {
                    program: self.program.clone(),
                    args: Vec::new(),
                }];
                Answer::one(
                    Pipeline {
                        steps,
                        ..Pipeline::default()
                    },
                    String::new(),
                )
            }
            Query::Processors | Query::Transcript => Answer {
                text: printed.clone(),
                ..Answer::default()
            },
        };

        let observation = run.stop_observing();
        let tools = self.tools(&answer, run);
        for pass in &mut answer.plan.passes {
            pass.pipeline.tools = tools.clone();
        }
        // The new driver's packer and wrapper have a say in the plan, though they are not in it.
        let programs = commands.iter().filter_map(|words| words.first());
        let programs: Vec<&String> = tools.iter().chain(programs).collect();
        let add_programs = |snapshot: &mut Snapshot| {
            for program in &programs {
                snapshot
                    .dependencies
                    .add_content(&context.inputs.files, &self.dir, program);
            }
        };
        let observed = Observed::new(&observation, |path, _| run.is_scratch(path));
        let extension = Key::new("programs").with_all(&programs).finish();
        let snapshot = context.inputs.extended_snapshot(
            &observed,
            &self.dir,
            Roots::NONE,
            extension,
            add_programs,
        );

        let mut uncacheable = None;
        if self.looks_like_wrapper() || self.runs_another_driver(&commands) {
            uncacheable = Some(format!(
                "{} is a wrapper, which can consult anything",
                self.program
            ));
        } else if given.iter().any(|word| names_native(word)) {
            uncacheable = Some("`native` is another processor on the next machine".into());
        }
        // The driver's own mention of the folder has become a placeholder. If the user has spelled
        // the folder out too, that may have been taken for the driver's. And what the driver has
        // reached through the folder's path is another file for another folder.
        let output = encode(&answer);
        let has_dir = |text: &str| text.contains(&self.dir);
        let names_place = paths::contains(&output, &self.dir)
            || given.iter().any(|word| has_dir(word))
            || snapshot.dependencies.paths().any(has_dir);
        Ok(Produced {
            output: Some(output),
            snapshot,
            uncacheable,
            names_place,
            ..Produced::default()
        })
    }

    /// Every word that the driver may have taken for an option: from its line, from its variables,
    /// and from the small text files that it was seen to use.
    fn given(&self, run: &Run) -> Vec<String> {
        const LARGEST_CONFIGURATION: u64 = 64 << 10;
        let mut words = self.args.clone();
        for setting in self.variables(run.context) {
            let value = setting.split_once('=').map_or("", |(_, value)| value);
            // CCC_OVERRIDE_OPTIONS puts one of these before each option that it adds.
            for word in value.split(' ') {
                words.push(word.trim_start_matches(['#', '+', '^']).into());
            }
        }
        for (path, sighting) in &run.observation.paths {
            let path = paths::join(&self.dir, path);
            let is_small = || run.context.inputs.files.size(&path) <= LARGEST_CONFIGURATION;
            let is_machines = path.starts_with("/proc/") || path.starts_with("/sys/");
            if sighting.found == Found::File && !is_machines && !run.is_scratch(&path) && is_small()
            {
                let mut options = flags::split(&std::fs::read_to_string(&path).unwrap_or_default());
                options.retain(|word| word.starts_with('-'));
                words.extend(options);
            }
        }
        words
    }

    fn run_driver(&self, source: Option<&str>, run: &mut Run) -> Result<String, Failure> {
        let mut args = self.args.clone();
        let question = match self.query {
            Query::Steps => format!("-Wno-unused-command-line-argument -D{DEFINE}"),
            Query::Line { .. } => format!("-D{DEFINE}"),
            Query::Tool => return Ok(String::new()),
            Query::Transcript => String::new(),
            Query::Host => "-w -x c++ -E -dM -v".into(),
            Query::Processors => {
                "--target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus".into()
            }
        };
        args.extend(question.split_whitespace().map(String::from));
        args.extend(
            source
                .filter(|_| self.query != Query::Processors)
                .map(String::from),
        );
        if let Query::Steps
        | Query::Line {
            names_output: true, ..
        } = self.query
        {
            args.extend(["-o".into(), OUTPUT.into()]);
        }
        if let Query::Steps | Query::Line { .. } | Query::Transcript = self.query {
            // It goes first, where no option that lacks its value can swallow it.
            args.insert(0, "-###".into());
        }
        // GCC would translate the lines that are read here.
        match run.driver(&self.program, args, &[("LC_ALL", "C")]) {
            Ok(()) => Ok(std::mem::take(&mut run.text)),
            Err(Failure::Exit { text, .. }) => {
                let errors: Vec<&str> = text
                    .lines()
                    .filter(|line| line.contains("error:"))
                    .collect();
                let said = if errors.is_empty() {
                    text.trim_end().into()
                } else {
                    errors.join("\n")
                };
                let message = format!("{} refuses these flags or targets:\n{said}", self.program);
                Err(Error::Toolchain(message).into())
            }
            Err(failure) => Err(failure),
        }
    }

    /// The driver's steps if they `suffice` and are familiar, or else the driver itself.
    fn steps(&self, commands: &[Vec<String>], stand_ins: StandIns, suffice: bool) -> Pipeline {
        if let (
            Ok(Plan {
                passes,
                remainder: None,
            }),
            true,
        ) = (transcript::plan(commands, stand_ins), suffice)
        {
            if let [pass @ Pass { source: None, .. }] = &passes[..] {
                if pass.output.as_deref() == Some(OUTPUT) && !pass.records_line {
                    return pass.pipeline.clone();
                }
            }
        }
        let mut args: Vec<Arg> = self.args.iter().cloned().map(Arg::Text).collect();
        args.extend([Arg::Defines("-D".into()), Arg::Source]);
        args.extend([Arg::Text("-o".into()), Arg::file(FileRef::Step(0))]);
        let why = Some(format!(
            "{} takes unfamiliar steps with these flags",
            self.program
        ));
        Pipeline {
            style: Style::Driver,
            steps: vec![Step {
                program: self.program.clone(),
                args,
            }],
            search: commands
                .first()
                .map(|first| Search::of_clang(first))
                .unwrap_or_default(),
            uncacheable: why.clone(),
            no_stages: why.clone(),
            no_pch: why,
            ..Pipeline::default()
        }
    }

    /// The plan for a whole line, or else what is unfamiliar about it.
    fn plan(
        &self,
        mut commands: Vec<Vec<String>>,
        stand_ins: StandIns,
        run: &mut Run,
    ) -> Result<Result<Plan, String>, Failure> {
        // Such an id may have been derived from the stand-ins.
        if commands
            .iter()
            .flatten()
            .any(|word| word.starts_with("-cuid=") && word != UNIT)
        {
            return Ok(Err("it sets the unit's id itself".into()));
        }
        while let Some((packer, linker)) = wrapper::find(&commands) {
            let empty = run.files.write("empty.o", "")?;
            let [packed, bundle] = ["packed", "bundle"].map(|name| run.files.path(name));
            let [packer_words, linker_words] = [&commands[packer], &commands[linker]];
            // The wrapper fails in the end, as it has linked nothing that it could bundle.
            let result = run
                .step(
                    &packer_words[0],
                    wrapper::packer_arguments(packer_words, &empty, &packed),
                )
                .and_then(|()| {
                    run.driver(
                        &linker_words[0],
                        wrapper::wrapper_arguments(linker_words, packer_words, &packed, &bundle),
                        &[],
                    )
                });
            let printed = match result {
                Ok(()) => std::mem::take(&mut run.text),
                Err(Failure::Exit {
                    text,
                    cause: Cause::Rejected,
                }) => text,
                Err(Failure::Exit { text, .. }) => return Err(Error::Toolchain(text).into()),
                Err(failure) => return Err(failure),
            };
            if let Err(why) = wrapper::replace(
                &mut commands,
                (packer, linker),
                &printed,
                run.context.scratch.folder()?,
            ) {
                return Ok(Err(why));
            }
        }
        Ok(transcript::plan(&commands, stand_ins))
    }

    fn host(&self, context: &Context, commands: &[Vec<String>], printed: &str) -> Pipeline {
        let mut tools: Vec<String> = commands
            .iter()
            .filter_map(|words| words.first().cloned())
            .collect();
        let first_words = printed
            .lines()
            .filter_map(|line| line.split_whitespace().next());
        tools.extend(
            first_words
                .filter(|word| word.ends_with("/cc1plus"))
                .map(String::from),
        );
        tools.extend(
            ["as", "ld"]
                .iter()
                .filter_map(|tool| which(tool, context.variables.path(), &self.dir)),
        );
        let mut macros: Vec<&str> = printed
            .lines()
            .filter(|line| line.starts_with("#define "))
            .collect();
        macros.sort();
        let search = Search::of_listing(printed);
        let args = self.args.iter().cloned().map(Arg::Text).collect();
        Pipeline {
            style: Style::Host,
            steps: vec![Step {
                program: self.program.clone(),
                args,
            }],
            search: Search {
                forced: Search::of_clang(&self.args).forced,
                ..search.unwrap_or_default()
            },
            tools,
            uncacheable: None,
            has_known_options: true,
            no_pch: Some("the system's C++ compiler is not given one".into()),
            no_stages: Some("the system's C++ compiler has none".into()),
            records_folder: self
                .args
                .iter()
                .any(|arg| arg.starts_with("-g") || arg.contains("coverage")),
            fingerprint: Key::new("macros").with_all(macros).finish().to_string(),
        }
    }

    /// The driver, every program that it would run, and their shared libraries.
    fn tools(&self, answer: &Answer, run: &mut Run) -> Vec<String> {
        let mut programs = vec![&self.program];
        for Pass { pipeline, .. } in &answer.plan.passes {
            programs.extend(
                pipeline
                    .steps
                    .iter()
                    .map(|step| &step.program)
                    .chain(&pipeline.tools),
            );
        }
        let mut tools = Vec::new();
        for program in programs {
            let path =
                which(program, run.context.variables.path(), &self.dir).unwrap_or(program.clone());
            tools.extend(libraries(&path, run).iter().cloned().chain([path]));
        }
        // In this order, the same toolchain gives the same key under any prefix.
        tools.sort_by_cached_key(|tool| (file_name(tool).to_owned(), tool.clone()));
        tools.dedup();
        tools
    }

    fn looks_like_wrapper(&self) -> bool {
        file_name(&self.program).contains("hipcc") || !is_elf(&self.program)
    }

    fn runs_another_driver(&self, commands: &[Vec<String>]) -> bool {
        let home = |program: &str| canonical(program).map(|path| parent(&path).to_owned());
        commands
            .first()
            .is_some_and(|first| home(&first[0]) != home(&self.program))
    }
}

/// The driver's warnings, without those about the arguments that the probe adds.
fn warnings(printed: &str) -> String {
    let mut warnings = String::new();
    for line in printed.split_inclusive('\n') {
        let is_ours = line.contains(DEFINE) || line.contains(UNIT);
        if !line.starts_with(' ') && line.contains("warning: ") && !is_ours {
            warnings += line;
        }
    }
    warnings
}

/// Whether a word asks for this machine's processor or GPU, alone or in a list.
fn names_native(word: &str) -> bool {
    word.split(['=', ',', '+', ':'])
        .any(|part| part == "native")
}

fn is_elf(path: &str) -> bool {
    paths::starts_with(path, b"\x7fELF")
}

/// The shared libraries that the dynamic loader would give `tool`.
fn libraries(tool: &str, run: &mut Run) -> Arc<[String]> {
    if let Some(known) = lock(&run.context.libraries).get(tool) {
        return known.clone();
    }
    let mut found = Vec::new();
    if is_elf(tool) {
        // A static program ignores the variable, and only prints its version.
        let mut command = Command::new(tool);
        command
            .arg("--version")
            .current_dir("/")
            .env("LD_TRACE_LOADED_OBJECTS", "1");
        command.env(
            "LD_PRELOAD",
            run.context.variables.get("LD_PRELOAD").unwrap_or_default(),
        );
        let printed = run
            .runner
            .run(&mut command)
            .map(|output| output.text)
            .unwrap_or_default();
        for line in String::from_utf8_lossy(&printed).lines() {
            let path = line
                .rsplit("=> ")
                .next()
                .and_then(|end| end.trim_start().rsplit_once(" (0x"));
            found.extend(
                path.map(|(path, _)| path.to_owned())
                    .filter(|path| path.starts_with('/')),
            );
        }
    }
    lock(&run.context.libraries)
        .entry(tool.to_owned())
        .or_insert(found.into())
        .clone()
}
