//! A link with `-fgpu-rdc`, in which lld generates the code of each target.
//!
//! The drivers find and extract the device code of objects and libraries in ways that their printed
//! steps do not show. So the driver itself runs twice, with a script in the place of lld. The first
//! time, the script records each device link, which then becomes a cached job. The second time, it
//! hands over the result of the link that had the same arguments and inputs, or else runs lld.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::{fs, io};

use hipkiln_engine::actions::{Link, Probe, Query, Remainder};
use hipkiln_engine::base::paths::{self, file_name, join};
use hipkiln_engine::base::scratch;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::recipe::transcript::{self, OUTPUT, judge};
use hipkiln_engine::clang::recipe::{Arg, FileRef, Step};
use hipkiln_engine::error::{Doing, Error};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::graph::Job;
use hipkiln_object::Target;

use super::deliver::output_bytes;
use super::reason::{Reason, Stop};
use super::request::Request;
use crate::line::{Line, Meaning};

const SCRIPT: &str = include_str!("stand_in_lld.sh");
const INPUT: &str = "hipkiln-input";

/// What the script does with a device link. It describes the link in a folder of that name.
const RECORD: &str = "recorded";
const REPLAY: &str = "repeated";

/// Links the line, and returns the jobs whose messages are the link's. `objects` are its HIP
/// sources, each with its object.
pub(super) fn link(
    executor: &mut Executor,
    request: &Request,
    objects: &[(&str, &[u8])],
) -> Result<Vec<Finished>, Stop> {
    let mut files = executor.context.scratch.files()?;
    let args = with_objects(request.line, objects, &mut files)?;
    let folder = files.path("linker");
    let mut driver = Driver {
        executor,
        request,
        folder: &folder,
    };

    let steps = driver.steps(&args)?;
    if !objects.is_empty() {
        driver.require_same_links(&steps)?;
    }
    driver.install_script(&steps)?;
    let mut elsewhere = args.clone();
    elsewhere.extend(["-o".into(), files.path("unwanted")]);
    driver.run(elsewhere, Kind::Probe, Some(RECORD))?;

    let mut finished = driver.run_recorded_links()?;
    let whole = driver.run(args, Kind::Link, Some(REPLAY))?;
    if whole.result.is_err() {
        return Err(Reason::LaterStepFailed.into());
    }
    finished.push(whole);
    Ok(finished)
}

/// The line with each source's object in its place.
fn with_objects(
    line: &Line,
    objects: &[(&str, &[u8])],
    files: &mut scratch::Files,
) -> Result<Vec<String>, Error> {
    if objects.is_empty() {
        return Ok(line.words().cloned().collect());
    }
    // hipcc gives the device link other flags once it has heard of HIP.
    let mut args = flags::split("--hip-link -Qunused-arguments -x hip -x none");
    for argument in line.arguments() {
        let value = argument.value();
        let compiled = objects.iter().find(|(source, _)| *source == value);
        match (argument.meaning(), compiled) {
            (Meaning::Input, Some((_, object))) => {
                args.push(files.write(&format!("{}.o", args.len()), object)?);
            }
            (Meaning::Language, _) if value == "hip" => args.extend(["-x".into(), "none".into()]),
            _ => args.extend_from_slice(argument.words()),
        }
    }
    Ok(args)
}

/// The commands of a transcript that link, without the files in the scratch folder.
fn links(transcript: &str, scratch: &str) -> Vec<Vec<String>> {
    let mut commands = transcript::commands(transcript);
    commands.retain(|words| {
        let name = file_name(&words[0]);
        let only_prepares = name.contains("offload") || name.contains("llvm-mc");
        !only_prepares && words.get(1).is_none_or(|mode| !mode.starts_with("-cc1"))
    });
    for words in &mut commands {
        words.retain(|word| !word.contains(scratch));
    }
    commands
}

struct Driver<'d, 'a, 's, 'e> {
    executor: &'d mut Executor<'a, 's, 'e>,
    request: &'d Request<'d>,
    /// Holds the script, and what passes between it and hipkiln.
    folder: &'d str,
}

impl Driver<'_, '_, '_, '_> {
    fn label(&self, kind: Kind) -> Label {
        let output = self.request.compilation.output.as_deref();
        Label {
            kind,
            module: file_name(output.unwrap_or_default()).into(),
            target: Some(Target::Host),
            source: None,
        }
    }

    /// Runs the driver. Given a mode, it finds the script, which acts by that mode.
    fn run(
        &mut self,
        args: Vec<String>,
        kind: Kind,
        mode: Option<&str>,
    ) -> Result<Finished, Error> {
        let mut variables = Vec::new();
        if let Some(mode) = mode {
            let search = match self.executor.context.variables.get("COMPILER_PATH") {
                Some(users) => format!("{users}:{}", self.folder),
                None => self.folder.into(),
            };
            variables.push(("COMPILER_PATH", search));
            variables.push(("HIPKILN_LINKS", mode.into()));
        }
        let step = Step {
            program: self.request.program.into(),
            args: args.into_iter().map(Arg::Text).collect(),
        };
        let action = Remainder {
            steps: vec![step],
            dir: self.request.folder.logical.clone(),
            variables,
            ..Remainder::default()
        };
        self.executor.graph.add(Job::new(self.label(kind), action));
        let finished = self.executor.next_finished()?;
        Ok(finished.expect("it waits for no other job"))
    }

    /// What the driver says that it would run.
    fn steps(&mut self, args: &[String]) -> Result<String, Error> {
        let asking = [&["-###".into()], args].concat();
        let printed = self.run(asking, Kind::Probe, None)?;
        Ok(printed.result.map_err(Error::Toolchain)?.text.clone())
    }

    /// A wrapper such as hipcc may give a line with sources other flags than one with objects.
    fn require_same_links(&mut self, with_objects: &str) -> Result<(), Stop> {
        let words: Vec<String> = self.request.line.words().cloned().collect();
        let with_sources = self.steps(&words)?;
        let scratch = self.executor.context.scratch.folder()?;
        if links(&with_sources, scratch) != links(with_objects, scratch) {
            let how = "its sources change the flags of its link";
            return Err(Reason::Steps(how.into()).into());
        }
        Ok(())
    }

    fn install_script(&self, transcript: &str) -> Result<(), Error> {
        let mut lines = transcript.lines();
        let home = lines.find_map(|line| line.strip_prefix("InstalledDir: "));
        // After `COMPILER_PATH`, a driver looks beside itself, and then in `PATH`.
        let path = self.executor.context.variables.path();
        let search = format!("{}:{path}", home.unwrap_or("/"));
        self.stand_in_for_linkers(&search)
            .doing("put a script into", self.folder)
    }

    /// The old driver calls the linker by one name, and the new one by the other.
    fn stand_in_for_linkers(&self, search: &str) -> io::Result<()> {
        fs::create_dir_all(join(self.folder, "real"))?;
        fs::create_dir(join(self.folder, "results"))?;
        for name in ["lld", "ld.lld"] {
            let Some(real) = paths::which(name, search, &self.request.folder.real) else {
                continue;
            };
            symlink(real, format!("{}/real/{name}", self.folder))?;
            let script = join(self.folder, name);
            fs::write(&script, SCRIPT)?;
            fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;
            // This fails on a file system that is mounted `noexec`.
            rustix::fs::access(&script, rustix::fs::Access::EXEC_OK)?;
        }
        Ok(())
    }

    /// Makes a job of each recorded link, and leaves its result where the script will look.
    fn run_recorded_links(&mut self) -> Result<Vec<Finished>, Stop> {
        let records = join(self.folder, RECORD);
        let names = paths::names_in(&records);
        if names.is_empty() {
            let what = "a link with -fgpu-rdc and no device link";
            return Err(Reason::Option(what.into()).into());
        }
        // Making a job asks a question, which must be alone in the graph.
        let mut jobs = Vec::new();
        for (owner, name) in names.iter().enumerate() {
            let job = self.job(&join(&records, name))?;
            jobs.push(Job { owner, ..job });
        }
        for job in jobs {
            self.executor.graph.add(job);
        }
        let mut finished = Vec::new();
        while let Some(link) = self.executor.next_finished()? {
            let Some(code) = output_bytes(&link) else {
                return Err(Reason::LaterStepFailed.into());
            };
            let path = format!("{}/results/{}", self.folder, names[link.job.owner]);
            fs::write(&path, code).doing("write", &path)?;
            finished.push(link);
        }
        Ok(finished)
    }

    fn job(&mut self, record: &str) -> Result<Job, Stop> {
        let (mut step, files) = self.read_record(record)?;
        judge::hold_to_one_thread(&mut step);
        let dir = self.request.folder.logical.clone();
        let probe = Probe {
            query: Query::Tool,
            program: step.program.clone(),
            args: Vec::new(),
            dir: dir.to_string(),
        };
        let mut answer = probe.ask(self.executor)?;
        let mut pipeline = answer.plan.passes.swap_remove(0).pipeline;
        pipeline.steps = vec![step];
        let label = Label {
            target: pipeline.target(),
            ..self.label(Kind::Link)
        };
        let recipe = self.executor.context.recipe(pipeline, &dir);
        Ok(Job::new(label, Link { recipe, dir, files }))
    }

    /// The command that the script has described in the folder `record`, and its inputs.
    fn read_record(&self, record: &str) -> Result<(Step, Vec<String>), Error> {
        let path = join(record, "arguments");
        let text = fs::read_to_string(&path).doing("read", &path)?;
        let mut words = text.split_terminator('\0');
        let real = format!("{}/real/{}", self.folder, words.next().unwrap_or_default());
        let program = paths::text(&fs::read_link(&real).doing("read", &real)?)?;

        let mut args = Vec::new();
        let mut files = Vec::new();
        for word in words {
            if word == INPUT {
                args.push(Arg::file(FileRef::Input(files.len())));
                files.push(format!("{record}/{}", files.len()));
            } else if word == OUTPUT {
                args.push(Arg::file(FileRef::Step(0)));
            } else {
                args.push(Arg::Text(word.into()));
            }
        }
        Ok((Step { program, args }, files))
    }
}
