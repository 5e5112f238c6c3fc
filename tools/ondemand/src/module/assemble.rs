//! The job that has a library's generator write some kernels, and assembles them.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths::file_name;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Doing;
use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Action, Cause, Failure, Job, Policy, Produced, Run, Tools};

use super::file::{Generator, Kernel, Module};
use crate::finishing::{POLICY, check_tools, note_cost};
use crate::part::Part;

/// Its output is a part for each kernel.
pub(super) struct Assemble {
    pub module: Arc<Module>,
    pub generator: Generator,
    /// The folder of the module and its generator.
    pub folder: String,
    /// The numbers of the kernels.
    pub kernels: Vec<usize>,
    /// Whether a program waits for it, which may soon ask for another.
    pub keeps_warm: bool,
}

impl Assemble {
    pub fn job(self) -> Job {
        let label = Label {
            kind: Kind::Generate,
            module: self.module.kernels[self.kernels[0]].name.as_str().into(),
            target: self.module.target.parse().ok(),
            source: None,
        };
        Job::new(label, self)
    }

    fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.kernels.iter().map(|&it| &self.module.kernels[it])
    }

    /// No variable of the running program's reaches a command.
    fn execute(&self, program: &str, args: Vec<String>, run: &mut Run) -> Result<(), Failure> {
        let mut command = run.tool(program, args)?;
        command.env_clear().envs(&self.generator.variables);
        run.execute(&mut command, |runner, command| runner.run(command))
    }

    /// Gives the path of each kernel's assembly, and the seconds that a warm generator has spent.
    /// `replay.py` is the other end.
    fn write_assembly(&self, run: &mut Run) -> Result<(Vec<String>, f64), Failure> {
        let Generator { python, id, .. } = &self.generator;
        let archive = format!("{}/{}", self.folder, self.generator.file_name());
        for (path, cure) in [(python, "restore it"), (&archive, "install it again")] {
            if !Path::new(path).is_file() {
                run.text = format!("{path}, which generates these kernels, is missing; {cure}\n");
                return Err(run.failure(Cause::Accident));
            }
        }
        // Python reads an archive without testing its checksums.
        let content = run.context.inputs.files.digest(&archive);
        if content.is_none_or(|content| format!("{content:.32}") != *id) {
            run.text = format!("{archive} is damaged or unreadable; install it again\n");
            return Err(run.failure(Cause::Accident));
        }
        let way = if run.is_verification {
            "plain".into()
        } else if self.keeps_warm {
            let program = std::os::unix::process::parent_id();
            format!("{program}-{id}")
        } else {
            "fast".into()
        };
        let spent = run.files.path("seconds");
        let mut args = vec!["-S".into(), "-s".into(), archive, way, spent.clone()];
        let sources = run.files.numbered(self.kernels.len(), "s");
        for (number, text) in self.module.texts(&self.kernels)?.into_iter().enumerate() {
            args.push(run.files.write(&format!("{number}.kernel"), text)?);
            args.push(sources[number].clone());
        }
        self.execute(python, args, run)?;
        let spent = std::fs::read_to_string(spent).unwrap_or_default();
        Ok((sources, spent.parse().unwrap_or_default()))
    }

    fn assemble(&self, kernel: &Kernel, source: String, run: &mut Run) -> Result<Vec<u8>, Failure> {
        let mut input = source;
        for words in self.generator.commands_of(&kernel.recipe)? {
            let output = run.files.path(&format!("{}.o", file_name(&input)));
            let fill_in = |word: &String| match word.as_str() {
                "{input}" => input.clone(),
                "{output}" => output.clone(),
                _ => word.clone(),
            };
            self.execute(&words[0], words[1..].iter().map(fill_in).collect(), run)?;
            input = output;
        }
        Ok(std::fs::read(&input).doing("read the tool's output", &input)?)
    }
}

impl Action for Assemble {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        POLICY
    }

    fn dir(&self) -> &str {
        "/"
    }

    fn key(&self, _: &Context, _: &[Digest]) -> hipkiln_engine::Result<Digest> {
        let passes = self.kernels().map(|kernel| &kernel.pass);
        Ok(Key::new("generated parts 1").with_all(passes).finish())
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(&self.generator)
    }

    fn explain_miss(&self, _: &Context, _: &LastRun, _: bool) -> String {
        "these kernels have not been generated together".into()
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        check_tools(run, &self.generator.tools, &self.folder)?;
        let (sources, spent) = self.write_assembly(run)?;
        let mut parts = Vec::new();
        for (kernel, source) in self.kernels().zip(sources) {
            let part = Part {
                pass: &kernel.pass,
                names: &format!("{}\n", kernel.name),
                code: &self.assemble(kernel, source, run)?,
            };
            parts.extend(part.to_bytes());
        }
        note_cost(run, self.module.account(), spent);
        // A plain build shows none of the generator's or the assembler's warnings either.
        Ok(Produced {
            output: Some(parts),
            ..Produced::default()
        })
    }
}

impl Tools for Generator {
    fn files(&self) -> &[(String, Digest)] {
        &self.tools
    }
}
