//! A link with `-fgpu-rdc`, in which lld generates the code of each target.
//!
//! The drivers find and extract the device code of objects and libraries in ways that their printed
//! steps do not show. So the driver itself runs twice, with a script in the place of lld. The first
//! time, the script records each device link, which then becomes a cached job. The second time, it
//! hands over the result of the link that had the same arguments and inputs, or else runs lld.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::Request;
use super::reason::Reason;
use hipkiln_engine::actions::{Link, Probe, Query, Remainder};
use hipkiln_engine::base::paths::{self, file_name, join};
use hipkiln_engine::base::scratch;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::recipe::transcript::{self, OUTPUT, judge};
use hipkiln_engine::clang::recipe::{Arg, FileRef, Step};
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::executor::{Executor, Finished};
use hipkiln_engine::graph::Job;

const SCRIPT: &str = include_str!("stand_in_lld.sh");
const INPUT: &str = "hipkiln-input";

/// The jobs whose messages are the link's, or else why the line must go to the compiler.
type Linked = std::result::Result<Vec<Finished>, Reason>;

/// Links the line whose arguments are `words`. `objects` are its HIP sources, and their objects.
pub(super) fn link(
    executor: &mut Executor,
    request: &Request,
    words: &[String],
    objects: &[(&str, &[u8])],
) -> Result<Linked> {
    let mut files = executor.context.scratch.files()?;
    let args = with_objects(words, objects, &mut files)?;
    let folder = files.path("linker");
    let mut driver = Driver {
        executor,
        request,
        folder: &folder,
    };

    let steps = driver.steps(&args)?;
    let scratch = driver.executor.context.scratch.folder()?;
    // A wrapper such as hipcc may give a line with sources other flags than one with objects.
    if !objects.is_empty() && links(&driver.steps(words)?, scratch) != links(&steps, scratch) {
        return Ok(Err(Reason::Steps(
            "its sources change the flags of its link".into(),
        )));
    }
    driver.install_script(&steps)?;
    let elsewhere = ["-o".into(), files.path("unwanted")];
    driver.run([&args[..], &elsewhere].concat(), Kind::Probe, "recorded")?;

    let mut finished = match driver.run_recorded_links()? {
        Ok(finished) => finished,
        Err(reason) => return Ok(Err(reason)),
    };
    let whole = driver.run(args, Kind::Link, "repeated")?;
    if whole.result.is_err() {
        return Ok(Err(Reason::LaterStepFailed));
    }
    finished.push(whole);
    Ok(Ok(finished))
}

/// The line with each source's object in its place.
fn with_objects(
    words: &[String],
    objects: &[(&str, &[u8])],
    files: &mut scratch::Files,
) -> Result<Vec<String>> {
    if objects.is_empty() {
        return Ok(words.to_vec());
    }
    // hipcc gives the device link other flags once it has heard of HIP.
    let mut args = flags::split("--hip-link -Qunused-arguments -x hip -x none");
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        if let Some((_, object)) = objects.iter().find(|(source, _)| source == word) {
            args.push(files.write(&format!("{}.o", args.len()), object)?);
        } else if word == "-xhip" || word == "-x" && words.next_if(|next| *next == "hip").is_some()
        {
            args.extend(["-x".into(), "none".into()]);
        } else {
            args.push(word.clone());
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
    request: &'d Request,
    /// Holds the script, and what passes between it and hipkiln.
    folder: &'d str,
}

impl Driver<'_, '_, '_, '_> {
    fn label(&self, kind: Kind) -> Label {
        let module = file_name(self.request.line.output.as_deref().unwrap_or_default()).into();
        Label {
            kind,
            module,
            target: Some(hipkiln_object::Target::Host),
            source: None,
        }
    }

    /// Runs the driver. Unless `mode` is empty it finds the script, which acts by that mode.
    fn run(&mut self, args: Vec<String>, kind: Kind, mode: &str) -> Result<Finished> {
        let mut variables = Vec::new();
        if !mode.is_empty() {
            let users = self.executor.context.variables.get("COMPILER_PATH");
            let folders: Vec<&str> = users.into_iter().chain([self.folder]).collect();
            variables = vec![
                ("COMPILER_PATH", folders.join(":")),
                ("HIPKILN_LINKS", mode.into()),
            ];
        }
        let args = args.into_iter().map(Arg::Text).collect();
        let action = Remainder {
            steps: vec![Step {
                program: self.request.program.clone(),
                args,
            }],
            dir: self.request.folder.logical.clone(),
            variables,
            ..Remainder::default()
        };
        self.executor.graph.add(Job::new(self.label(kind), action));
        Ok(self
            .executor
            .next_finished()?
            .expect("it waits for no other job"))
    }

    fn steps(&mut self, args: &[String]) -> Result<String> {
        let printed = self.run([&["-###".into()], args].concat(), Kind::Probe, "")?;
        Ok(printed.result.map_err(Error::Toolchain)?.text.clone())
    }

    /// The old driver calls the linker by one name, and the new one by the other. Both look in
    /// `COMPILER_PATH` first, then beside themselves, and then in `PATH`.
    fn install_script(&self, transcript: &str) -> Result<()> {
        let home = transcript
            .lines()
            .find_map(|line| line.strip_prefix("InstalledDir: "));
        let search = format!(
            "{}:{}",
            home.unwrap_or("/"),
            self.executor.context.variables.path()
        );
        let install = || {
            fs::create_dir_all(join(self.folder, "real"))?;
            fs::create_dir(join(self.folder, "results"))?;
            for name in ["lld", "ld.lld"] {
                let Some(real) = paths::which(name, &search, &self.request.folder.real) else {
                    continue;
                };
                symlink(real, format!("{}/real/{name}", self.folder))?;
                fs::write(join(self.folder, name), SCRIPT)?;
                fs::set_permissions(join(self.folder, name), PermissionsExt::from_mode(0o700))?;
                // This fails on a file system that is mounted `noexec`.
                rustix::fs::access(join(self.folder, name), rustix::fs::Access::EXEC_OK)?;
            }
            Ok(())
        };
        install().doing("put a script into", self.folder)
    }

    /// Makes a job of each recorded link, and leaves its result where the script will look.
    fn run_recorded_links(&mut self) -> Result<Linked> {
        let names = paths::names_in(join(self.folder, "recorded"));
        if names.is_empty() {
            return Ok(Err(Reason::Option(
                "a link with -fgpu-rdc and no device link".into(),
            )));
        }
        let mut jobs = Vec::new();
        for (owner, name) in names.iter().enumerate() {
            match self.job(&format!("{}/recorded/{name}", self.folder))? {
                Ok(job) => jobs.push(Job { owner, ..job }),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        for job in jobs {
            self.executor.graph.add(job);
        }
        let mut finished = Vec::new();
        while let Some(link) = self.executor.next_finished()? {
            let Some(code) = link
                .result
                .as_ref()
                .ok()
                .and_then(|artifact| artifact.bytes())
            else {
                return Ok(Err(Reason::LaterStepFailed));
            };
            let path = format!("{}/results/{}", self.folder, names[link.job.owner]);
            fs::write(&path, code).doing("write", &path)?;
            finished.push(link);
        }
        Ok(Ok(finished))
    }

    fn job(&mut self, record: &str) -> Result<std::result::Result<Job, Reason>> {
        let path = join(record, "arguments");
        let text = fs::read_to_string(&path).doing("read", &path)?;
        let mut words = text.split_terminator('\0');
        let real = format!("{}/real/{}", self.folder, words.next().unwrap_or_default());
        let program = paths::text(&fs::read_link(&real).doing("read", &real)?)?;

        let (mut args, mut files) = (Vec::new(), Vec::new());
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
        let mut step = Step {
            program: program.clone(),
            args,
        };
        judge::hold_to_one_thread(&mut step);
        let dir = self.request.folder.logical.clone();
        let probe = Probe {
            query: Query::Tool,
            program,
            args: Vec::new(),
            dir: dir.to_string(),
        };
        let mut pipeline = probe
            .ask(self.executor)?
            .plan
            .passes
            .swap_remove(0)
            .pipeline;
        pipeline.steps = vec![step];
        let label = Label {
            target: pipeline.target(),
            ..self.label(Kind::Link)
        };
        let recipe = self.executor.context.recipe(pipeline, &dir);
        Ok(Ok(Job::new(label, Link { recipe, dir, files })))
    }
}
